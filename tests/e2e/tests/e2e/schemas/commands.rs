//! `wasmill check` and `wasmill test`, with schemas.

use std::fs;

use serde_json::json;
use wasmill_e2e::{Exit, Outage, Pipeline, Registry, Run, wasmill};

use super::{V1, V2, decoding};
use crate::operating::{assert_says, said};

fn check(pipeline: &Pipeline) -> Exit {
    Run::start(wasmill().arg("check").arg(pipeline.manifest_file())).wait()
}

#[test]
fn check_tries_the_registry_and_registers_nothing() {
    let (mut pipeline, registry) = decoding();
    fs::write(pipeline.dir().join("sale.avsc"), V2).unwrap();
    pipeline.set(
        "schemas.output",
        json!({"value": {"file": "sale.avsc", "register": true}}),
    );
    assert_says(&said(&pipeline, "check"), &["ok       schemas"]);
    assert_eq!(registry.subjects(), ["sales"]);

    pipeline.unset("schemas.output");
    registry.require("someone:else");
    check(&pipeline).assert_error(&["refuses the login"]);
    registry.suffer(Outage::Status(200));
    check(&pipeline).assert_error(&["check its URL"]);
    check(pipeline.set("registry.url", "registry")).assert_error(&["URL must be like"]);
    check(pipeline.unset("registry.url")).assert_error(&["set `url` under [registry]"]);
    for (input, mistake) in [
        (
            json!({"value": {"file": "absent.avsc"}}),
            "cannot read the schema file",
        ),
        (json!({"value": {"version": 1}}), "needs its `subject`"),
        (
            json!({"key": {"register": true}}),
            "[schemas.input] key: only an output's",
        ),
        (json!({"values": {}}), "unknown field `values`"),
    ] {
        check(pipeline.set("schemas.input", input)).assert_error(&[mistake]);
    }
    pipeline
        .unset("schemas.input")
        .set("schemas.topics", json!({"typo": {}}));
    check(&pipeline).assert_error(&["neither reads nor writes"]);
}

#[test]
fn a_client_certificate_and_each_kind_of_login_are_sent() {
    let ((mut pipeline, _), registry) = (decoding(), Registry::start_tls(true));
    let pem = registry.certificate.as_deref().unwrap();
    for (name, text) in [("both.pem", pem), ("token", "t-1\n")] {
        fs::write(pipeline.dir().join(name), text).unwrap();
    }
    pipeline
        .unset("registry.url")
        .set("registry.ca", "both.pem");
    pipeline.set("kafka.schema.registry.url", registry.url.as_str());
    check(&pipeline).assert_error(&["cannot be reached"]);
    check(pipeline.set("registry.identity", "token")).assert_error(&["must hold a PEM"]);
    check(pipeline.set("registry.identity", "both.pem")).assert_success();

    registry.require_token("t-1");
    check(&pipeline).assert_error(&["refuses the login"]);
    check(pipeline.set("registry.token", json!({"file": "token"}))).assert_success();
    check(
        pipeline
            .unset("registry.token")
            .set("kafka.bearer.auth.token", "t-1"),
    )
    .assert_success();

    registry.require("u:p");
    pipeline
        .set("kafka.sasl.username", "u")
        .set("kafka.sasl.password", "p");
    let exit = check(pipeline.set("kafka.basic.auth.credentials.source", "SASL_INHERIT"));
    assert_says(&exit.stdout, &["ok       schemas"]);
}

#[test]
fn test_holds_cases_and_outputs_against_the_files_and_asks_no_registry() {
    let (mut pipeline, registry) = decoding();
    pipeline.set("registry.user", "${UNSET}");
    pipeline.set("schemas.input", json!({"value": {"test-file": "old.avsc"}}));
    pipeline.set("schemas.output", json!({"value": {"file": "new.avsc"}}));
    let cases = r#"
{"input": {"value": {"json": {"n": 1}}, "headers": [["do", "echo"]]}, "expect": [{"value": {"json": {"n": "1", "note": "${none}"}}}]}
{"input": {"value": {"json": {"n": 1, "note": ""}}}, "fails": {"cause": "undecodable", "message": "no field `note`"}}
{"input": {"value": {"json": {"n": 1}}, "headers": [["do", "say={}"]]}, "fails": {"cause": "invalid-output", "message": "at `n`"}}"#;
    let manifest = pipeline.manifest_text();
    let files = [
        ("wasmill.toml", &*manifest),
        ("old.avsc", V1),
        ("new.avsc", V2),
        ("cases.jsonl", cases),
    ];
    for (name, text) in files {
        fs::write(pipeline.dir().join(name), text).unwrap();
    }
    let exit = Run::start(wasmill().arg("test").arg(pipeline.dir())).wait();
    assert_says(&exit.assert_success().stdout, &["3 passed"]);
    assert_eq!(registry.requests(""), 0);
}
