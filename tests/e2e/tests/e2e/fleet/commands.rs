//! What each of a tenant's commands does.

use std::fs;

use serde_json::{Value, json};
use wasmill_e2e::{Api, Fault, Fleet, Proxy, Record, Run, miscounts, numbered, wait_until};

use super::{assert_flows, forged, one_host, probe, states, stored, use_variant, version_records};

#[test]
fn a_pipeline_is_deployed_swapped_rolled_back_paused_and_deleted() {
    let (fleet, mut pipeline, host) = one_host(2);
    pipeline.input.send(numbered(0..1200, 10));
    let printed = pipeline.attempt("deploy").assert_success().stdout.clone();
    assert!(printed.contains("about 1,200 records"), "{printed}");
    assert!(printed.contains("version 1 of p is running on 1 host"));
    assert_flows(&pipeline, &host);

    use_variant(&mut pipeline, "puppet", 0);
    let second = pipeline.deploy();
    assert_eq!(
        (&second["version"], &second["backlog"]),
        (&json!(2), &Value::Null)
    );
    assert_eq!(pipeline.ask("rollback")["version"], 3);
    let history = pipeline.ask("history");
    assert_eq!(states(&history), ["replaced", "replaced", "current"]);
    assert_eq!(history[2]["component"], history[0]["component"]);
    assert_ne!(history[2]["component"], history[1]["component"]);
    let table = pipeline.attempt("history").assert_success().stdout.clone();
    assert!(table.contains("rollback to 1"), "{table}");
    assert_flows(&pipeline, &host);
    assert_eq!(
        host.metric(r#"wasmill_rebalances_total{event="revoke"}"#),
        0
    );
    assert_eq!(host.logs("version started").len(), 1);
    assert_eq!(host.metric("wasmill_version"), 3);

    // A pause outlasts both a deploy and the host.
    assert_eq!(pipeline.ask("pause")["state"], "paused");
    pipeline.input.send(numbered(1220..1230, 5));
    assert_eq!(pipeline.deploy()["state"], "paused");
    host.stop();
    let host = fleet.serve();
    host.wait_until("the records to be fetched", || {
        pipeline.on(&host)["status"]["buffered_bytes"].as_u64() > Some(0)
    });
    let listed = pipeline.ask("list");
    assert_eq!(listed[0]["state"], "paused");
    assert_eq!(listed[0]["hosts"].as_object().unwrap().len(), 1);
    assert_eq!(pipeline.output.written(), 1220);
    assert_eq!(pipeline.ask("resume")["state"], "running");
    assert_flows(&pipeline, &host);

    assert_eq!(pipeline.ask("delete")["state"], "deleted");
    assert!(pipeline.on(&host).is_null() && pipeline.caught_up());
    assert_eq!(pipeline.ask("list"), json!([]));
    pipeline
        .attempt("pause")
        .assert_error(&["has been deleted"]);
    assert_eq!(pipeline.deploy()["backlog"], Value::Null);
    assert_flows(&pipeline, &host);
    host.stop();
    pipeline.history().assert_promises_kept();
}

#[test]
fn a_change_that_no_swap_can_carry_restarts_the_pipeline_unless_it_could_not_start() {
    let (_fleet, mut pipeline, host) = one_host(1);
    pipeline.deploy();
    assert_flows(&pipeline, &host);
    pipeline.set("kafka.linger.ms", 1);
    pipeline.deploy();
    assert_eq!(host.logs("version started").len(), 2);

    let missing = format!("{}.missing", pipeline.name);
    pipeline.set("output.topics", [missing.as_str()]);
    let failure = pipeline.attempt("deploy");
    failure.assert_error(&["version 3", "version 2 runs instead", &missing]);
    assert_flows(&pipeline, &host);
    assert_eq!(host.logs("version stopped").len(), 1);
    pipeline.history().assert_promises_kept();
}

#[test]
fn a_version_that_comes_with_a_restart_is_on_trial_too() {
    let (_fleet, mut pipeline, host) = one_host(1);
    pipeline.deploy();
    let never = (wasmill_e2e::now_ms() + 3_600_000).to_string();
    pipeline
        .set("kafka.linger.ms", 1)
        .set("config.fail-until", never);
    pipeline.deploy();
    pipeline.input.send(numbered(0..100, 50));
    host.wait_until("the restart on the old version", || {
        host.logs("version started").len() == 3
    });
    host.wait_until("the held records", || pipeline.caught_up());
    assert_eq!(states(&pipeline.ask("history")), ["current", "bad"]);
    let table = pipeline.attempt("history").assert_success().stdout.clone();
    assert!(table.contains("went into a hold"), "{table}");
    assert_eq!(pipeline.output.written(), 100);
    pipeline.history().assert_promises_kept();
}

#[test]
fn a_version_with_other_outputs_is_on_trial_and_the_old_one_never_writes_there() {
    let (_fleet, mut pipeline, host) = one_host(1);
    pipeline.deploy();
    let other = pipeline.add_topic("other", 1, &[]);
    let never = (wasmill_e2e::now_ms() + 3_600_000).to_string();
    pipeline
        .set("output.topics", [&*other.name])
        .set("config.fail-until", never);
    pipeline.deploy();
    pipeline.input.send(numbered(0..100, 50));
    host.wait_until("the held records", || pipeline.caught_up());
    assert_eq!(states(&pipeline.ask("history")), ["current", "bad"]);
    assert_eq!((pipeline.output.written(), other.written()), (100, 0));
}

#[test]
fn a_version_that_takes_up_state_or_gives_it_up_is_on_trial_too() {
    for had_state in [false, true] {
        let mut fleet = Fleet::new();
        let tenant = fleet.add_tenant();
        fleet.grant(&tenant, "state", true);
        let (mut pipeline, host) = (fleet.pipeline(&tenant, "p", 1), fleet.serve());
        let changelog = pipeline.use_counter();
        let never = (wasmill_e2e::now_ms() + 3_600_000).to_string();
        for has_state in [had_state, !had_state] {
            let guest = if has_state { "counter" } else { "puppet" };
            pipeline.use_guest(guest).set("allow.state", has_state);
            pipeline.deploy();
            pipeline.set("config.fail-until", &*never);
        }
        pipeline.input.send(numbered(0..100, 50));
        host.wait_until("the held records", || pipeline.caught_up());
        assert_eq!(states(&pipeline.ask("history")), ["current", "bad"]);
        pipeline.output.await_stable();
        assert_eq!(pipeline.output.texts().len(), 100);
        assert_eq!(pipeline.dead_letters.written(), 0);
        if had_state {
            let wrong = miscounts(&pipeline.input, &pipeline.output, &changelog);
            assert_eq!(wrong, [""; 0]);
        } else {
            assert!(changelog.read().is_empty());
        }
    }
}

#[test]
fn of_deploys_at_once_each_is_told_whether_it_won() {
    let (_fleet, mut pipeline, host) = one_host(1);
    pipeline.use_guest("probe");
    pipeline.deploy();
    let rivals: Vec<_> = (0..4)
        .map(|rival| {
            pipeline.set("config.rival", rival);
            Run::start(pipeline.client("deploy").arg("--json"))
        })
        .collect();
    let mut winners = Vec::new();
    for (rival, exit) in rivals.into_iter().map(Run::wait).enumerate() {
        if exit.code == Some(0) {
            let outcome: Value = serde_json::from_str(&exit.stdout).unwrap();
            winners.push((outcome["version"].as_u64().unwrap(), rival));
        } else {
            let is_told = ["came first", "was replaced"].map(|text| exit.stderr.contains(text));
            assert!(is_told.contains(&true));
        }
    }
    winners.sort();
    assert!(winners.windows(2).all(|pair| pair[0].0 < pair[1].0));
    let (version, rival) = winners.pop().unwrap();
    assert_eq!(pipeline.on(&host)["version"], version);
    let answer = probe(&pipeline, &host, "config rival");
    assert_eq!(answer, format!("Some(\"{rival}\")"));
}

#[test]
fn a_large_component_travels_in_chunks_and_goes_once_no_kept_version_uses_it() {
    let mut fleet = Fleet::new();
    let tenant = fleet.add_tenant();
    fleet
        .set("versions.keep", 2)
        .set("versions.keep-unused", "2s");
    let (mut pipeline, host) = (fleet.pipeline(&tenant, "p", 1), fleet.serve());
    // A custom section of 2 MiB, which no codec can shrink to fit in one record.
    let mut large = fs::read(wasmill_e2e::guest("puppet")).unwrap();
    large.extend([0, 0x80, 0x80, 0x80, 1, 1, b'x']);
    let mut random = fastrand::Rng::with_seed(1);
    large.extend((2..1 << 21).map(|_| random.u8(..)));
    let file = pipeline.dir().join("large.wasm");
    fs::write(&file, large).unwrap();
    pipeline.set("component", file.to_str());
    pipeline.deploy();
    assert!(stored(&fleet, &tenant, 1).len() > 4);
    for variant in [0, 1] {
        use_variant(&mut pipeline, "puppet", variant);
        pipeline.deploy();
    }

    let history = || pipeline.ask("history");
    wait_until("the first component to go", || {
        stored(&fleet, &tenant, 1).len() == 2
    });
    for ((key, _), past) in stored(&fleet, &tenant, 1)
        .iter()
        .zip(history().as_array().unwrap())
    {
        assert!(key.contains(past["component"].as_str().unwrap()));
    }
    let gone = Run::start(pipeline.client("rollback").args(["--to", "1"])).wait();
    gone.assert_error(&["no version 1"]);
    host.stop();
    let host = fleet.serve();
    pipeline.ask("rollback");
    assert_flows(&pipeline, &host);
}

#[test]
fn a_tenant_follows_its_own_log_and_no_other_within_its_quota() {
    let mut fleet = Fleet::new();
    let (quiet, loud) = (fleet.add_tenant(), fleet.add_tenant());
    fleet.grant(&loud, "quotas.log", "2KiB");
    // What the operator wants to see has no bearing on what tenants see.
    let host = Run::start(fleet.command().env("RUST_LOG", "warn"));
    let [quiet, loud] = [&quiet, &loud].map(|tenant| {
        let mut pipeline = fleet.pipeline(tenant, "p", 1);
        pipeline.use_guest("probe");
        pipeline.deploy();
        pipeline
    });
    let follower = Run::start(quiet.client("logs").args(["--follow", "--json"]));
    follower.wait_until("the earlier lines", || {
        follower.stdout().contains("version started")
    });

    let flood = (0..2000).map(|n| Record::new("k", format!("log flood {n}")));
    loud.input.send(flood);
    quiet.input.send([Record::new("k", "log hello \u{1b}[2J")]);
    follower.wait_until("the new line", || follower.stdout().contains("hello"));
    let line = follower
        .stdout()
        .lines()
        .find(|l| l.contains("hello"))
        .map(str::to_owned);
    let line: Value = serde_json::from_str(&line.unwrap()).unwrap();
    assert_eq!(
        (&line["pipeline"], &line["fields"]["offset"]),
        (&json!("p"), &json!(0))
    );

    host.wait_until("the flood", || loud.caught_up());
    let printed = || loud.attempt("logs").assert_success().stdout.clone();
    host.wait_until("word of dropped lines", || printed().contains("log quota"));
    assert!((1..200).contains(&printed().matches("p: flood").count()));
    let printed = quiet.attempt("logs").assert_success().stdout.clone();
    assert!(printed.contains("p: hello") && !printed.contains('\u{1b}'));
    assert!(printed.contains("p: partitions granted") && printed.contains("-: tenant served"));
    assert!(!host.stderr().contains("hello"));
    assert!(!printed.contains("flood") && !printed.contains(&loud.tenant));
}

#[test]
fn metrics_of_many_pipelines_come_in_one_family_each() {
    let mut fleet = Fleet::new();
    let tenants = [fleet.add_tenant(), fleet.add_tenant()];
    let host = fleet.serve();
    let _pipelines = tenants.each_ref().map(|tenant| {
        let mut pipeline = fleet.pipeline(tenant, "p", 1);
        pipeline.use_guest("probe");
        pipeline.deploy();
        pipeline.input.send([Record::new("k", "count seen")]);
        pipeline
    });
    host.wait_until("both records", || host.done() == 2);
    let (_, text) = host.get("/metrics");
    let mut families: Vec<_> = text.lines().filter(|l| l.starts_with("# TYPE")).collect();
    families.sort_unstable();
    assert!(families.windows(2).all(|pair| pair[0] != pair[1]), "{text}");
    assert!(text.ends_with("# EOF\n"));
    for tenant in &tenants {
        let outputs =
            format!(r#"wasmill_outputs_total{{tenant="{tenant}",pipeline="{tenant}.p"}}"#);
        assert!(text.contains(&outputs), "{text}");
        let seen = format!(r#"wasmill_handler_seen_total{{pipeline="{tenant}.p"}}"#);
        assert_eq!(host.metric(&seen), 2);
    }
}

#[test]
fn the_first_of_two_deploys_wins_though_it_is_sent_again_after_the_other() {
    let (fleet, mut pipeline, _host) = one_host(1);
    let (tenant, proxy) = (pipeline.tenant.clone(), Proxy::to(&fleet.kafka));
    pipeline.deploy();
    let rival = forged(version_records(&fleet, &tenant).remove(0), 2);

    // The component is stored already, so the version is all that is written.
    proxy.fail_once(Api::Produce, Fault::SwallowReply);
    pipeline.set("config.first", true);
    let first = Run::start(
        pipeline
            .client("deploy")
            .args(["--brokers", &proxy.bootstrap()]),
    );
    first.wait_until("its version", || {
        version_records(&fleet, &tenant).len() == 2
    });
    fleet.control(&tenant).send_to(0, [rival]);
    proxy.disconnect();
    first.wait().assert_success();
    assert_eq!(proxy.seen(Api::Produce), 2);
    let is_second = |record: &Record| {
        let key = record.key.as_deref().unwrap_or_default();
        key.starts_with(b"version/p/2/") && record.value.is_some()
    };
    let written = fleet.control(&tenant).read().into_iter();
    assert_eq!(
        written.filter(|stored| is_second(&stored.record)).count(),
        2
    );
}
