//! The group moves on while a revoke is still draining.
//!
//! A classic client whose pattern starts to match a new topic joins the group again at once, even
//! with a revoke unanswered. A KIP-848 client waits for the answer.

use std::sync::atomic::{AtomicU64, Ordering};

use wasmill_e2e::{Pipeline, Protocol, Run, Signal, obeying, on_each_protocol};

use crate::rebalances::await_settled;
use crate::stops::{FOREVER, assert_nothing_was_charged};

on_each_protocol!(topics_that_appear_during_drains_leave_every_partition_working);

fn topics_that_appear_during_drains_leave_every_partition_working(protocol: Protocol) {
    // So many that each new member takes some from the first.
    let mut pipeline = Pipeline::new(24);
    let pattern = format!(r"^{}\.in", pipeline.name);
    pipeline
        .use_protocol(protocol, 45)
        .install_guest("puppet")
        .set("input.topics", [pattern])
        .set("kafka.topic.metadata.refresh.interval.ms", "500")
        .set("processing.commit-interval", "100ms")
        .set("processing.drain", "6s")
        .set("limits.timeout", "1h");
    let mut members = vec![pipeline.start()];
    pipeline.set("config.obey", "false");

    for round in 0..3 {
        await_settled(&pipeline, &members);
        let first = &members[0];
        block_every_partition(&pipeline, first);
        let count = |message| first.logs(message).len();
        let newcomer = pipeline.start();
        // The revoke may be older than the newcomer: each member finds the last round's topic by itself.
        first.wait_until("a revoke that drains", || is_draining(first));
        let aborts = count("rebalance aborted");

        pipeline.add_input(&format!("in-{round}"), 1);
        if protocol != Protocol::Kip848 {
            first.wait_until("the abort", || count("rebalance aborted") > aborts);
        }
        members.push(newcomer);
        await_settled(&pipeline, &members);
        await_progress_everywhere(&pipeline, &members[0]);
    }

    let first = &members[0];
    if protocol == Protocol::Kip848 {
        assert_eq!(first.metric("wasmill_rebalance_aborts_total"), 0);
    } else {
        assert!(first.stops("abort") > 0);
    }
    pipeline.install_guest("forward");
    first.signal(Signal::Hup);
    first.wait_until("the end of the input", || pipeline.caught_up());

    let rebalances = || first.metric("wasmill_rebalances_total");
    let settled = rebalances();
    (0..3).for_each(|_| await_progress_everywhere(&pipeline, first));
    assert_eq!(rebalances(), settled, "the group keeps rebalancing");
    assert_eq!(first.calls_in_flight(), 0);
    members.iter().for_each(assert_nothing_was_charged);
    pipeline.history().assert_promises_kept();
}

#[test]
fn an_aborted_rebalance_aborts_the_transaction_and_each_record_appears_once() {
    let mut pipeline = Pipeline::new(4);
    let pattern = format!(r"^{}\.in", pipeline.name);
    pipeline
        .use_transactions()
        .use_protocol(Protocol::Cooperative, 45)
        .set("input.topics", [pattern])
        .set("kafka.topic.metadata.refresh.interval.ms", "500")
        .set("kafka.transaction.timeout.ms", "600000")
        .set("processing.commit-interval", "5m")
        .set("processing.drain", "6s")
        .set("limits.timeout", "1h");
    let first = pipeline.start();
    await_settled(&pipeline, [&first]);
    block_every_partition(&pipeline, &first);
    send_everywhere(&pipeline, "free", "");
    first.wait_until("uncommitted outputs", || pipeline.output.written() == 4);

    pipeline
        .set("config.obey", "false")
        .unset("processing.commit-interval");
    let newcomer = pipeline.start();
    first.wait_for_log("partitions revoked");
    pipeline.add_input("in-new", 1);
    first.wait_for_log("transaction aborted");
    assert_eq!(first.metric("wasmill_guest_errors_total"), 0);
    first.stop();
    newcomer.wait_until("the end of the input", || pipeline.caught_up());
    pipeline.history().assert_promises_kept();
}

/// Leaves the member with exactly one call, which never ends, on each of its partitions.
fn block_every_partition(pipeline: &Pipeline, member: &Run) {
    send_everywhere(pipeline, "blocked", FOREVER);
    member.wait_until("one call on each partition", || {
        member.calls_in_flight() == member.partitions().len() as u64
    });
}

fn await_progress_everywhere(pipeline: &Pipeline, member: &Run) {
    send_everywhere(pipeline, "free", "");
    let partitions = pipeline.input_partitions();
    let last: Vec<_> = partitions
        .iter()
        .map(|(topic, p)| topic.offsets(*p).end - 1)
        .collect();
    member.wait_until("progress on every partition", || {
        let commits = pipeline.commits();
        commits.len() == last.len() && commits.iter().zip(&last).all(|(c, last)| c.covers(*last))
    });
    pipeline.observe();
    // A call that an abort left running would show beside its replacement.
    assert!(member.calls_in_flight() <= member.partitions().len() as u64);
}

fn send_everywhere(pipeline: &Pipeline, key: &str, order: &str) {
    static NUMBERS: AtomicU64 = AtomicU64::new(0);
    for topic in pipeline.inputs() {
        let writer = topic.writer(&[("linger.ms", "0")]);
        for partition in 0..topic.partitions() {
            let number = NUMBERS.fetch_add(1, Ordering::Relaxed);
            writer.send_to(Some(partition), [obeying(number, key, order)]);
        }
    }
}

fn is_draining(member: &Run) -> bool {
    let log = member.stderr();
    log.rfind("partitions revoked") > log.rfind("partitions released")
}
