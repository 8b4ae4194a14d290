//! Pipelines that fail, commits that expire, and brokers that go away.

use wasmill_e2e::{
    Api, Deployed, Fault, Fleet, Proxy, Run, StoredCommit, now_ms, numbered, obeying,
};

use super::{assert_flows, one_host, states, stored};

fn await_failure(pipeline: &Deployed, host: &Run, cause: &str) {
    host.wait_until(&format!("a failure that says {cause:?}"), || {
        pipeline.on(host)["failure"].to_string().contains(cause)
    });
}

fn await_commit_mark(fleet: &Fleet, pipeline: &Deployed, host: &Run) {
    host.wait_until("the host to note the commit", || {
        let records = stored(fleet, &pipeline.tenant, 0);
        records.iter().any(|(key, _)| key.starts_with("committed/"))
    });
}

#[test]
fn a_failed_pipeline_restarts_alone() {
    let (fleet, mut failing, host) = one_host(1);
    let neighbour = fleet.pipeline(&failing.tenant, "neighbour", 1);
    neighbour.deploy();
    failing.set("retry.on-failure", "stop");
    failing.deploy();
    failing.input.send([obeying(0, "k", "reject")]);
    host.wait_until("two restarts", || {
        host.metric("wasmill_restarts_total") >= 2
    });
    await_failure(&failing, &host, "told to reject");
    assert_flows(&neighbour, &host);
    assert_eq!(neighbour.on(&host)["restarts"], 0);
    assert_eq!(host.get("/healthz").0, 200);

    failing.set("config.obey", "false");
    failing.deploy();
    assert_flows(&failing, &host);
    assert_eq!(host.metric("wasmill_failed"), 0);
}

#[test]
fn a_first_version_that_cannot_start_yet_starts_once_it_can() {
    let (_fleet, mut pipeline, host) = one_host(1);
    let later = format!("{}.later", pipeline.name);
    let topics = [pipeline.input.name.clone(), later.clone()];
    pipeline.set("input.topics", topics);
    pipeline
        .attempt("deploy")
        .assert_error(&[&later, "does not exist"]);
    assert_eq!(pipeline.ask("list")[0]["state"], "failed");
    assert_eq!(host.get("/readyz").0, 200);
    pipeline.add_input("later", 1);
    assert_flows(&pipeline, &host);
}

#[test]
fn a_pipeline_whose_commits_are_gone_at_its_start_stops_and_says_so() {
    let (fleet, pipeline, host) = one_host(1);
    pipeline.deploy();
    assert_flows(&pipeline, &host);
    await_commit_mark(&fleet, &pipeline, &host);
    host.stop();
    fleet.kafka.delete_group(&pipeline.name);

    let host = fleet.serve();
    await_failure(&pipeline, &host, "have expired");
    host.wait_until("the tenant to be told", || {
        pipeline.ask("list")[0]["reason"]
            .to_string()
            .contains("have expired")
    });
    assert_eq!(pipeline.output.written(), 10);

    let offset = 10;
    pipeline.commit(
        0,
        &StoredCommit {
            offset,
            ..Default::default()
        },
    );
    assert_flows(&pipeline, &host);
    pipeline.history().assert_promises_kept();
}

#[test]
fn a_pipeline_whose_commits_go_while_it_is_cut_off_stops_until_it_is_deployed_anew() {
    let mut fleet = Fleet::new();
    let (tenant, proxy) = (fleet.add_tenant(), Proxy::to(&fleet.kafka));
    fleet.grant(&tenant, "kafka.bootstrap.servers", proxy.bootstrap());
    let (mut pipeline, host) = (fleet.pipeline(&tenant, "p", 1), fleet.serve());
    pipeline.expire_members_quickly();
    pipeline.deploy();
    assert_flows(&pipeline, &host);
    await_commit_mark(&fleet, &pipeline, &host);

    proxy.fail_all(Fault::Disconnect);
    fleet.kafka.delete_group(&pipeline.name);
    proxy.heal();
    await_failure(&pipeline, &host, "have expired");
    assert_eq!(pipeline.output.written(), 10);

    pipeline.ask("delete");
    assert_eq!(pipeline.deploy()["backlog"], 10);
    host.wait_until("the replay", || pipeline.output.written() == 20);
}

#[test]
fn with_the_broker_cut_off_a_removed_tenant_and_then_the_host_still_end() {
    let mut fleet = Fleet::new();
    let (tenants, proxy) = (
        [fleet.add_tenant(), fleet.add_tenant()],
        Proxy::to(&fleet.kafka),
    );
    fleet.set("kafka.bootstrap.servers", proxy.bootstrap());
    let host = fleet.serve();
    let [removed, kept] = tenants.each_ref().map(|tenant| {
        let mut pipeline = fleet.pipeline(tenant, "p", 1);
        pipeline
            .set("processing.drain", "1s")
            .set("config.sleep", 50);
        pipeline.deploy();
        pipeline.input.send(numbered(0..2000, 1));
        pipeline
    });
    host.wait_until("both to flow", || {
        removed.output.written().min(kept.output.written()) > 0
    });

    proxy.fail_all(Fault::Swallow);
    assert!(
        fleet
            .unset(&format!("tenants.{}", removed.tenant))
            .reload(&host)
    );
    let unacknowledged = || kept.on(&host)["status"]["outputs_in_flight"].as_u64();
    let at_first = unacknowledged();
    host.wait_until("the other to go on calling", || unacknowledged() > at_first);
    assert_eq!(removed.on(&host)["state"], "stopping");
    host.wait_until("the pipeline to end", || removed.on(&host).is_null());
    assert_eq!(kept.on(&host)["state"], "running");

    // A supervisor gives up on a pipeline that misses its deadline, and says so.
    let exit = host.stop();
    assert_eq!(exit.logs("version stopped").len(), 2);
    assert!(!exit.stderr.contains("left behind"));
}

#[test]
fn a_broker_that_fails_as_a_version_starts_costs_it_neither_its_name_nor_its_trial() {
    let mut fleet = Fleet::new();
    let (tenant, proxy) = (fleet.add_tenant(), Proxy::to(&fleet.kafka));
    fleet.grant(&tenant, "kafka.bootstrap.servers", proxy.bootstrap());
    let (mut pipeline, host) = (fleet.pipeline(&tenant, "p", 1), fleet.serve());
    pipeline.deploy();

    // Only the start itself creates a topic, so the old version has been stopped by then.
    proxy.fail(Api::CreateTopics, Fault::Disconnect);
    let letters = fleet.kafka.topic(&format!("{}.letters", pipeline.name));
    pipeline
        .set("output.dead-letters", &*letters.name)
        .set("config.fail-until", (now_ms() + 3_600_000).to_string());
    let failure = pipeline.attempt("deploy");
    failure.assert_error(&["cannot create the topic"]);
    proxy.heal();
    assert!(host.logs("version marked bad").is_empty());
    host.wait_until("the new version", || pipeline.on(&host)["version"] == 2);

    pipeline.input.send(numbered(0..100, 50));
    host.wait_until("the held records", || pipeline.caught_up());
    assert_eq!(states(&pipeline.ask("history")), ["current", "bad"]);
    assert_eq!(pipeline.output.written(), 100);
    letters.delete();
}
