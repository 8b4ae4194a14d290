//! `wasmill check`, and the same checks at the start of `run`.

use serde_json::Value;
use wasmill_e2e::{Cluster, Kafka, Pipeline, Record, StoredCommit, now_ms};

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

#[test]
fn missing_permissions_are_named_until_each_is_given() {
    let (options, address) = Cluster::options().with_logins(&["job"]).unwrap();
    let cluster = options.start().unwrap();
    let kafka = Kafka::at(&cluster.bootstrap());
    let mut pipeline = Pipeline::on(&kafka, 1, &[]);
    // Or the first question about a group would wait for the broker to make its topic.
    pipeline.committed(0);
    pipeline.use_transactions();
    pipeline.set("kafka.bootstrap.servers", address.to_string());
    pipeline.set("kafka.security.protocol", "sasl_plaintext");
    pipeline.set("kafka.sasl.mechanism", "PLAIN");
    pipeline.set("kafka.sasl.username", "job");
    pipeline.set("kafka.sasl.password", "job-password");
    let own = format!("{}*", pipeline.name);
    kafka.allow("job", "topic", &own, "DescribeConfigs");
    kafka.allow("job", "topic", &own, "Create");
    kafka.allow("job", "topic", &pipeline.input.name, "Write");
    kafka.allow("job", "topic", &pipeline.output.name, "Read");

    let refusals = ["may not read", "may not write to", "may not join the group"];
    let text = wasmill_e2e::wait_for("the broker to apply the ACLs", || {
        let text = attempt(&pipeline, "check").stdout.clone();
        text.contains(refusals[1]).then_some(text)
    });
    assert_says(&text, &refusals);
    assert_says(&text, &["does not allow transactions"]);
    pipeline.try_to_end().assert_error(&refusals);

    kafka.allow("job", "topic", &own, "Read");
    kafka.allow("job", "topic", &own, "Write");
    kafka.allow("job", "group", &own, "Read");
    kafka.allow("job", "transactional id", &own, "Write");
    wasmill_e2e::wait_until("the check to pass", || {
        findings(&pipeline) == ["warning replicas"]
    });
}
