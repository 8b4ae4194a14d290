//! Partitions move between members, on each group protocol.

use std::collections::VecDeque;

use wasmill_e2e::{Pipeline, Protocol, Run, Signal, numbered, obeying, on_each_protocol};

use crate::stops::{FOREVER, assert_nothing_was_charged};

on_each_protocol!(
    fifty_restarts_under_constant_commits_lose_and_repeat_nothing,
    a_partition_moves_a_hundred_times_with_slow_work_and_while_paused,
    a_handover_does_not_wait_for_the_commit_timer,
    a_revoke_lets_running_calls_finish,
    a_drain_outlasts_the_session_and_ends_at_its_deadline,
    a_lost_partition_stops_at_once,
    a_pattern_leaves_out_what_the_pipeline_writes,
);

/// Waits until each member owns something, and together they own each partition once.
#[track_caller]
pub fn await_settled<'a>(pipeline: &Pipeline, members: impl IntoIterator<Item = &'a Run>) {
    let members: Vec<_> = members.into_iter().collect();
    let all = pipeline.input_partitions().len();
    members[0].wait_until("the group to settle", || {
        let shares: Vec<_> = members.iter().map(|member| member.partitions()).collect();
        let names = shares
            .iter()
            .flatten()
            .map(|p| format!("{}{}", p["topic"], p["partition"]));
        let mut names: Vec<_> = names.collect();
        let owned = names.len();
        names.sort();
        names.dedup();
        owned == all && names.len() == all && shares.iter().all(|share| !share.is_empty())
    });
}

/// Puts a record that makes the puppet wait for good on each partition, and starts a member on them.
fn start_blocked(pipeline: &mut Pipeline) -> Run {
    let partitions = pipeline.input.partitions();
    for partition in 0..partitions {
        let number = 2 * partition as u64;
        let key = format!("blocked-{partition}");
        let records = [
            obeying(number, &key, FOREVER),
            obeying(number + 1, &key, ""),
        ];
        pipeline.input.send_to(partition, records);
    }
    let member = pipeline.set("limits.timeout", "1h").start();
    member.wait_until("the calls", || {
        member.calls_in_flight() == partitions as u64
    });
    member
}

fn fifty_restarts_under_constant_commits_lose_and_repeat_nothing(protocol: Protocol) {
    let mut pipeline = Pipeline::new(3);
    pipeline
        .use_protocol(protocol, 45)
        .set("processing.commit-interval", "10ms")
        .set("config.sleep", "5");
    let mut members: VecDeque<_> = (0..3).map(|_| pipeline.start()).collect();
    let roll = || {
        await_settled(&pipeline, &members);
        for _ in 0..50 {
            let oldest = members.pop_front().unwrap();
            members.push_back(pipeline.start());
            assert!(oldest.stop().logs("partitions lost").is_empty());
            members[2].wait_until("a grant", || members[2].status()["ready"] == true);
        }
        await_settled(&pipeline, &members);
    };
    pipeline.observing(|| pipeline.with_traffic(100, roll));

    members[0].wait_until("the end of the input", || pipeline.caught_up());
    members.iter().for_each(assert_nothing_was_charged);
    pipeline.history().assert_promises_kept();
}

