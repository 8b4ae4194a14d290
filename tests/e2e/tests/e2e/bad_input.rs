//! Each mistake gets an error that names it, exit code 1, and no commit.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::Path;

use serde_json::{Value, json};
use wasmill_e2e::{Exit, Fault, Pipeline, Proxy, Run, guest, numbered, wasmill};

fn with_records() -> Pipeline {
    let pipeline = Pipeline::new(1);
    pipeline.input.send(numbered(0..3, 1));
    pipeline
}

#[track_caller]
fn assert_refused(pipeline: &Pipeline, texts: &[&str]) -> Exit {
    assert_harmless(pipeline, pipeline.start().wait(), texts)
}

#[track_caller]
fn assert_harmless(pipeline: &Pipeline, exit: Exit, texts: &[&str]) -> Exit {
    let exit = exit.assert_error(texts);
    assert!(!exit.stderr.contains("panicked"));
    assert_eq!(pipeline.committed(0), None);
    assert_eq!(pipeline.output.written(), 0);
    exit
}

fn run_manifest(path: &Path) -> Exit {
    Run::start(wasmill().arg("run").arg(path)).wait()
}

#[track_caller]
fn assert_manifest_refused(edit: impl FnOnce(String) -> Vec<u8>, texts: &[&str]) {
    let pipeline = with_records();
    let path = pipeline.dir().join("bad.toml");
    fs::write(&path, edit(pipeline.manifest_text())).unwrap();
    assert_harmless(
        &pipeline,
        run_manifest(&path),
        &[&["bad.toml"], texts].concat(),
    );
}

#[track_caller]
fn assert_settings_refused(cases: &[(&str, Value, &[&str])]) {
    let mut pipeline = with_records();
    for (path, value, texts) in cases {
        let before = pipeline.get(path).cloned();
        assert_refused(pipeline.set(path, value.clone()), texts);
        match before {
            Some(value) => pipeline.set(path, value),
            None => pipeline.unset(path),
        };
    }
}

#[track_caller]
fn assert_component_refused(bytes: &[u8], texts: &[&str]) {
    let mut pipeline = with_records();
    fs::write(pipeline.dir().join("bad.wasm"), bytes).unwrap();
    assert_refused(
        pipeline.set("component", "bad.wasm"),
        &[&["bad.wasm"], texts].concat(),
    );
}

#[test]
fn a_missing_manifest_is_named() {
    let empty = tempfile::tempdir().unwrap();
    run_manifest(&empty.path().join("absent.toml")).assert_error(&["absent.toml"]);
    let without_path = Run::start(wasmill().arg("run").current_dir(empty.path()));
    without_path
        .wait()
        .assert_error(&["wasmill.toml", "--wasm"]);
}

#[test]
fn a_malformed_manifest_is_named_with_its_line() {
    assert_manifest_refused(
        |text| format!("# one\n[unclosed\n{text}").into(),
        &["line 2"],
    );
}

#[test]
fn a_manifest_that_is_empty_or_not_text_is_refused() {
    assert_manifest_refused(|_| Vec::new(), &["missing"]);
    assert_manifest_refused(|_| b"\xff\xfe\0\x01".into(), &["UTF-8"]);
}

#[test]
fn a_manifest_over_the_size_limit_is_refused() {
    assert_manifest_refused(|text| (text + &"#".repeat(1 << 20)).into(), &["1 MiB"]);
}

#[test]
fn an_unknown_key_is_named_beside_the_known_ones() {
    assert_settings_refused(&[
        (
            "processing.concurency",
            json!(4),
            &["concurency", "concurrency"],
        ),
        ("retries.attempts", json!(4), &["retries", "retry"]),
        ("kafka.no.such.property", json!("1"), &["no.such.property"]),
    ]);
}

