//! Schemas on a fleet, where the registry is the operator's to name.

use std::fs;

use serde_json::json;
use wasmill_e2e::{Fleet, Registry, framed};

use super::{V1, V2, echo, sale, values};
use crate::fleet::{forged, version_records};
use crate::operating::{assert_says, said};

#[test]
fn files_travel_with_a_deploy_and_the_registry_is_the_operators() {
    let (mut fleet, operators, deployers) = (Fleet::new(), Registry::start(), Registry::start());
    let tenant = fleet.add_tenant();
    let (mut pipeline, host) = (fleet.pipeline(&tenant, "p", 1), fleet.serve());
    let file = pipeline.dir().join("sale.avsc");
    fs::write(&file, V2).unwrap();
    let writing = |subject: &str| json!({"value": {"file": "sale.avsc", "register": true, "subject": subject}});
    pipeline.set("registry.url", deployers.url.as_str());
    pipeline.set("kafka.schema.registry.url", deployers.url.as_str());
    pipeline.set("schemas.input", json!({"value": {}}));
    pipeline.set("schemas.output", writing("others-value"));
    (pipeline.attempt("deploy")).assert_error(&["the subject `others-value` cannot be registered"]);
    let subject = format!("{}-value", pipeline.output.name);
    pipeline.set("schemas.output", writing(&subject));
    (pipeline.attempt("deploy")).assert_error(&["the tenant has no schema registry"]);

    operators.add("sales", V1);
    let json = operators.add_as("json", json!({"schemaType": "JSON", "schema": "{}"}));
    operators.require("tenant:hunter2");
    fs::write(fleet.dir().join("password"), "hunter2").unwrap();
    fleet.grant(&tenant, "registry.url", operators.url.as_str());
    fleet.grant(&tenant, "registry.user", "tenant");
    fleet.grant(&tenant, "registry.password.file", "password");
    assert!(fleet.reload(&host));
    pipeline.deploy();
    fs::remove_file(&file).unwrap();
    host.stop();
    let host = fleet.serve();
    (pipeline.input).send([
        echo("a", sale(1, 1)),
        echo("b", framed(json, br#"{"n": 2}"#)),
    ]);
    host.wait_until("the records", || pipeline.caught_up());
    assert_eq!(
        values(&pipeline.output.read()),
        [framed(3, b"\x02\x0e${none}")]
    );
    let letter = pipeline.dead_letters.read().remove(0);
    assert!(
        letter
            .header("wasmill.error")
            .unwrap()
            .contains("not granted to the tenant")
    );
    assert_eq!(deployers.requests(""), 0);

    // A replay runs on the tenant's own machine, and so with the registry of its manifest.
    fs::write(&file, V1).unwrap();
    pipeline.set(
        "registry.url",
        operators.url.replace("//", "//tenant:hunter2@"),
    );
    said(&pipeline, &format!("dead-letters replay --tenant {tenant}"));
    assert_eq!(
        values(&pipeline.output.read())[1],
        framed(3, b"\x04\x0e${none}")
    );
    let all = [fleet.control(&tenant).read(), fleet.status(&tenant).read()].concat();
    let all = String::from_utf8_lossy(&values(&all).concat()).into_owned() + &host.stderr();
    assert!(!all.contains("hunter2") && !all.contains(&deployers.url));
}

#[test]
fn a_stored_manifest_can_name_no_registry_and_no_file_of_the_hosts() {
    let (mut fleet, registry) = (Fleet::new(), Registry::start());
    let tenant = fleet.add_tenant();
    fleet.grant(&tenant, "registry.url", registry.url.as_str());
    let (pipeline, host) = (fleet.pipeline(&tenant, "p", 1), fleet.serve());
    pipeline.deploy();
    let file = fleet.dir().join("hosts.avsc");
    fs::write(&file, V1).unwrap();
    let url = &registry.url;
    for (number, lines, refusal) in [
        (
            2,
            format!("[registry]\nurl = '{url}'"),
            "cannot set `registry`",
        ),
        (
            3,
            format!("'schema.registry.url' = '{url}'"),
            "schema.registry.url",
        ),
        (
            4,
            format!("[schemas.input]\nvalue.file = {file:?}"),
            "did not come with the manifest",
        ),
    ] {
        let mut version = version_records(&fleet, &tenant).remove(0);
        let manifest = version["release"]["manifest"].as_str().unwrap();
        version["release"]["manifest"] = manifest
            .replace("[kafka]", &format!("[kafka]\n{lines}"))
            .into();
        fleet.control(&tenant).send_to(0, [forged(version, number)]);
        let mark = host.wait_for("the version to be marked", || {
            let mut marks = host.logs("version marked bad").into_iter();
            marks.find(|mark| mark["version"] == number)
        });
        assert_says(&mark["reason"].to_string(), &[refusal]);
    }
}

#[test]
fn a_tenant_inherits_neither_the_hosts_registry_nor_its_login() {
    let (mut fleet, registry) = (Fleet::new(), Registry::start());
    registry.add("sales", V1);
    registry.require("host:hunter2");
    fleet.set("kafka.schema.registry.url", registry.url.as_str());
    fleet.set("kafka.basic.auth.user.info", "host:hunter2");
    let tenant = fleet.add_tenant();
    let (mut pipeline, host) = (fleet.pipeline(&tenant, "p", 1), fleet.serve());
    pipeline.set("schemas.input", json!({"value": {}}));
    (pipeline.attempt("deploy")).assert_error(&["the tenant has no schema registry"]);
    assert_eq!(registry.requests(""), 0);

    fleet.grant(&tenant, "kafka.schema.registry.url", registry.url.as_str());
    assert!(fleet.reload(&host));
    pipeline.deploy();
    pipeline.input.send([echo("a", sale(1, 1))]);
    host.wait_until("the registry to refuse the tenant", || {
        host.stderr().contains("refuses the login")
    });
}

#[test]
fn a_registrys_tls_properties_are_refused_with_the_keys_that_take_their_place() {
    let mut fleet = Fleet::new();
    let (tenant, name) = (
        fleet.add_tenant(),
        "schema.registry.ssl.truststore.location",
    );
    let host = fleet.serve();
    fleet.grant(&tenant, "kafka.schema.registry.url", "https://127.0.0.1:1");
    fleet.grant(&tenant, &format!("kafka.{name}"), "trust.jks");
    assert!(!fleet.reload(&host));
    assert_says(&host.stderr(), &[name, "`[registry] ca`", "`identity`"]);

    // They are another registry's now.
    fleet.grant(&tenant, "registry.url", "http://127.0.0.1:1");
    assert!(fleet.reload(&host));
}
