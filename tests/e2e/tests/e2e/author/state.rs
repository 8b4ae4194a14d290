//! `wasmill test` on a handler that keeps state.

use super::{MANIFEST, Project};

/// Its handler counts each key's records in `count`, which lives for an hour.
fn counting(cases: &str) -> Project {
    let project = Project::new("counter", cases);
    let grant = "allow.state = true\nconfig.ttl = \"3600000\"\n";
    project.save("wasmill.toml", format!("{MANIFEST}{grant}"));
    project
}

#[test]
fn cases_share_the_state_of_their_partition_and_can_set_it_and_age_it() {
    let cases = r#"
{"input": {"key": "a"}, "expect": [{"value": "1"}]}
{"input": {"key": "a"}, "expect": [{"value": "2"}], "expect-state": [{"name": "count", "value": "2", "ttl": "1h"}]}
{"input": {"key": "a", "partition": 1}, "expect": [{"value": "1"}]}
{"input": {"key": "a", "topic": "another"}, "expect": [{"value": "1"}]}
{"after": "59m", "input": {"key": "a", "headers": [["do", "trap"]]}, "fails": "trap", "expect-state": [{"name": "count", "value": "2", "ttl": "60s"}]}
{"after": "1m", "input": {"key": "a", "partition": 1}, "expect": [{"value": "1"}]}
{"state": [{"name": "count", "value": "41"}, {"key": "c", "name": "n", "value": ""}], "input": {"key": "b"}, "expect": [{"value": "42"}], "expect-state": [{"key": "c", "name": "n", "value": "", "ttl": null}, {"name": "count", "value": {"any": true}}]}
{"state": [{"name": "count", "value": null}], "input": {"key": "b"}, "expect": [{"value": "1"}]}"#;
    let exit = counting(cases).test().assert_success();
    assert!(exit.stdout.ends_with("\n8 passed, 0 failed\n"));
}

#[test]
fn a_value_that_is_wrong_missing_or_surplus_fails_and_is_updated() {
    let cases = |states: [&str; 5]| {
        let case = |(key, state)| {
            format!(
                r#"{{"input": {{"key": "{key}"}}, "expect": [{{"value": "1"}}], "expect-state": [{state}]}}"#
            )
        };
        (0..).zip(states).map(case).collect::<Vec<_>>().join("\n")
    };
    let (bare, full) = (
        r#"{"name": "count", "value": "1"}"#,
        r#"{"name": "count", "value": "1", "ttl": "1h"}"#,
    );
    let project = counting(&cases([
        r#"{"name": "count", "value": "2"}"#,
        r#"{"name": "count", "value": "1", "ttl": null}"#,
        "",
        r#"{"name": "count", "value": "1"}, {"name": "other", "value": "1"}"#,
        r#"{"key": "unseen", "name": "count", "value": "1"}"#,
    ]));
    let exit = project.test().assert_error(&["5 of 5 cases failed"]);
    assert!(exit.stdout.contains("\"expect-state\""));
    project.start(&["test", "--update"]).wait().assert_success();
    assert_eq!(project.cases(), cases([bare, full, full, bare, full]));
    project.test().assert_success();
}

#[test]
fn state_that_cannot_be_used_is_named_with_its_line() {
    let case = |rest: &str| format!("\n{{\"input\": {{}}, {rest}}}");
    for (rest, words) in [
        (r#""after": 60"#, "60 is not a length of time"),
        (r#""state": [{"name": "n", "value": ""}]"#, "needs a `key`"),
        (r#""state": [{"name": "n"}]"#, "missing field `value`"),
    ] {
        let exit = counting(&case(rest)).test();
        exit.assert_error(&["cases.jsonl:2", words]);
    }
    let ungranted = Project::new("counter", &case(r#""expect-state": []"#));
    (ungranted.test()).assert_error(&["cases.jsonl:2", "add `state = true` to [allow]"]);
}

#[test]
fn inspect_names_the_grant() {
    let exit = counting("").start(&["inspect", "handler.wasm"]).wait();
    assert!(exit.assert_success().stdout.contains("allow.state"));
}
