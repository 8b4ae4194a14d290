//! `wasmill test`: what a case can say, and what makes it fail.

use wasmill_e2e::{Run, guest, wasmill};

use super::Project;

/// Each line of `met` must pass and each of `unmet` must fail.
#[track_caller]
fn judge(component: &str, met: &str, unmet: &str) {
    let count = |cases: &str| cases.trim().lines().count();
    let exit = Project::new(component, met).test().assert_success();
    assert!(
        exit.stdout
            .ends_with(&format!("\n{} passed, 0 failed\n", count(met)))
    );
    let exit = Project::new(component, unmet)
        .test()
        .assert_error(&["cases failed"]);
    assert!(
        exit.stdout
            .ends_with(&format!("\n0 passed, {} failed\n", count(unmet)))
    );
}

#[test]
fn null_empty_and_binary_bytes_are_told_apart() {
    let met = r#"
{"input": {}, "expect": [{"key": null, "value": null, "headers": [], "timestamp": null}]}
{"input": {"key": "", "value": {"base64": "AP8="}}, "expect": [{"key": {"base64": ""}, "value": {"base64": "AP8="}}]}
{"input": {"key": "é", "value": "some text"}, "expect": [{"key": {"base64": "w6k="}, "value": {"contains": "me te"}}]}
{"input": {"value": "a", "timestamp": 7}, "expect": [{"value": {"any": true}, "timestamp": {"any": true}}]}"#;
    let unmet = r#"
{"input": {"value": ""}, "expect": [{"value": null}]}
{"input": {"key": null}, "expect": [{"key": ""}]}
{"input": {"value": {"base64": "/w=="}}, "expect": [{"value": {"base64": "/g=="}}]}
{"input": {"value": "some text"}, "expect": [{"value": {"contains": "other"}}]}
{"input": {"timestamp": 7}, "expect": [{"timestamp": null}]}"#;
    judge("puppet", met, unmet);
}

#[test]
fn json_is_compared_as_data_and_reaches_the_handler_as_written() {
    let met = r#"
{"input": {"value": "{\"b\": [1.0],\n \"a\": null}"}, "expect": [{"value": {"json": {"a": null, "b": [1]}}}]}
{"input": {"value": {"json": {"b":1.50, "a":123456789012345678901234}}}, "expect": [{"value": "{\"b\":1.50, \"a\":123456789012345678901234}"}]}"#;
    let unmet = r#"
{"input": {"value": "[1, 2]"}, "expect": [{"value": {"json": [2, 1]}}]}
{"input": {"value": "{\"a\": 1, \"b\": 2}"}, "expect": [{"value": {"json": {"a": 1}}}]}
{"input": {"value": "9007199254740993"}, "expect": [{"value": {"json": 9007199254740992}}]}
{"input": {"value": null}, "expect": [{"value": {"json": null}}]}
{"input": {"value": "{"}, "expect": [{"value": {"json": {}}}]}"#;
    judge("puppet", met, unmet);
}

