//! What survives a kill -9, and a broker that fails requests.

use wasmill_e2e::{Api, Disruption, Event, Fault, Pipeline, Proxy, numbered, obeying};

use crate::delivery::some_slow;

#[test]
fn a_kill_in_mid_flow_loses_nothing() {
    const RECORDS: i64 = 200_000;
    let mut pipeline = Pipeline::new(8);
    pipeline
        .expire_members_quickly()
        .set("processing.commit-interval", "50ms");
    pipeline
        .input
        .send(some_slow(numbered(0..RECORDS as u64, 1_000), 101));

    // So few calls at once that the slow records make this run last ten seconds.
    pipeline.set("processing.concurrency", 4);
    let run = pipeline.start();
    run.wait_until("work to be committed", || {
        pipeline.output.written() > RECORDS / 10 && pipeline.commits().iter().any(|c| c.offset > 0)
    });
    run.kill();
    assert!(
        pipeline.output.written() < RECORDS,
        "the kill came too late to prove anything"
    );
    let at_kill = pipeline.history().violations();
    let premature: Vec<_> = at_kill
        .iter()
        .filter(|v| !v.finding.contains("never finished"))
        .collect();
    assert!(premature.is_empty(), "{premature:?}");

    pipeline.unset("processing.concurrency").run_to_end();
    let mut history = pipeline.history();
    history.push(Event::Disrupted(Disruption::Replay));
    history.assert_promises_kept();
}

#[test]
fn an_output_that_never_arrived_is_written_after_a_restart() {
    let mut pipeline = Pipeline::new(1);
    let side = pipeline.add_topic("side", 1, &[]);
    let proxy = Proxy::to(&pipeline.kafka);
    pipeline.set(
        "output.topics",
        [pipeline.output.name.clone(), side.name.clone()],
    );
    pipeline
        .set("kafka.bootstrap.servers", proxy.bootstrap())
        .expire_members_quickly();
    proxy.fail_containing(Api::Produce, &side.name, Fault::Swallow);

    let run = pipeline.start();
    pipeline.input.send([obeying(1, "a", "")]);
    run.wait_until("the first output", || pipeline.output.written() == 1);
    pipeline
        .input
        .send([obeying(2, "b", &format!("route={}", side.name))]);
    run.wait_until("the second output to vanish", || proxy.hits() > 0);
    pipeline.input.send([obeying(3, "c", "")]);
    run.wait_until("a commit of the third", || {
        pipeline.commits().iter().any(|c| c.covers(2))
    });
    run.kill();
    assert_eq!(pipeline.committed_offset(0), Some(1));
    assert_eq!(side.written(), 0);

    proxy.heal();
    pipeline.run_to_end();
    assert_eq!(side.texts(), ["2"]);
    assert_eq!(pipeline.output.texts(), ["1", "3"]);
}

#[test]
fn a_dead_letter_does_not_take_an_earlier_unfinished_record_with_it() {
    let mut pipeline = Pipeline::new(1);
    pipeline
        .expire_members_quickly()
        .set("limits.timeout", "1h");
    pipeline.input.send(numbered(0..10, 10));
    pipeline.input.send([
        obeying(10, "a", "sleep=3600000"),
        obeying(11, "b", "reject"),
    ]);
    let run = pipeline.start();
    run.wait_until("a commit of all but the waiting record", || {
        pipeline
            .commits()
            .iter()
            .any(|commit| commit.offset == 10 && commit.covers(11))
    });
    run.kill();

    pipeline.set("config.obey", "false").run_to_end();
    assert_eq!(pipeline.dead_letters.texts(), ["11"]);
    assert_eq!(pipeline.output.texts()[10..], ["10"]);
    pipeline.history().assert_promises_kept();
}

#[test]
fn a_failed_commit_is_sent_again_though_no_more_records_come() {
    let mut pipeline = Pipeline::new(1);
    let proxy = Proxy::to(&pipeline.kafka);
    pipeline.set("kafka.bootstrap.servers", proxy.bootstrap());
    let run = pipeline.start();
    pipeline.input.send(numbered(0..1, 1));
    run.wait_until("the first commit", || pipeline.caught_up());

    proxy.fail(Api::OffsetCommit, Fault::Disconnect);
    pipeline.input.send(numbered(1..5, 1));
    run.wait_until("the outputs", || {
        run.metric(r#"wasmill_records_total{outcome="done"}"#) == 5
    });
    let failures = || run.metric(r#"wasmill_commits_total{result="failed"}"#);
    let before = failures();
    run.wait_until("the last commit to fail", || failures() > before);
    assert_eq!(pipeline.committed_offset(0), Some(1));

    proxy.heal();
    run.wait_until("the commit to arrive", || {
        pipeline.committed_offset(0) == Some(5)
    });
    run.stop();
    pipeline.history().assert_promises_kept();
}

#[test]
fn a_lost_acknowledgement_doubles_no_output() {
    let mut pipeline = Pipeline::new(1);
    let proxy = Proxy::to(&pipeline.kafka);
    pipeline.set("kafka.bootstrap.servers", proxy.bootstrap());
    proxy.fail(Api::Produce, Fault::SwallowReply);
    pipeline.input.send(numbered(0..100, 10));
    let run = pipeline.start();
    run.wait_until("an unacknowledged write", || pipeline.output.written() > 0);
    assert_eq!(run.metric(r#"wasmill_records_total{outcome="done"}"#), 0);

    proxy.heal();
    proxy.disconnect();
    run.wait_until("the end of the input", || pipeline.caught_up());
    assert_eq!(run.metric("wasmill_guest_errors_total"), 0);
    run.stop();
    pipeline.history().assert_promises_kept();
}
