//! The same behaviour from every language, and the examples' cases.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use wasmill_conformance::subject::{Subject, orders};
use wasmill_conformance::{component, examples, soak, source, suite, wasmill};
use wasmill_e2e::{Pipeline, obeying};
use wasmill_sandbox::FailureKind;
use wasmill_toolchain::Language::{self, C, Go, JavaScript, Python, Rust, TypeScript};

/// Makes each of these functions a test for each language.
macro_rules! in_every_language {
    (blocking $blocking:tt async $waiting:tt) => {
        in_every_language!($blocking $waiting rust Rust, js JavaScript, ts TypeScript, python Python, go Go, c C);
    };
    (@each $language:ident [$($blocking:ident,)*] [$($waiting:ident,)*]) => {
        $(#[test]
        fn $blocking() {
            super::$blocking(super::$language);
        })*
        $(#[tokio::test]
        async fn $waiting() {
            super::$waiting(super::$language).await;
        })*
    };
    ($blocking:tt $waiting:tt $($module:ident $language:ident),*) => {
        $(mod $module { in_every_language!(@each $language $blocking $waiting); })*
    };
}

/// Returns the log.
#[track_caller]
fn passes(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [report, log] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{report}{log}");
    log
}

fn run_cases(language: Language, handler: &str, cases: &str) -> String {
    let mut test = wasmill();
    test.args(["test", "--cases", &format!("cases/{cases}.jsonl"), "--wasm"]);
    passes(test.arg(component(language, handler)).current_dir(suite()))
}

async fn start(language: Language) -> Subject {
    Subject::start(language, "records", |_| {}).await.unwrap()
}

fn records_meet_the_cases(language: Language) {
    let cases: &[&str] = match language {
        // Returning nothing does not compile, and the SDK's small client follows no redirect.
        Rust => &["json", "library"],
        C => &["nothing"],
        JavaScript | TypeScript => &["json", "library", "nothing", "paths", "redirects"],
        Python | Go => &["json", "library", "nothing", "redirects"],
    };
    for cases in ["records", "files", "state", "idempotency"]
        .iter()
        .chain(cases)
    {
        run_cases(language, "records", cases);
    }
}

fn batches_meet_the_cases(language: Language) {
    run_cases(language, "batches", "batches");
}

fn an_uncaught_exception_reaches_the_dead_letter_and_the_log_with_its_line(language: Language) {
    let path = source(language, "records");
    let text = fs::read_to_string(&path).unwrap();
    let line = 1 + text
        .lines()
        .position(|line| line.contains("planted"))
        .unwrap();
    let place = match language {
        Rust => format!("src/lib.rs:{line}:"),
        C => format!("handler.c: handle: {line})"),
        _ => format!("{}:{line})", path.file_name().unwrap().display()),
    };
    let mut pipeline = Pipeline::new(1);
    pipeline
        .set("component", component(language, "records").to_str())
        .set("retry.attempts", 1);
    (pipeline.input).send([obeying(0, "k", "throw"), obeying(1, "k", "replace")]);

    let exit = pipeline.run_to_end();

    assert_eq!(pipeline.output.texts(), ["1!"]);
    let [letter] = pipeline.dead_letters.read().try_into().unwrap();
    assert_eq!(letter.header("wasmill.cause"), Some("trap"));
    let tells = |text: &str| text.contains("planted") && text.contains(&place);
    let error = letter.header("wasmill.error").unwrap();
    assert!(tells(error), "no {place} in {error}");
    assert!(exit.stderr.lines().any(tells), "no {place} in the log");
}

fn state_outlasts_a_restart_on_another_disk_and_a_failed_call(language: Language) {
    let mut pipeline = Pipeline::new(1);
    pipeline.use_counter();
    pipeline.set("component", component(language, "records").to_str());
    let writes = [
        obeying(7, "a", "set"),
        obeying(8, "b", "set"),
        obeying(0, "b", "delete"),
    ];
    pipeline.input.send(writes);
    pipeline.input.send([obeying(9, "a", "set-and-reject")]);
    pipeline.run_to_end();

    fs::remove_dir_all(pipeline.state_dir()).unwrap();
    (pipeline.input).send([obeying(0, "a", "get"), obeying(0, "b", "get")]);
    pipeline.run_to_end();

    let outputs = pipeline.output.read();
    let values = |key: &str| {
        let own = outputs
            .iter()
            .filter(|output| output.key.as_deref() == Some(key.as_bytes()));
        Vec::from_iter(own.map(|output| output.text()))
    };
    assert_eq!(values("a"), [Some("7"), Some("7")]);
    assert_eq!(values("b"), [Some("8"), None, None]);
    assert_eq!(pipeline.dead_letters.read().len(), 1);
}