#[test]
fn headers_keep_their_order_and_their_repeats() {
    let input = r#""input": {"headers": [["a", "1"], ["a", null], [{"base64": "/w=="}, ""]]}"#;
    let case = |headers| format!(r#"{{{input}, "expect": [{{"headers": [{headers}]}}]}}"#);
    let unmet = [
        r#"["a", null], ["a", "1"], [{"base64": "/w=="}, ""]"#,
        r#"["a", "1"], ["a", null]"#,
        r#"["a", "1"], ["a", ""], [{"base64": "/w=="}, ""]"#,
    ];
    let met = case(r#"["a", "1"], ["a", null], [{"base64": "/w=="}, ""]"#);
    judge("puppet", &met, &unmet.map(case).join("\n"));
}

#[test]
fn what_an_expected_output_leaves_out_must_be_inherited() {
    let second = r#"{"key": null, "value": "v", "headers": []}"#;
    let parts = [
        r#""topic": "other""#,
        r#""key": "k""#,
        r#""value": null"#,
        r#""headers": [["added", "1"]]"#,
        r#""timestamp": 42"#,
    ];
    let case = |left_out| {
        let kept = (0..parts.len()).filter(|&index| Some(index) != left_out);
        let first = kept
            .map(|index| parts[index])
            .collect::<Vec<_>>()
            .join(", ");
        format!(
            r#"{{"input": {{"key": "own", "value": "rewrite other"}}, "expect": [{{{first}}}, {second}]}}"#
        )
    };
    let unmet: Vec<_> = (0..parts.len()).map(Some).map(case).collect();
    judge("probe", &case(None), &unmet.join("\n"));
}

#[test]
fn the_handler_sees_the_records_place_and_attempt() {
    let met = r#"
{"input": {"headers": [["do", "describe"]]}, "expect": [{"value": {"json": {"topic": "in", "partition": 0, "offset": 0, "attempt": 1, "timestamp": null, "key": null, "value": null}}}]}
{"input": {"topic": "t", "partition": 3, "offset": 9, "attempt": 2, "timestamp": 5, "key": "", "value": "a", "headers": [["do", "describe"]]}, "expect": [{"value": {"json": {"topic": "t", "partition": 3, "offset": 9, "attempt": 2, "timestamp": 5, "key": "", "value": "61"}}}]}
{"input": [{"headers": [["do", "sleep=20"]]}, {"headers": [["do", "emit=2"]]}], "expect": [{}, {}, {}]}"#;
    let unmet = r#"
{"input": {"headers": [["do", "emit=2"]]}, "expect": [{}]}
{"input": {"headers": [["do", "skip"]]}, "expect": [{}]}
{"input": {}}"#;
    judge("puppet", met, unmet);
}

#[test]
fn a_failure_passes_only_if_it_is_the_one_expected() {
    let met = r#"
{"input": {"value": "nonsense"}, "fails": "reject"}
{"input": {"value": "panic"}, "fails": {"cause": "trap", "message": "told to panic"}}
{"input": {"value": "delay"}, "fails": {"cause": "retry", "after-ms": 7000}}
{"input": {"value": "rewrite nowhere"}, "fails": "invalid-output"}"#;
    let unmet = r#"
{"input": {"value": "panic"}, "expect": []}
{"input": {"value": "panic"}, "fails": "reject"}
{"input": {"value": "panic"}, "fails": {"cause": "trap", "message": "another"}}
{"input": {"value": "delay"}, "fails": {"cause": "retry", "after-ms": 1}}
{"input": {"value": "log fine"}, "fails": "trap"}"#;
    judge("probe", met, unmet);
}

#[test]
fn a_list_of_records_is_one_batch_that_is_split_after_a_trap() {
    let met = r#"
{"input": [{"offset": 5}, {"headers": [["do", "batch"]]}, {}], "expect": [{}, {"value": "[5,6,7]"}, {}]}
{"input": [{}, {"headers": [["do", "defer"]]}, {"headers": [["do", "batch"]]}], "expect": [{}, {}, {"value": "[1,2]"}]}
{"input": [{"value": "a"}, {"value": "b"}, {"headers": [["do", "trap"]]}, {}], "expect": [{"value": "a"}, {"value": "b"}], "fails": {"cause": "trap", "record": 2}}"#;
    let unmet = r#"
{"input": [{}, {"headers": [["do", "reject"]]}], "expect": [{}], "fails": {"cause": "reject", "record": 0}}"#;
    judge("batch-puppet", met, unmet);
}

#[test]
fn requests_are_compared_and_answered_from_the_case() {
    let met = r#"
{"input": {"value": "get http://127.0.0.1:1/a?b"}, "http": [{"request": {"method": "GET", "url": "http://127.0.0.1:1/a?b", "headers": [["authorization", null]]}, "reply": {"body": "hi"}}], "expect": [{"value": "hi"}]}
{"input": {"value": "post http://127.0.0.1:1/"}, "http": [{"request": {"headers": [["Content-Length", "300000"]], "body": {"contains": "xxx"}}}], "expect": [{"value": ""}]}
{"input": {"value": "follow http://127.0.0.1:1/"}, "http": [{"reply": {"status": 302, "headers": [["location", "http://127.0.0.1:1/b"]]}}, {"reply": {"body": "2"}}], "expect": [{"value": "2"}]}
{"input": {"value": "get http://127.0.0.1:1/"}, "http": [{"reply": {"status": 429, "headers": [["retry-after", "60"]]}}], "fails": {"cause": "throttled", "after-ms": 60000}}
{"input": {"value": "get http://127.0.0.1:1/"}, "http": [{"reply": null}], "fails": "retry"}"#;
    let unmet = r#"
{"input": {"value": "get http://127.0.0.1:1/"}, "fails": "retry"}
{"input": {"value": "log nothing is sent"}, "http": [{}]}
{"input": {"value": "get http://127.0.0.1:1/a"}, "http": [{"request": {"url": "http://127.0.0.1:1/b"}}], "expect": [{"value": ""}]}
{"input": {"value": "get http://127.0.0.1:1/"}, "http": [{"request": {"method": "PUT"}}], "expect": [{"value": ""}]}
{"input": {"value": "get http://127.0.0.1:1/"}, "http": [{"request": {"headers": [["authorization", {"any": true}]]}}], "expect": [{"value": ""}]}
{"input": {"value": "post http://127.0.0.1:1/"}, "http": [{"request": {"body": "y"}}], "expect": [{"value": ""}]}"#;
    judge("probe", met, unmet);
}

#[test]
fn each_case_has_stand_in_secrets_its_own_config_and_a_fresh_instance() {
    let cases = r#"
{"input": {"value": "secret token"}, "secrets": {"token": "own"}, "expect": [{"value": "Some(\"own\")"}]}
{"input": {"value": "secret token"}, "expect": [{"value": "Some(\"test-token\")"}]}
{"input": {"value": "config colour"}, "config": {"colour": "blue"}, "expect": [{"value": "Some(\"blue\")"}]}
{"input": {"value": "config colour"}, "expect": [{"value": "Some(\"red\")"}]}
{"input": {"value": "calls"}, "expect": [{"value": "1"}]}"#;
    Project::new("probe", cases).test().assert_success();
}

#[test]
fn a_failed_case_is_named_and_only_what_differs_is_marked() {
    let case = r#"{"name": "one \u001b[2J", "input": {"value": "{\"a\": 1, \"b\": \"\u009b\"}"}, "expect": [{"value": {"json": {"b": 3, "a": 1}}}]}"#;
    let exit = Project::new("puppet", &format!("\n{case}"))
        .test()
        .assert_error(&["1 of 1"]);
    let lines = exit
        .stdout
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    let marked: Vec<_> = lines
        .filter(|line| line.starts_with(['F', '-', '+']))
        .collect();
    let expected = [
        r"FAILED cases.jsonl:2 one \u{1b}[2J",
        "- expected, + found",
        r#"- "b": 3"#,
        r#"+ "b": "\u{9b}""#,
    ];
    assert_eq!(marked, expected);
}

#[test]
fn a_bad_line_is_named_by_file_and_number() {
    let project = Project::new("puppet", "");
    for (line, problem) in [
        (r#"{"input": {}, "expects": []}"#, "unknown field `expects`"),
        (r#"{"input": [{"vaule": ""}]}"#, "unknown field `vaule`"),
        (r#"{"input": {}, "input": {}}"#, "duplicate field `input`"),
        (r#"{"input": {"value": {"id": 1}}}"#, r#"{"json": ...}"#),
        (r#"{"input": {"value": 7}}"#, "expected a string"),
        (r#"{"input": {"value": {"base64": "!"}}}"#, "bad base64"),
        (
            r#"{"input": {"value": {"any": true}}}"#,
            "only for expectations",
        ),
        (
            r#"{"input": {}, "fails": "crash"}"#,
            "unknown cause `crash`",
        ),
        (
            r#"{"input": {}, "secrets": {"tokn": ""}}"#,
            "no secret `tokn`",
        ),
        (
            r#"{"input": [{}, {"partition": 1}]}"#,
            "one topic and partition",
        ),
        (r#"{"input": []}"#, "no record"),
        (r#"{"input": {"#, "on one line"),
        ("{\"input\": {}}\r{\"input\": {}}", "ended by LF or CRLF"),
        ("input,expect", "a JSON object"),
    ] {
        project.save(
            "cases.jsonl",
            format!("{{\"input\": {{}}, \"expect\": [{{}}]}}\r\n\r\n{line}\r\n"),
        );
        project.test().assert_error(&["cases.jsonl:3:", problem]);
    }
    project.save("cases.jsonl", b"\n{\"name\": \"caf\xe9\"}");
    project
        .test()
        .assert_error(&["cases.jsonl", "line 2", "UTF-8"]);
}

#[test]
fn no_cases_and_too_many_are_errors() {
    let project = Project::new("puppet", "\u{feff}\r\n \n");
    project.test().assert_error(&["no cases"]);
    project.save("cases.jsonl", "\n".repeat((16 << 20) + 1));
    project.test().assert_error(&["limit of 16 MiB"]);
    project
        .start(&["test", "elsewhere"])
        .wait()
        .assert_error(&["there is no elsewhere/wasmill.toml"]);
}

#[test]
fn flags_name_another_component_and_other_cases() {
    let project = Project::new("puppet", "");
    project.save(
        "more.jsonl",
        r#"{"input": {"value": "calls"}, "expect": [{"value": "1"}]}"#,
    );
    let mut command = wasmill();
    command
        .arg("test")
        .arg(project.path(""))
        .arg("--wasm")
        .arg(guest("probe"));
    Run::start(command.arg("--cases").arg(project.path("more.jsonl")))
        .wait()
        .assert_success();
}
