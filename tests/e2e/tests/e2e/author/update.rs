//! `wasmill test --update`.

use super::Project;

#[track_caller]
fn assert_updates(before: &str, after: &str) {
    let project = Project::new("probe", before);
    project.test().assert_error(&["cases failed"]);
    assert_eq!(project.cases(), before);
    project.start(&["test", "--update"]).wait().assert_success();
    assert_eq!(project.cases(), after);
    project.test().assert_success();
}

#[test]
fn the_mark_the_line_ends_and_the_spacing_stay_as_they_were_saved() {
    let file = |count| {
        let met = r#"{"input":{"value":"calls"},"expect":[{"value":{"json":1.0}}]}"#;
        let unmet = format!(
            r#" {{ "expect" :[{{"value": "{count}"}}] , "name":"caf\u00e9", "input":{{"value":"calls"}} }} "#
        );
        format!("\u{feff}{unmet}\r\n\r\n{met}\n\t\r\n{unmet}")
    };
    assert_updates(&file(2), &file(1));
}

#[test]
fn members_are_added_and_removed_and_those_that_are_met_keep_their_form() {
    let before = r#"
{"input": {"value": "rewrite other"}}
{"input": {"value": "delay"}, "expect": [{}]}
{"input": {"value": "panic"}}
{"fails": "trap", "input": {"value": "calls"}}
{"input": {"value": "calls"}, "fails": "trap", "expect": [{"key": "k", "value": {"any": true}}], "http": [{}]}
{"input": {"value": "get http://127.0.0.1:1/"}, "http": [{"request": {"url": "old"}, "reply": {"body": "{\r\n  \"b\": 1.50,\r\n  \"a\": 2\r\n}"}}]}
"#;
    let after = r#"
{"input": {"value": "rewrite other"}, "expect": [{"topic": "other", "key": "k", "value": null, "headers": [["added", "1"]], "timestamp": 42}, {"value": "v"}]}
{"input": {"value": "delay"}, "expect": [], "fails": {"cause": "retry", "message": "later", "after-ms": 7000}}
{"input": {"value": "panic"}, "fails": {"cause": "trap"}}
{"input": {"value": "calls"}, "expect": [{"value": "1"}]}
{"input": {"value": "calls"}, "expect": [{"key": null, "value": {"any": true}}]}
{"input": {"value": "get http://127.0.0.1:1/"}, "http": [{"request": {"url": "http://127.0.0.1:1/"}, "reply": {"status": 200, "body": "{\r\n  \"b\": 1.50,\r\n  \"a\": 2\r\n}"}}], "expect": [{"value": {"json": {"b": 1.50,"a": 2}}}]}
"#;
    assert_updates(before, after);
}
