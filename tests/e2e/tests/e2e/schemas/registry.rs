//! A registry that is away, wants a login, or lacks what the manifest names.

use std::fs;

use serde_json::json;
use wasmill_e2e::{Outage, Registry, framed};

use super::{V1, V2, decoding, echo, sale, values};
use crate::operating::assert_says;
use crate::seeing::await_stall;

#[test]
fn a_registry_that_is_away_holds_records_back_at_no_attempts_cost() {
    let (mut pipeline, registry) = decoding();
    // With a single attempt, any that is spent makes a dead letter.
    pipeline.set("retry.attempts", 1);
    pipeline.set("processing.stall-timeout", "1s");
    pipeline.set("schemas.output", json!({"value": {"subject": "sales"}}));
    registry.suffer(Outage::HangsUp);
    pipeline.input.send((0..50).map(|n| echo([n], sale(1, n))));
    let run = pipeline.start();
    let await_cause = |cause: &str| {
        run.wait_until(cause, || {
            (await_stall(&run, "registry").1["detail"].as_str())
                .is_some_and(|own| own.contains(cause))
        });
        assert_eq!(run.get("/healthz").0, 200);
    };
    await_cause(&format!(
        "the schema registry at {} cannot be reached",
        registry.url
    ));
    registry.suffer(Outage::None);
    run.wait_until("the first records", || pipeline.caught_up());

    // What is cached goes on, up to the first record that needs the registry.
    registry.suffer(Outage::Status(503));
    let new = registry.add("other", &format!("{V1} "));
    (pipeline.input).send([1, new, 1].map(|id| echo("k", sale(id, 60))));
    await_cause("answers HTTP 503");
    registry.suffer(Outage::Status(404));
    await_cause("answers HTTP 404");
    registry.require("someone:else");
    registry.suffer(Outage::None);
    await_cause("refuses the login");
    assert_eq!(pipeline.output.written(), 51);
    run.stop().assert_success();

    fs::write(pipeline.dir().join("password"), "else\n").unwrap();
    pipeline.set("registry.user", "someone");
    pipeline.set("registry.password", json!({"file": "password"}));
    pipeline.run_to_end();
    assert_eq!(
        (pipeline.output.written(), pipeline.dead_letters.written()),
        (53, 0)
    );
}

#[test]
fn a_properties_file_names_the_servers_and_the_login_and_tls_is_verified() {
    let ((mut pipeline, down), registry) = (decoding(), Registry::start_tls(false));
    down.suffer(Outage::Status(500));
    registry.add("sales", V1);
    registry.require("key:hunter:2");
    let properties = format!(
        "schema.registry.url={},{}\nbasic.auth.credentials.source=USER_INFO\nbasic.auth.user.info=key:hunter:2\n",
        down.url, registry.url
    );
    fs::write(pipeline.dir().join("client.properties"), properties).unwrap();
    pipeline
        .unset("registry.url")
        .set("kafka.properties-file", "client.properties");
    pipeline.input.send([echo("k", sale(1, 1))]);
    let run = pipeline.start();
    let stall = await_stall(&run, "registry").1.to_string();
    assert_says(&stall, &["answers HTTP 500", "invalid peer certificate"]);
    let shown = run.status().to_string() + &run.stop().stderr;

    fs::write(
        pipeline.dir().join("ca.pem"),
        registry.certificate.as_ref().unwrap(),
    )
    .unwrap();
    let exit = pipeline.set("registry.ca", "ca.pem").run_to_end();
    assert_eq!(pipeline.output.texts(), [r#"{"n":1}"#]);
    assert!(!(shown + &exit.stderr).contains("hunter"));

    // The file's login goes to no other URL, and one within a URL is not shown.
    pipeline.input.send([echo("k", sale(1, 2))]);
    let run = pipeline.set("registry.url", registry.url.as_str()).start();
    assert_says(
        &await_stall(&run, "registry").1.to_string(),
        &["refuses the login"],
    );
    run.stop();
    let with_login = |login: &str| registry.url.replace("//", &format!("//{login}@"));
    let run = pipeline
        .set("registry.url", with_login("key:hunter3"))
        .start();
    await_stall(&run, "registry");
    assert!(!(run.status().to_string() + &run.stop().stderr).contains("hunter"));
    pipeline
        .set("registry.url", with_login("key:hunter%3A2"))
        .run_to_end();
    assert_eq!(pipeline.output.written(), 2);
}

#[test]
fn nothing_is_registered_unless_the_manifest_asks() {
    let (mut pipeline, registry) = decoding();
    let subject = format!("{}-value", pipeline.output.name);
    fs::write(pipeline.dir().join("sale.avsc"), V2).unwrap();
    pipeline.input.send([echo("k", sale(1, 1))]);
    pipeline.set("schemas.output", json!({"value": {}}));
    (pipeline.try_to_end()).assert_error(&[
        "[schemas.output] value",
        &subject,
        "Subject not found",
    ]);
    pipeline.set("schemas.output", json!({"value": {"file": "sale.avsc"}}));
    (pipeline.try_to_end()).assert_error(&["sale.avsc", "set `register = true`"]);
    assert_eq!(registry.subjects(), ["sales"]);

    pipeline.set(
        "schemas.output",
        json!({"value": {"file": "sale.avsc", "register": true}}),
    );
    pipeline.run_to_end();
    assert_eq!(registry.subjects(), ["sales", &subject]);
    assert_eq!(
        values(&pipeline.output.read()),
        [framed(2, b"\x02\x0e${none}")]
    );

    registry.freeze();
    fs::write(pipeline.dir().join("sale.avsc"), V1).unwrap();
    pipeline.try_to_end().assert_error(&["not compatible"]);
}
