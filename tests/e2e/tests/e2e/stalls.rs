//! The broker stops answering, and nothing says why.

use std::time::{Duration, Instant};

use wasmill_e2e::{Api, Fault, Pipeline, Protocol, Proxy, numbered, obeying, on_each_protocol};

use crate::stops::FOREVER;

on_each_protocol!(
    the_watchdog_reports_a_silent_stall_and_rebuilds_the_consumer,
    a_stop_ends_by_its_deadline_with_the_broker_cut_off,
);

fn behind_a_proxy(protocol: Protocol) -> (Pipeline, Proxy) {
    let mut pipeline = Pipeline::new(2);
    let proxy = Proxy::to(&pipeline.kafka);
    pipeline
        .use_protocol(protocol, 45)
        .set("kafka.bootstrap.servers", proxy.bootstrap());
    pipeline.input.send(numbered(0..50, 20));
    (pipeline, proxy)
}

fn the_watchdog_reports_a_silent_stall_and_rebuilds_the_consumer(protocol: Protocol) {
    let (mut pipeline, proxy) = behind_a_proxy(protocol);
    // Or the client would give up on the fetch, and mend the stall by itself.
    pipeline.set("kafka.socket.timeout.ms", "300000");
    let run = pipeline.set("processing.stall-timeout", "3s").start();
    run.wait_until("the end of the input", || pipeline.caught_up());
    assert_eq!(run.get("/healthz").0, 200);

    proxy.fail(Api::Fetch, Fault::Swallow);
    run.wait_until("a fetch to vanish", || proxy.hits() > 0);
    pipeline.input.send(numbered(50..100, 20));
    run.wait_for_log("partition stalled");
    let rebuilds = || run.metric(r#"wasmill_client_rebuilds_total{client="consumer"}"#);
    run.wait_until("a new client", || rebuilds() > 0);
    assert_eq!(run.get("/healthz").0, 503);

    proxy.heal();
    run.wait_until("the end of the input", || pipeline.caught_up());
    assert_eq!(run.get("/healthz").0, 200);
    assert_eq!(run.stop().count("guest errors"), 0);
    pipeline.history().assert_promises_kept();
}

fn a_stop_ends_by_its_deadline_with_the_broker_cut_off(protocol: Protocol) {
    let (mut pipeline, proxy) = behind_a_proxy(protocol);
    pipeline.input.send([obeying(50, "k", FOREVER)]);
    pipeline
        .set("processing.commit-interval", "1h")
        .set("processing.drain", "100ms")
        .set("limits.timeout", "1h");
    let run = pipeline.start();
    run.wait_until("the records", || {
        run.done() == 50 && run.calls_in_flight() == 1
    });
    proxy.fail(Api::Produce, Fault::Swallow);
    pipeline.input.send(numbered(51..60, 20));
    run.wait_until("an output to vanish", || proxy.hits() > 0);

    proxy.fail_all(Fault::Swallow);
    let began = Instant::now();
    let exit = run.stop();
    // The promise for default settings, and well short of the session that a close can take.
    assert!(began.elapsed() < Duration::from_secs(25));
    assert!(exit.stderr.contains("the last commit did not arrive"));
    assert_eq!(exit.count("dead letters"), 0);
    assert_eq!(pipeline.commits(), []);
}

#[test]
fn records_that_wait_for_a_known_cause_are_no_stall() {
    let mut pipeline = Pipeline::new(2);
    pipeline
        .set("processing.stall-timeout", "1s")
        .set("processing.buffer", "1MiB")
        .set("limits.timeout", "1h");
    // Each partition's buffer fills behind its first record, with more left in the log.
    for (partition, first) in [(0, 0), (1, 10_000)] {
        let order = |n| if n == first { "sleep=5000" } else { "" };
        let records = (first..first + 10_000).map(|n| obeying(n, "k", order(n)));
        pipeline.input.send_to(partition, records);
    }
    let run = pipeline.start();
    crate::seeing::await_stall(&run, "full-buffer");
    run.wait_until("the end of the input", || {
        assert_eq!(run.get("/healthz").0, 200);
        pipeline.caught_up()
    });
    assert_eq!(run.metric("wasmill_client_rebuilds_total"), 0);
    pipeline.history().assert_promises_kept();
}

#[test]
fn a_member_that_stays_outside_its_group_after_a_loss_takes_a_new_client() {
    let mut pipeline = Pipeline::new(1);
    let proxy = Proxy::to(&pipeline.kafka);
    pipeline
        .use_protocol(Protocol::Cooperative, 2)
        .set("kafka.bootstrap.servers", proxy.bootstrap())
        .set("processing.stall-timeout", "2s");
    let run = pipeline.start();
    run.wait_until("the partition", || !run.partitions().is_empty());
    for api in [Api::JoinGroup, Api::Heartbeat] {
        proxy.fail(api, Fault::Disconnect);
    }
    run.wait_for_log("partitions lost");
    run.wait_for_log("the group has granted nothing since the partitions were lost");
    run.wait_for_log("joining the group again with a new client");
    proxy.heal();
    pipeline.input.send(numbered(0..10, 2));
    run.wait_until("the end of the input", || pipeline.caught_up());
    pipeline.history().assert_promises_kept();
}