fn a_partition_moves_a_hundred_times_with_slow_work_and_while_paused(protocol: Protocol) {
    let mut pipeline = Pipeline::new(2);
    pipeline
        .use_protocol(protocol, 45)
        .set("processing.commit-interval", "50ms")
        .set("config.sleep", "20");
    let home = pipeline.start();
    let lend = || {
        await_settled(&pipeline, [&home]);
        for round in 0..50 {
            match round % 10 {
                3 => home.signal(Signal::Usr1),
                6 => home.signal(Signal::Usr2),
                _ => {}
            }
            let visitor = pipeline.start();
            await_settled(&pipeline, [&home, &visitor]);
            visitor.wait_until("work on the moved partition", || visitor.done() > 0);
            assert!(!visitor.stop().stderr.contains("will run again"));
            await_settled(&pipeline, [&home]);
        }
    };
    pipeline.observing(|| pipeline.with_traffic(100, lend));

    home.wait_until("the end of the input", || pipeline.caught_up());
    let status = home.status();
    for gauge in ["calls_in_flight", "outputs_in_flight", "buffered_bytes"] {
        assert_eq!(status[gauge], 0, "{gauge}");
    }
    assert!(home.metric(r#"wasmill_rebalances_total{event="revoke"}"#) >= 50);
    assert_nothing_was_charged(&home);
    pipeline.history().assert_promises_kept();
}

fn a_handover_does_not_wait_for_the_commit_timer(protocol: Protocol) {
    let mut pipeline = Pipeline::new(2);
    pipeline
        .use_protocol(protocol, 45)
        .set("processing.commit-interval", "1h");
    pipeline.input.send(numbered(0..100, 20));
    let first = pipeline.start();
    first.wait_until("the records", || first.done() == 100);
    assert_eq!(pipeline.commits(), []);

    let second = pipeline.start();
    await_settled(&pipeline, [&first, &second]);
    pipeline.input.send(numbered(100..200, 20));
    first.wait_until("the records", || pipeline.output.written() >= 200);
    first.stop();
    await_settled(&pipeline, [&second]);
    pipeline.input.send(numbered(200..300, 20));
    second.wait_until("the records", || pipeline.output.written() >= 300);
    second.stop();
    assert!(pipeline.caught_up());
    pipeline.history().assert_promises_kept();
}

fn a_revoke_lets_running_calls_finish(protocol: Protocol) {
    let mut pipeline = Pipeline::new(2);
    pipeline
        .use_protocol(protocol, 45)
        .set("processing.drain", "1m");
    // Whenever the revoke comes, each partition has a call running.
    for (partition, numbers) in [(0, 0..200), (1, 200..400)] {
        let slow = numbers.map(|n| obeying(n, "k", "sleep=1000"));
        pipeline.input.send_to(partition, slow);
    }
    let first = pipeline.start();
    first.wait_until("the calls", || first.calls_in_flight() == 2);

    let second = pipeline.set("config.obey", "false").start();
    await_settled(&pipeline, [&first, &second]);
    assert_eq!(first.stop().count("stops"), 0);
    second.wait_until("the end of the input", || pipeline.caught_up());
    pipeline.history().assert_promises_kept();
}

fn a_drain_outlasts_the_session_and_ends_at_its_deadline(protocol: Protocol) {
    let mut pipeline = Pipeline::new(2);
    pipeline
        .use_protocol(protocol, 4)
        .set("processing.drain", "6s");
    let first = start_blocked(&mut pipeline);

    let second = pipeline.set("config.obey", "false").start();
    second.wait_until("the moved partition's records", || second.done() == 2);
    let revoked = if protocol == Protocol::Eager { 2 } else { 1 };
    first.wait_until("the interrupt", || first.stops("revoke") == revoked);
    first.wait_until("only the kept partition's call", || {
        first.calls_in_flight() == 1
    });
    assert_eq!(first.metric(r#"wasmill_rebalances_total{event="lost"}"#), 0);
    assert_eq!(first.done(), 0);
    assert_nothing_was_charged(&first);

    first.kill();
    second.wait_until("the end of the input", || pipeline.caught_up());
    pipeline.history().assert_promises_kept();
}

fn a_lost_partition_stops_at_once(protocol: Protocol) {
    let mut pipeline = Pipeline::new(2);
    pipeline
        .use_protocol(protocol, 4)
        .set("processing.drain", "1h");
    let frozen = start_blocked(&mut pipeline);
    frozen.signal(Signal::Stop);
    let heir = pipeline.set("config.obey", "false").start();
    heir.wait_until("the end of the input", || pipeline.caught_up());
    pipeline.observe();

    frozen.signal(Signal::Cont);
    frozen.wait_for_log("partitions lost");
    frozen.wait_until("the interrupts", || frozen.stops("lost") == 2);
    await_settled(&pipeline, [&frozen, &heir]);
    pipeline.observe();
    pipeline.input.send(numbered(4..100, 20));
    frozen.wait_until("the end of the input", || pipeline.caught_up());
    assert!(frozen.done() > 0);
    assert_nothing_was_charged(&frozen);
    pipeline.history().assert_promises_kept();
}

fn a_pattern_leaves_out_what_the_pipeline_writes(protocol: Protocol) {
    let mut pipeline = Pipeline::new(2);
    let pattern = format!(r"^{}\.", pipeline.name);
    pipeline
        .use_protocol(protocol, 45)
        .set("input.topics", [pattern]);
    pipeline.input.send(numbered(0..50, 20));
    pipeline.input.send([obeying(50, "k", "reject")]);
    let first = pipeline.start();
    first.wait_until("the end of the input", || pipeline.caught_up());

    // The group hands out the written topics too, so this moves partitions that nobody reads.
    let second = pipeline.start();
    first.wait_for_log("partitions released");
    pipeline.input.send(numbered(51..100, 20));
    first.wait_until("the end of the input", || pipeline.caught_up());
    first.stop();
    await_settled(&pipeline, [&second]);
    second.stop();
    for written in [&pipeline.output, &pipeline.dead_letters] {
        assert_eq!(
            pipeline.kafka.committed(&pipeline.name, &written.name, 0),
            None
        );
    }
    pipeline.history().assert_promises_kept();
}
