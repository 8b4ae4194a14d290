//! `wasmill dev`.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::process::Command;

use wasmill_e2e::{Kafka, Record, Run, Signal};

use super::{MANIFEST, Project};

#[track_caller]
pub fn await_text(run: &Run, text: &str, times: usize) {
    run.wait_until(&format!("{text:?} to be printed {times} times"), || {
        run.stdout().matches(text).count() >= times
    });
}

fn address(run: &Run) -> String {
    await_text(run, "Samples: ", 1);
    let stdout = run.stdout();
    let mut words = stdout.split_whitespace();
    words
        .find(|word| word.starts_with("127.0.0.1:"))
        .unwrap()
        .into()
}

#[test]
fn the_java_client_can_write_and_can_read_in_a_group() {
    let project = Project::new("probe", "");
    let run = project.start(&["dev"]);
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-cp"])
        .arg(wasmill_cluster::classpath().unwrap());
    java.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/e2e/author/RoundTrip.java"
    ));
    let exit = Run::start(java.args([&address(&run), "config colour"]))
        .wait()
        .assert_success();
    assert_eq!(exit.stdout.trim(), r#"Some("red")"#);
    run.stop();
}

#[test]
fn samples_and_another_clients_records_are_served_and_the_real_broker_is_left_alone() {
    let cases = r#"
{"input": {"key": "a", "value": "secret token"}}
{"input": {"key": "b", "value": "panic"}}
{"input": {"key": "c", "value": "get http://127.0.0.1:1/"}, "http": [{"reply": {"body": "stubbed\u001b"}}]}"#;
    let project = Project::new("probe", cases);
    let real = TcpListener::bind("127.0.0.1:0").unwrap();
    let brokers = real.local_addr().unwrap().to_string();
    project.save(
        "wasmill.toml",
        MANIFEST.replace("${UNSET_BROKERS}", &brokers),
    );
    let run = project.start(&["dev"]);
    for text in [
        r#"out  a  Some("test-token")"#,
        "trial.dead-letters  b  panic",
        "wasmill.cause: trap",
        r"out  c  stubbed\u{1b}",
    ] {
        await_text(&run, text, 1);
    }

    let kafka = Kafka::at(&address(&run));
    kafka.topic("in").send([Record::new("d", "config colour")]);
    await_text(&run, r#"out  d  Some("red")"#, 1);
    assert_eq!(kafka.topic("out").texts().last().unwrap(), r#"Some("red")"#);

    run.signal(Signal::Int);
    let exit = run.wait().assert_success();
    assert!(!exit.stderr.contains("dead letter"), "it is told twice");
    real.set_nonblocking(true).unwrap();
    assert_eq!(real.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn an_exactly_once_pipeline_keeps_its_place_when_a_save_restarts_it() {
    let project = Project::new("puppet", r#"{"input": {"key": "k", "value": "sample"}}"#);
    let manifest = format!("{MANIFEST}processing.guarantee = \"exactly-once\"");
    project.save("wasmill.toml", &manifest);
    let run = project.start(&["dev"]);
    await_text(&run, "out  k  sample", 1);

    project.save("wasmill.toml", manifest.replace(r#""out""#, r#""renamed""#));
    await_text(&run, "renamed  k  sample", 1);
    let input = Kafka::at(&address(&run)).topic("in");
    input.send([Record::new("k", "last")]);
    await_text(&run, "renamed  k  last", 1);
    assert_eq!(run.stop().stdout.matches("  k  sample").count(), 2);
}

#[test]
fn each_save_takes_effect_and_a_bad_one_keeps_what_runs() {
    let project = Project::new(
        "puppet",
        r#"{"input": {"key": "k", "value": "config colour"}}"#,
    );
    let run = project.start(&["dev"]);
    await_text(&run, "out  k  config colour", 1);

    project.use_guest("probe");
    await_text(&run, r#"out  k  Some("red")"#, 1);
    assert!(run.stdout().contains("Swapped to"));

    project.save(
        "wasmill.toml",
        MANIFEST
            .replace(r#""out""#, r#""renamed""#)
            .replace("red", "blue"),
    );
    await_text(&run, r#"renamed  k  Some("blue")"#, 1);

    project.save("handler.wasm", "half a file");
    await_text(&run, "Keeping the running component", 1);
    assert!(run.stderr().contains("not a WebAssembly component"));

    project.use_guest("batch-puppet");
    await_text(&run, "renamed  k  config colour", 1);
    assert_eq!(run.stop().stdout.matches("  k  ").count(), 4);
}

#[test]
fn state_works_and_begins_empty_after_each_save() {
    let record = r#"{"input": {"key": "k", "value": "v"}}"#;
    let project = Project::new("counter", &format!("{record}\n{record}"));
    project.save("wasmill.toml", format!("{MANIFEST}allow.state = true"));
    let run = project.start(&["dev"]);
    await_text(&run, "out  k  2", 1);
    project.use_guest("batch-counter");
    await_text(&run, "out  k  2", 2);
    assert_eq!(run.stop().stdout.matches("out  k  1").count(), 2);
}
