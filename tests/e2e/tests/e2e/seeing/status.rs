//! `/status`, and who sees record contents in it.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use wasmill_e2e::{Api, Fault, Fleet, Pipeline, Proxy, Run, Signal, http_get, numbered, obeying};

use super::{await_stall, await_stuck, stuck_on};

const TOKEN: &str = "a-token-for-this-test";
/// A key, a hot key and an error message of [`stuck_on`]'s.
const CONTENTS: [&str; 3] = ["alice", "key-1", "told to trap"];

#[track_caller]
fn shows_contents(run: &Run, headers: &[(&str, &str)]) -> bool {
    let (code, text) = http_get(run.address(), "/status", headers).unwrap();
    assert!(
        code == 200 && text.contains(r#""cause":"trap""#),
        "{code}: {text}"
    );
    let shown = text.contains(r#""contents":true"#);
    assert_eq!(
        CONTENTS.map(|part| text.contains(part)),
        [shown; 3],
        "{text}"
    );
    shown
}

#[test]
fn a_stuck_record_is_named_with_its_key_attempts_and_error_and_hides_no_progress() {
    let pipeline = stuck_on("alice\x1b[2J");
    let run = pipeline.start();
    await_stuck(&run);

    let status = run.status();
    let (partition, oldest) = (&status["partitions"][0], &status["partitions"][0]["oldest"]);
    assert_eq!(
        json!([
            oldest["offset"],
            oldest["key"],
            oldest["attempts"],
            oldest["phase"],
            oldest["error"]["cause"]
        ]),
        json!([1, r"alice\x1b[2J", 2, "blocked", "trap"])
    );
    let message = oldest["error"]["message"].as_str().unwrap();
    assert!(message.contains("told to trap") && message.contains("\n    at "));
    assert_eq!(
        json!([
            partition["log_end"],
            partition["backlog"],
            partition["done"]
        ]),
        json!([103, 2, [[3, 103]]])
    );
    let error = &status["errors"][0];
    assert_eq!(
        json!([error["offset"], error["key"], error["count"]]),
        json!([1, oldest["key"], 2])
    );
    assert_eq!(
        status["hot_keys"],
        json!([{"key": "key-0", "share": 50.0 / 101.0}, {"key": "key-1", "share": 50.0 / 101.0}])
    );

    run.signal(Signal::Usr1);
    await_stall(&run, "paused");
    pipeline.input.send(numbered(103..110, 2));
    run.wait_until("the new backlog", || run.metric("wasmill_backlog") == 9);

    let local = ("host", run.address());
    assert!(shows_contents(&run, &[local]));
    assert!(!shows_contents(&run, &[("host", "rebound.test")]));
    assert!(!shows_contents(
        &run,
        &[local, ("x-forwarded-for", "192.0.2.1")]
    ));

    // The next owner knows from the map alone what is done.
    run.stop();
    let run = pipeline.start();
    run.wait_until("the rest", || run.done() == 7);
    let (partition, _) = await_stall(&run, "blocked-key");
    assert_eq!(
        json!([partition["backlog"], partition["done"]]),
        json!([2, [[3, 110]]])
    );
}

#[test]
fn a_host_with_a_token_shows_its_tenants_contents_only_for_that() {
    let mut fleet = Fleet::new();
    let tenant = fleet.add_tenant();
    let mut pipeline = fleet.pipeline(&tenant, "orders", 1);
    pipeline
        .input
        .send(numbered(0..20, 2).chain([obeying(20, "alice", "trap")]));
    pipeline.set("retry.attempts", 1);
    let host = Run::start(fleet.command().env("WASMILL_TOKEN", TOKEN));
    host.wait_until("readiness", || host.get("/readyz").0 == 200);
    pipeline.deploy();
    host.wait_until("the end of the input", || pipeline.caught_up());

    let local = ("host", host.address());
    assert!(!shows_contents(&host, &[local]));
    assert!(shows_contents(
        &host,
        &[local, ("authorization", &format!("Bearer {TOKEN}"))]
    ));
    let wrong = http_get(
        host.address(),
        "/status",
        &[local, ("authorization", "Bearer other")],
    );
    assert_eq!(wrong.unwrap().0, 401);
    assert!(!host.stop().stderr.contains(TOKEN));
}

#[test]
fn a_tenant_at_its_quota_of_calls_is_told_so() {
    let mut fleet = Fleet::new();
    let tenant = fleet.add_tenant();
    fleet.grant(&tenant, "quotas.calls", 1);
    let pipeline = fleet.pipeline(&tenant, "orders", 1);
    pipeline
        .input
        .send(["a", "b"].map(|key| obeying(0, key, "sleep=20000")));
    let host = fleet.serve();
    pipeline.deploy();
    let stall = || pipeline.on(&host)["status"]["partitions"][0]["stalls"][0]["reason"].clone();
    host.wait_until("the stall", || stall() == "quota");
}

#[test]
fn a_record_that_waits_for_its_next_attempt_is_named_while_other_keys_go_on() {
    let mut pipeline = Pipeline::new(1);
    pipeline.set("retry.attempts", "unlimited");
    let records = [obeying(0, "late", "retry")].into_iter();
    pipeline.input.send(records.chain(numbered(1..10, 3)));
    let run = pipeline.start();
    run.wait_until("the other keys", || run.done() == 9);
    let (partition, stall) = await_stall(&run, "retrying");
    assert!(stall["detail"].to_string().contains("1 record(s)"));
    assert_eq!(partition["oldest"]["key"], "late");
}

#[test]
fn a_broker_that_is_slow_to_acknowledge_is_named_until_it_answers() {
    let mut pipeline = Pipeline::new(1);
    let proxy = Proxy::to(&pipeline.kafka);
    pipeline.set("kafka.bootstrap.servers", proxy.bootstrap());
    pipeline
        .set("kafka.request.timeout.ms", "3000")
        .set("kafka.socket.timeout.ms", "4000");
    proxy.fail(Api::Produce, Fault::Swallow);
    pipeline.input.send(numbered(0..10, 3));
    let run = pipeline.start();
    let (partition, stall) = await_stall(&run, "output-slow");
    assert!(stall["detail"].to_string().contains(&pipeline.output.name));
    assert_eq!(partition["oldest"]["phase"], "writing");
    proxy.heal();
    run.wait_until("the stall to go", || run.status()["stalls"] == json!([]));
    run.wait_until("the end of the input", || pipeline.caught_up());
}

#[test]
fn one_of_two_output_topics_away_for_30_s_is_named_and_nothing_is_missing_after() {
    let mut pipeline = Pipeline::new(1);
    let second = pipeline.add_topic("second", 1, &[]);
    let outputs = [pipeline.output.name.clone(), second.name.clone()];
    let run = pipeline.set("output.topics", outputs).start();
    let routed = |n| obeying(n, "routed", &format!("route={}", second.name));
    pipeline.input.send(numbered(0..10, 5));
    run.wait_until("the end of the input", || pipeline.caught_up());

    second.delete();
    run.wait_until("the topic to go", || !second.exists());
    pipeline
        .input
        .send((10..30).map(routed).chain(numbered(30..40, 5)));
    await_stall(&run, "output-away");
    // That is also how long the client waits for a topic before it fails the messages.
    let outage_ends = Instant::now() + Duration::from_secs(30);
    run.wait_until("the outage to end", || {
        let (partition, stall) = await_stall(&run, "output-away");
        assert!(
            stall["detail"].as_str().unwrap().contains(&second.name),
            "{stall}"
        );
        assert_eq!(
            json!([partition["oldest"]["offset"], partition["oldest"]["phase"]]),
            json!([10, "writing"])
        );
        assert_eq!(run.get("/healthz").0, 200);
        Instant::now() >= outage_ends
    });
    assert_eq!(run.done(), 20);

    pipeline.kafka.create_topic(&second.name, 1, &[]);
    run.wait_until("the end of the input", || pipeline.caught_up());
    run.wait_until("the stall to go", || run.status()["stalls"] == json!([]));
    assert_eq!(run.partitions()[0]["oldest"], Value::Null);
    assert_eq!(run.stop().count("dead letters"), 0);
    let texts = |numbers: std::ops::Range<u64>| numbers.map(|n| n.to_string());
    assert_eq!(second.texts(), texts(10..30).collect::<Vec<_>>());
    let mut first = pipeline.output.texts();
    first.sort_by_key(|text| text.parse::<u64>().unwrap());
    assert_eq!(first, texts(0..10).chain(texts(30..40)).collect::<Vec<_>>());
}

#[test]
fn a_flood_of_one_error_is_logged_five_times_and_then_counted() {
    let pipeline = Pipeline::new(1);
    pipeline
        .input
        .send((0..500).map(|n| obeying(n, "k", "reject")));
    let exit = pipeline.run_to_end();
    assert_eq!(exit.logs("dead letter: puppet was told to reject").len(), 5);
    let counts = exit.logs("failures were left out of the log");
    assert_eq!(counts[0]["error"], "dead letter: puppet was told to reject");
    let count = |line: &Value| line["count"].as_u64().unwrap();
    assert_eq!(counts.iter().map(count).sum::<u64>(), 495);
}