#[test]
fn a_value_that_makes_no_sense_is_named() {
    assert_settings_refused(&[
        (
            "processing.ordering",
            json!("random"),
            &["random", "partition"],
        ),
        ("processing.concurrency", json!(0), &["concurrency"]),
        ("retry.attempts", json!(0), &["attempts"]),
        ("limits.timeout", json!("soon"), &["timeout"]),
        ("limits.memory", json!("lots"), &["memory"]),
        ("input.start", json!("yesterday"), &["start", "earliest"]),
        ("input.topics", json!([]), &["topics"]),
        (
            "input.group",
            json!("g".repeat(1001)),
            &["group", "1000 bytes"],
        ),
        ("input.topics", json!(["^("]), &["^("]),
        (
            "input.group",
            json!("${TEST_UNSET_VARIABLE}"),
            &["TEST_UNSET_VARIABLE"],
        ),
    ]);
}

#[test]
fn a_client_setting_that_would_break_a_promise_is_refused() {
    assert_settings_refused(&[
        ("kafka.acks", json!("1"), &["acks"]),
        ("kafka.request.required.acks", json!("0"), &["acks"]),
        (
            "kafka.enable.auto.commit",
            json!("true"),
            &["enable.auto.commit"],
        ),
        (
            "kafka.enable.idempotence",
            json!("false"),
            &["enable.idempotence"],
        ),
    ]);
}

#[test]
fn a_missing_topic_is_named_and_not_created() {
    for side in ["input.topics", "output.topics"] {
        let mut pipeline = with_records();
        let absent = pipeline.kafka.topic(&format!("{}.absent", pipeline.name));
        assert_refused(
            pipeline.set(side, [absent.name.as_str()]),
            &[&absent.name, "create"],
        );
        assert!(!absent.exists());
    }
}

#[test]
fn a_pipeline_that_would_read_its_own_output_is_refused() {
    let mut pipeline = with_records();
    let input = pipeline.input.name.clone();
    assert_refused(pipeline.set("output.topics", [input.as_str()]), &[&input]);
}

#[test]
fn a_broker_that_hangs_up_or_stays_silent_is_named() {
    for fault in [Fault::Disconnect, Fault::Swallow] {
        let mut pipeline = with_records();
        let proxy = Proxy::to(&pipeline.kafka);
        proxy.fail_all(fault);
        pipeline.set("kafka.bootstrap.servers", proxy.bootstrap());
        assert_refused(&pipeline, &[&proxy.bootstrap(), "bootstrap.servers"]);
    }
}

#[test]
fn a_listen_address_that_is_taken_is_named() {
    let pipeline = with_records();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let exit = Run::start(pipeline.command().args(["--listen", &address])).wait();
    assert_harmless(&pipeline, exit, &[&address]);
}

#[test]
fn a_missing_component_is_named() {
    assert_refused(
        with_records().set("component", "absent.wasm"),
        &["absent.wasm"],
    );
}

#[test]
fn a_file_that_is_not_webassembly_is_refused() {
    assert_component_refused(b"#!/bin/sh\n", &["not", "WebAssembly"]);
}

#[test]
fn a_component_that_is_cut_short_is_refused() {
    let whole = fs::read(guest("puppet")).unwrap();
    assert_component_refused(&whole[..whole.len() / 2], &[]);
}

#[test]
fn a_core_module_is_told_from_a_component() {
    assert_component_refused(b"\0asm\x01\0\0\0", &["core", "module", "component"]);
}

#[test]
fn a_component_of_another_world_is_refused() {
    assert_component_refused(b"\0asm\x0d\0\x01\0", &["export", "handle"]);
}

#[test]
fn an_import_that_the_host_lacks_is_named() {
    let mut bytes = fs::read(guest("puppet")).unwrap();
    let (known, unknown) = (b"wasi:cli/environment", b"acme:cli/environment");
    while let Some(at) = bytes
        .windows(known.len())
        .position(|window| window == known)
    {
        bytes[at..at + known.len()].copy_from_slice(unknown);
    }
    assert_component_refused(&bytes, &["import", "acme:cli/environment"]);
}

#[test]
fn a_component_over_the_size_limit_is_refused_unread() {
    let mut pipeline = with_records();
    let sparse = File::create(pipeline.dir().join("huge.wasm")).unwrap();
    sparse.set_len(1 << 40).unwrap();
    assert_refused(
        pipeline.set("component", "huge.wasm"),
        &["huge.wasm", "MiB"],
    );
}
