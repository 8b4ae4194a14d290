//! `wasmill check`, and the same checks at the start of `run`.

use serde_json::Value;
use wasmill_e2e::{Pipeline, Record, StoredCommit, now_ms};

use super::{assert_says, attempt};

/// Each finding as `severity check`.
fn findings(pipeline: &Pipeline) -> Vec<String> {
    let exit = attempt(pipeline, "check --json");
    let report: Value = serde_json::from_str(&exit.stdout).unwrap();
    let name = |f: &Value| format!("{} {}", f["severity"], f["check"]).replace('"', "");
    let found = Vec::from_iter(report["findings"].as_array().unwrap().iter().map(name));
    let has_error = found.iter().any(|finding| finding.starts_with("error"));
    assert_eq!(exit.code, Some(has_error.into()));
    found
}

#[test]
fn unsafe_topics_are_named_by_check_and_by_run() {
    let mut pipeline = Pipeline::new(1);
    assert_eq!(findings(&pipeline), ["warning replicas"]);
    attempt(&pipeline, "check --strict").assert_error(&["only one replica", &pipeline.output.name]);
    assert!(!pipeline.dead_letters.exists());

    let unclean = ("unclean.leader.election.enable", "true");
    pipeline
        .output
        .configure(&[("retention.ms", "3600000"), unclean]);
    pipeline.input.send([
        Record::new("k", "0").at(now_ms() - 7_200_000),
        Record::new("k", "1"),
    ]);
    let all = [
        "warning replicas",
        "warning unclean-election",
        "warning retention",
    ];
    pipeline
        .try_to_end()
        .assert_error(&["retention", "timestamps"]);
    assert_eq!(pipeline.output.written(), 0);
    assert_eq!(findings(pipeline.set("output.timestamps", "now")), all[..2]);
    assert_eq!(findings(pipeline.set("output.timestamps", "inherit")), all);
    let log = pipeline.run_to_end().stderr.clone();
    assert_says(
        &log,
        &[
            "only one replica",
            "unclean leader election",
            "older than the retention",
        ],
    );
    // The old record is behind the group now.
    assert_eq!(findings(pipeline.unset("output.timestamps")), all[..2]);
    // A group that is only behind is warned, and not refused.
    pipeline.commit(0, &StoredCommit::default());
    assert_eq!(findings(&pipeline), all);

    pipeline
        .dead_letters
        .configure(&[("cleanup.policy", "compact")]);
    assert_eq!(findings(&pipeline)[0], "error compacted-dead-letters");
    pipeline.try_to_end().assert_error(&["is compacted"]);
}

#[test]
fn a_dead_letter_topic_that_cannot_be_created_is_named_by_check_and_by_run() {
    let mut pipeline = Pipeline::new(1);
    // Kafka takes `.` and `_` for the same character, and refuses a topic that differs only so.
    let name = pipeline.add_topic("a_b", 1, &[]).name.replace('_', ".");
    pipeline.set("output.dead-letters", &*name);
    attempt(&pipeline, "check").assert_error(&[&name, "cannot be created"]);
    pipeline
        .try_to_end()
        .assert_error(&[&name, "cannot create"]);
    pipeline.set("retry.on-failure", "stop");
    assert_eq!(findings(&pipeline), ["warning replicas"]);
}

#[test]
fn each_fault_of_a_manifest_or_component_is_named() {
    let mut pipeline = Pipeline::new(1);
    let pattern = format!("^{}", pipeline.name);
    assert!(findings(pipeline.set("input.topics", [pattern])).contains(&"note loop".into()));
    pipeline
        .set("input.topics", ["absent-topic"])
        .set("component", "absent.wasm");
    assert_eq!(
        findings(&pipeline)[..2],
        ["error component", "error topics"]
    );
    let outputs = ["absent-too".to_owned(), pipeline.output.name.clone()];
    pipeline.set("output.topics", outputs);
    assert_says(
        &attempt(&pipeline, "check").stdout,
        &["absent-topic", "absent-too"],
    );
    let own = pipeline.output.name.clone();
    pipeline.set("input.topics", [own]);
    attempt(&pipeline, "check").assert_error(&["its own output"]);
}
