//! Guests, records and assertions that the tests share.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{env, io};

use tokio::task::JoinSet;
use wasmill_record::{Outputs, RecordBuilder, Value};
use wasmill_sandbox::{
    Call, Component, End, Engine, EngineConfig, Failure, FailureKind, Finish, Handler, Run,
    Settings, Stop,
};

pub const PATIENCE: Duration = Duration::from_secs(120);
pub const FOR_EVER: &str = "sleep=100000000";

pub fn guest_path(name: &str) -> PathBuf {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    target.join(format!("guests/{name}.wasm"))
}

/// An engine of the test's own, for when it looks at the memory in use.
pub fn engine(memory_budget: u64) -> Engine {
    engine_with(|config| config.memory_budget = memory_budget)
}

pub fn engine_with(adjust: impl FnOnce(&mut EngineConfig)) -> Engine {
    let mut config = EngineConfig {
        cache_dir: Some(env!("CARGO_TARGET_TMPDIR").into()),
        memory_budget: 16 << 30,
        ..EngineConfig::default()
    };
    adjust(&mut config);
    Engine::new(config).unwrap()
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

pub async fn start(engine: &Engine, guest: &str, settings: Settings) -> anyhow::Result<Handler> {
    Handler::new(engine.load(&guest_path(guest)).unwrap(), settings).await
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

#[track_caller]
pub fn host_failed(finish: Finish, words: &str) {
    match finish.end {
        End::HostFailed(error) if error.to_string().contains(words) => {}
        other => panic!("expected the host to fail with {words:?}, but it ended with {other:?}"),
    }
}

/// Calls that do not end by themselves.
pub struct Crowd {
    pub runs: JoinSet<Finish>,
    stop: Stop,
}

impl Crowd {
    pub fn start(handler: &Handler, calls: usize, order: &'static str) -> Self {
        let stop = Stop::default();
        let call = |_| {
            let (handler, stop) = (handler.clone(), stop.clone());
            async move { handler.run(run_of(&[order]), &stop, drop).await }
        };
        let runs = (0..calls).map(call).collect();
        Self { runs, stop }
    }

    pub async fn stop(self) {
        self.stop.trigger();
        for finish in self.runs.join_all().await {
            assert!(matches!(finish.end, End::Stopped), "{:?}", finish.end);
        }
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
