//! Guests, records and assertions that the tests share.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{env, io};

use wasmill_record::{Outputs, RecordBuilder, Value};
use wasmill_sandbox::{
    Call, Component, End, Engine, EngineConfig, Failure, FailureKind, Finish, Handler, Run,
    Settings, Stop,
};

pub const PATIENCE: Duration = Duration::from_secs(120);

pub fn guest_path(name: &str) -> PathBuf {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    target.join(format!("guests/{name}.wasm"))
}

/// An engine of the test's own, for when it looks at the memory in use.
pub fn engine(memory_budget: u64) -> Engine {
    let cache_dir = Some(env!("CARGO_TARGET_TMPDIR").into());
    Engine::new(EngineConfig {
        cache_dir,
        memory_budget,
    })
    .unwrap()
}

pub fn component(name: &'static str) -> Component {
    static ENGINE: LazyLock<Engine> = LazyLock::new(|| engine(8 << 30));
    static LOADED: LazyLock<Mutex<HashMap<&str, Component>>> = LazyLock::new(Mutex::default);
    let load = || ENGINE.load(&guest_path(name)).unwrap();
    let mut loaded = LOADED.lock().unwrap();
    loaded.entry(name).or_insert_with(load).clone()
}

/// Settings with two output topics, and a name that no other test has.
pub fn settings() -> Settings {
    static PIPELINES: AtomicU32 = AtomicU32::new(0);
    LazyLock::force(&LOG);
    Settings {
        pipeline: format!("p{}", PIPELINES.fetch_add(1, Ordering::Relaxed)),
        output_topics: vec!["out".into(), "other".into()],
        ..Settings::default()
    }
}

pub async fn handler(name: &'static str, adjust: impl FnOnce(&mut Settings)) -> Handler {
    let mut settings = settings();
    adjust(&mut settings);
    Handler::new(component(name), settings).await.unwrap()
}

/// Records from offset 0, each with one text as its value and as its `do` header.
pub fn run_of(texts: &[&str]) -> Run {
    let mut builder = RecordBuilder::default();
    let calls = (0..).zip(texts).map(|(offset, text)| {
        let text = Some(text.as_bytes());
        let record = builder.build(offset, Some(1), Some(b"key"), text, [(&b"do"[..], text)]);
        Call { record, attempt: 1 }
    });
    Run {
        topic: "in".into(),
        partition: 3,
        calls: calls.collect(),
        state: None,
    }
}

pub async fn run(handler: &Handler, texts: &[&str]) -> Finish {
    finish(handler, run_of(texts)).await
}

/// Hands the rest of a run out again until all is done or something fails, as the runtime does.
/// A busy machine may cut any run short.
pub async fn finish(handler: &Handler, mut run: Run) -> Finish {
    let mut done = Vec::new();
    loop {
        let before = done.len();
        let stop = Stop::default();
        let running = handler.run(run.clone(), &stop, |waiting| done.extend(waiting.done));
        let finish = tokio::time::timeout(PATIENCE, running).await.unwrap();
        done.extend(finish.done);
        run.calls.drain(..done.len() - before);
        if run.calls.is_empty() || !matches!(finish.end, End::Complete) {
            return Finish { done, ..finish };
        }
        assert!(done.len() > before, "a complete run finished no record");
    }
}

/// The text with which the handler replaces one record's value.
pub async fn ask(handler: &Handler, text: &str) -> String {
    let done = completed(run(handler, &[text]).await);
    replacement(&done[0])
}

#[track_caller]
pub fn replacement(outputs: &Outputs) -> String {
    match &outputs[0].value {
        Value::Bytes(bytes) => String::from_utf8(bytes.clone()).unwrap(),
        other => panic!("the value is {other:?}"),
    }
}

#[track_caller]
pub fn completed(finish: Finish) -> Vec<Outputs> {
    assert!(matches!(finish.end, End::Complete), "{:?}", finish.end);
    finish.done
}

#[track_caller]
pub fn failed(finish: &Finish, kind: FailureKind, words: &str) -> Failure {
    match &finish.end {
        End::Failed(failure) if failure.kind == kind && failure.message.contains(words) => {
            failure.clone()
        }
        other => panic!("expected {kind:?} with {words:?}, but it ended with {other:?}"),
    }
}

pub async fn until(condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "the condition never held");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

static LOG: LazyLock<Mutex<String>> = LazyLock::new(|| {
    let subscriber = tracing_subscriber::fmt().with_ansi(false).without_time();
    subscriber.with_writer(|| LogWriter).init();
    Mutex::default()
});

struct LogWriter;

impl io::Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        *LOG.lock().unwrap() += &String::from_utf8_lossy(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// All that has been logged about a pipeline.
pub fn log_of(pipeline: &str) -> String {
    let field = format!("pipeline={pipeline:?}");
    let log = LOG.lock().unwrap();
    let lines = log.split_inclusive('\n');
    lines.filter(|line| line.contains(&field)).collect()
}