fn logs_and_prints_with_the_record(language: Language) {
    let log = run_cases(language, "records", "report");
    for (level, text) in [("WARN", "logged"), ("INFO", "printed")] {
        let is_it = |line: &str| {
            [level, text, "offset=41"]
                .iter()
                .all(|part| line.contains(part))
        };
        assert!(log.lines().any(is_it), "no {level} {text} in:\n{log}");
    }
}

async fn counts_and_observes(language: Language) {
    let subject = start(language).await;
    subject.run(orders(&["report"; 3], "")).await.unwrap();
    let mut metrics = String::new();
    subject.handler.encode_metrics(&mut metrics);
    let has = |parts: &[&str]| {
        metrics
            .lines()
            .any(|line| parts.iter().all(|part| line.contains(part)))
    };
    assert!(
        has(&["wasmill_handler_seen_total", "kind=\"a\"", "} 6"]),
        "{metrics}"
    );
    assert!(has(&["wasmill_handler_size_sum", "} 0.75"]), "{metrics}");
}

async fn sleeps_by_a_real_clock(language: Language) {
    let slept = start(language).await.ask("sleep", "").await.unwrap();
    assert!(slept.parse::<u64>().unwrap() >= 20, "{slept} ms");
}

/// An id has a word from each of the language's generators, drawn at the handler's top level.
async fn fresh_instances_draw_different_ids(language: Language) {
    let first = start(language).await.ask("id", "").await.unwrap();
    let second = start(language).await.ask("id", "").await.unwrap();
    for (first, second) in first.split(' ').zip(second.split(' ')) {
        assert_ne!(first, second);
    }
}

async fn large_values_and_bodies_cross_whole(language: Language) {
    let value: String = (0..100_000).map(|n| format!("{n}é")).collect();
    let subject = start(language).await;
    assert!(subject.ask("replace", &value).await.unwrap() == format!("{value}!"));
    assert!(subject.ask("http", &value).await.unwrap() == format!("200 echo {value}"));
}

async fn requests_close_their_handles_however_they_end(language: Language) {
    let subject = Subject::start(language, "records", |settings| settings.limits.handles = 32);
    let subject = subject.await.unwrap();
    for _ in 0..100 {
        assert_eq!(subject.ask("http", "v").await.unwrap(), "200 echo v");
        let refused = subject.failure("http", "").await.unwrap();
        assert_eq!(refused.kind, FailureKind::Retry, "{refused}");
    }
}

async fn memory_stays_flat(language: Language) {
    soak::run(language, 40_000).await.unwrap();
}

in_every_language! {
    blocking [
        records_meet_the_cases,
        batches_meet_the_cases,
        an_uncaught_exception_reaches_the_dead_letter_and_the_log_with_its_line,
        state_outlasts_a_restart_on_another_disk_and_a_failed_call,
        logs_and_prints_with_the_record,
    ]
    async [
        counts_and_observes,
        sleeps_by_a_real_clock,
        fresh_instances_draw_different_ids,
        large_values_and_bodies_cross_whole,
        requests_close_their_handles_however_they_end,
        memory_stays_flat,
    ]
}

#[tokio::test]
async fn a_request_ends_at_its_own_timeout() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    for (language, words) in [(Python, "timed out"), (Go, "deadline exceeded")] {
        let subject = Subject::start(language, "records", |settings| {
            settings.http_stub = None;
            settings.grants.http.push(url.parse().unwrap());
        });
        let failure = subject
            .await
            .unwrap()
            .failure("impatient", &url)
            .await
            .unwrap();
        assert_ne!(failure.kind, FailureKind::Timeout);
        assert!(failure.message.contains(words), "{failure}");
    }
}

#[test]
fn every_example_meets_its_cases() {
    let examples = examples();
    assert!(examples.len() >= 7, "{examples:?}");
    for dir in examples {
        passes(wasmill().args(["test", "--no-build"]).arg(dir));
    }
}
