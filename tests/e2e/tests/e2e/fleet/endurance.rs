//! Fleets under load, through many changes.

use std::fs;

use serde_json::Value;
use wasmill_e2e::{Deployed, Disruption, Event, Fleet, Record, Run, now_ms, wait_until};

use super::{forged, one_host, states, use_variant, version_records};

const PARTITIONS: usize = 6;

/// Waits until each host runs the version on its share of the partitions.
fn await_settled(pipeline: &Deployed, hosts: &[Run], version: u64) {
    let has_its_share = |host| {
        let status = pipeline.on(host);
        let owned = status["status"]["partitions"].as_array().map(Vec::len);
        status["version"] == version && owned == Some(PARTITIONS / hosts.len())
    };
    wait_until("the hosts to settle", || hosts.iter().all(has_its_share));
}

fn await_flow(pipeline: &Deployed, hosts: &[Run], version: u64) {
    await_settled(pipeline, hosts, version);
    let written = pipeline.output.written();
    wait_until("more output", || pipeline.output.written() > written + 100);
}

#[test]
fn three_hosts_keep_two_tenants_promises_through_deploys_rollbacks_and_a_kill() {
    let mut fleet = Fleet::new();
    let tenants = [fleet.add_tenant(), fleet.add_tenant()];
    let mut hosts: Vec<_> = (0..3).map(|_| fleet.serve()).collect();
    let pipelines = tenants.each_ref().map(|tenant| {
        let mut pipeline = fleet.pipeline(tenant, "p", PARTITIONS as i32);
        pipeline.expire_members_quickly();
        if *tenant == tenants[1] {
            pipeline.use_transactions();
        }
        assert_eq!(pipeline.deploy()["hosts"].as_array().unwrap().len(), 3);
        await_settled(&pipeline, &hosts, 1);
        pipeline
    });
    let [mut acme, mut beta] = pipelines;
    use_variant(&mut beta, "puppet", 0);
    let mut second = [&acme, &beta].map(|pipeline| pipeline.client("deploy"));
    let mut broken = {
        acme.set("config.fail-until", (now_ms() + 3_600_000).to_string());
        let command = acme.client("deploy");
        acme.unset("config.fail-until");
        command
    };
    let both = |first_number, steps: &mut dyn FnMut()| {
        let with_beta = || beta.with_traffic_from(first_number, 300, || beta.observing(steps));
        acme.with_traffic_from(first_number, 300, || acme.observing(with_beta));
    };

    both(0, &mut || {
        for (pipeline, deploy) in [&acme, &beta].into_iter().zip(&mut second) {
            await_flow(pipeline, &hosts, 1);
            Run::start(deploy).wait().assert_success();
            await_flow(pipeline, &hosts, 2);
        }
        // It may be found bad before or after `deploy` has heard that it runs.
        Run::start(&mut broken).wait();
        wait_until("the rollback", || states(&acme.ask("history"))[2] == "bad");
        await_flow(&acme, &hosts, 2);
        assert_eq!(beta.ask("rollback")["version"], 3);
        await_flow(&beta, &hosts, 3);
    });
    let reason = acme.ask("history")[2]["reason"].to_string();
    assert!(
        reason.contains("hold") && reason.contains("told to fail"),
        "{reason}"
    );
    for pipeline in [&acme, &beta] {
        wait_until("the end of the input", || pipeline.caught_up());
        // So far nothing excuses a repeat.
        pipeline.history().assert_promises_kept();
    }

    both(1_000_000, &mut || {
        await_flow(&acme, &hosts, 2);
        hosts.remove(0).kill();
        assert_eq!(acme.deploy()["hosts"].as_array().unwrap().len(), 2);
        await_flow(&acme, &hosts, 4);
        hosts.push(fleet.serve());
        await_flow(&acme, &hosts, 4);
        await_flow(&beta, &hosts, 3);
    });
    for pipeline in [&acme, &beta] {
        wait_until("the end of the input", || pipeline.caught_up());
        assert_eq!(pipeline.dead_letters.written(), 0);
        let mut history = pipeline.history();
        history.push(Event::Disrupted(Disruption::Replay));
        history.assert_promises_kept();
    }
    hosts.into_iter().for_each(|host| drop(host.stop()));
}

#[test]
#[cfg(target_os = "linux")]
fn a_host_levels_off_over_200_redeploys() {
    let (fleet, mut pipeline, host) = one_host(1);
    pipeline
        .set("retry.attempts", 1)
        .set("retry.hold-after", "never");
    for variant in 0..3 {
        use_variant(&mut pipeline, "probe", variant);
        pipeline.deploy();
    }
    // With three in turn, each has been dropped by the time that it comes again.
    let releases: Vec<Value> = version_records(&fleet, &pipeline.tenant);
    let control = fleet
        .control(&pipeline.tenant)
        .writer(&[("linger.ms", "0")]);
    let input = pipeline.input.writer(&[("linger.ms", "0")]);
    let redeploy = |number: u64| {
        let like = releases[(number as usize - 1) % 3].clone();
        control.send_to(Some(0), [forged(like, number)]);
        host.wait_until("the swap", || pipeline.on(&host)["version"] == number);
        let series = format!("seen_by_{number}");
        input.send([
            Record::new("k", "panic"),
            Record::new("k", format!("count {series}")),
        ]);
        host.wait_until("the calls", || host.get("/metrics").1.contains(&series));
    };
    let measure = || {
        let file = |name| format!("/proc/{}/{name}", host.id());
        let entries = |name| fs::read_dir(file(name)).unwrap().count() as u64;
        [
            fs::read_to_string(file("maps")).unwrap().lines().count() as u64,
            entries("fd"),
            entries("task"),
            host.peak_rss_bytes().unwrap() >> 20,
            host.get("/metrics").1.lines().count() as u64,
        ]
    };
    (4..54).for_each(redeploy);
    let early = measure();
    (54..204).for_each(redeploy);
    let late = measure();

    // Anything that each of the last 150 had left behind would be well past these.
    let slack = [
        ("mappings", 100),
        ("files", 40),
        ("threads", 20),
        ("MiB", 24),
        ("series", 0),
    ];
    for ((what, slack), (early, late)) in slack.into_iter().zip(early.into_iter().zip(late)) {
        println!("{what}: {early} after 50 redeploys, {late} after 200");
        assert!(late <= early + slack, "{what} grew from {early} to {late}");
    }
    wait_until("old versions to go", || {
        states(&pipeline.ask("history")).len() == 10
    });
}
