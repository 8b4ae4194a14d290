//! Listing dead letters, and saving them as cases.

use std::fs;

use serde_json::json;
use wasmill_e2e::{Pipeline, Record, Run, obeying, wasmill};

use super::{assert_says, attempt, objects, said};

#[test]
fn a_list_filters_by_time_cause_and_key_and_keeps_a_records_text_as_text() {
    let mut pipeline = Pipeline::new(1);
    pipeline
        .set("retry.attempts", 1)
        .set("processing.ordering", "partition");
    attempt(&pipeline, "dead-letters list").assert_error(&["does not exist"]);
    let binary = Record::new(b"\xff", "3").with_header("do", "reject");
    let records = [
        obeying(0, "a", "reject"),
        obeying(1, "b\x1b[2J\nc", "trap"),
        obeying(2, "a", ""),
        binary,
    ];
    pipeline.input.send(records);
    pipeline.run_to_end();
    pipeline.dead_letters.send([Record::new("a", "no letter")]);

    for (filter, offsets) in [
        ("--since 1h", &[0, 1, 3][..]),
        ("--until 1h", &[]),
        ("--since 2200-01-01T00:00:00Z", &[]),
        ("--cause trap", &[1]),
        ("--key a", &[0]),
        ("--key /w== --base64", &[3]),
        ("--id 2 --id 0", &[0, 3]),
        ("--cause reject --limit 1", &[0]),
    ] {
        let found = objects(&pipeline, &format!("dead-letters list {filter}"));
        let found = Vec::from_iter(
            found
                .iter()
                .map(|letter| letter["offset"].as_i64().unwrap()),
        );
        assert_eq!(found, offsets, "{filter}");
    }
    let text = said(&pipeline, "dead-letters list");
    assert_says(
        &text,
        &[
            "told to reject",
            r"b\u{1b}[2J\nc",
            "3 dead letter(s); 1 record(s)",
        ],
    );
    assert_eq!(text.lines().count(), 5);

    // Another pipeline that shares the topic has no letters in it.
    let topic = pipeline.dead_letters.name.clone();
    pipeline
        .set("name", "another")
        .set("output.dead-letters", topic);
    assert_eq!(objects(&pipeline, "dead-letters list").len(), 0);
}

#[test]
fn a_saved_letter_is_a_case_that_fails_until_the_handler_is_mended() {
    let mut pipeline = Pipeline::new(1);
    let record = Record::new(b"\xff", "{ \"n\":\n 1 }").with_header("do", "reject");
    pipeline.input.send([record.at(77)]);
    pipeline.run_to_end();
    let cases = pipeline.dir().join("cases.jsonl");
    fs::write(&cases, r#"{"input": {"value": "a"}, "expect": [{}]}"#).unwrap();

    assert_says(&said(&pipeline, "dead-letters save --id 0"), &["1 case(s)"]);
    assert_says(&said(&pipeline, "dead-letters save --id 0"), &["0 case(s)"]);
    attempt(&pipeline, "dead-letters save --id 1").assert_error(&["no such dead letter"]);
    let text = fs::read_to_string(&cases).unwrap();
    let saved: serde_json::Value = serde_json::from_str(text.lines().nth(1).unwrap()).unwrap();
    let input = json!({
        "topic": pipeline.input.name, "partition": 0, "offset": 0, "timestamp": 77,
        "key": {"base64": "/w=="}, "value": "{ \"n\":\n 1 }", "headers": [["do", "reject"]],
    });
    assert_eq!(saved["input"], input);

    let test = |pipeline: &Pipeline, flags: &[&str]| {
        fs::write(
            pipeline.dir().join("wasmill.toml"),
            pipeline.manifest_text(),
        )
        .unwrap();
        Run::start(wasmill().arg("test").arg(pipeline.dir()).args(flags)).wait()
    };
    let failed = test(&pipeline, &[]).assert_error(&["1 of 2 cases failed"]);
    assert_says(&failed.stdout, &["dead letter 0", "told to reject"]);
    test(pipeline.set("config.obey", "false"), &["--update"]).assert_success();
    test(&pipeline, &[]).assert_success();
}
