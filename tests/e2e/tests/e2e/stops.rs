//! The host interrupts calls on purpose, and charges nobody for it.

use wasmill_e2e::{Pipeline, Protocol, Run, Signal, numbered, obeying};

/// The puppet's order for a call that only an interrupt ends.
pub const FOREVER: &str = "sleep=3600000";

#[track_caller]
pub fn assert_nothing_was_charged(run: &Run) {
    for metric in [
        "wasmill_guest_errors_total",
        "wasmill_retries_total",
        "wasmill_client_rebuilds_total",
        "wasmill_delivery_errors_total",
    ] {
        assert_eq!(run.metric(metric), 0, "{metric}");
    }
}

/// A pipeline on which a single spent attempt makes a dead letter.
fn unforgiving() -> Pipeline {
    let mut pipeline = Pipeline::new(1);
    pipeline
        .install_guest("puppet")
        .set("retry.attempts", 1)
        .set("retry.hold-after", "never")
        .set("processing.drain", "100ms")
        .set("limits.timeout", "1h");
    pipeline
}

/// Starts a member with one call that waits and one that spins.
fn start_stuck(pipeline: &Pipeline) -> Run {
    pipeline
        .input
        .send([obeying(0, "a", FOREVER), obeying(1, "b", "spin")]);
    let run = pipeline.start();
    run.wait_until("both calls", || run.calls_in_flight() == 2);
    run
}

#[track_caller]
fn assert_both_came_through(pipeline: &Pipeline) {
    assert_eq!(pipeline.dead_letters.written(), 0);
    pipeline.history().assert_promises_kept();
}

#[test]
fn a_shutdown_interrupts_waiting_and_spinning_calls_for_free() {
    let mut pipeline = unforgiving();
    let exit = start_stuck(&pipeline).stop();
    assert!(exit.stdout.contains("(shutdown 2)"));
    assert_eq!(exit.count("guest errors") + exit.count("retries"), 0);
    assert!(!exit.has_warned());

    pipeline.set("config.obey", "false").run_to_end();
    assert_both_came_through(&pipeline);
}

#[test]
fn a_pause_interrupts_waiting_and_spinning_calls_for_free() {
    let mut pipeline = unforgiving();
    let run = start_stuck(&pipeline);
    for interrupted in [2, 4] {
        run.signal(Signal::Usr2);
        run.wait_until("both calls", || run.calls_in_flight() == 2);
        run.signal(Signal::Usr1);
        run.wait_until("the interrupts", || run.stops("pause") == interrupted);
        assert_eq!(run.status()["state"], "paused");
        assert_eq!(run.calls_in_flight(), 0);
    }
    assert_eq!(run.metric("wasmill_stops_total"), 4);
    assert_eq!(run.metric("wasmill_rebalances_total"), 1);
    assert_nothing_was_charged(&run);

    run.stop();
    pipeline.set("config.obey", "false").run_to_end();
    assert_both_came_through(&pipeline);
}

#[test]
fn a_swap_interrupts_waiting_and_spinning_calls_for_free() {
    let mut pipeline = unforgiving();
    let run = start_stuck(&pipeline);
    pipeline.install_guest("forward");
    run.signal(Signal::Hup);
    run.wait_until("the end of the input", || pipeline.caught_up());
    assert_eq!(run.stops("swap"), 2);
    assert_eq!(run.metric("wasmill_rebalances_total"), 1);
    assert_nothing_was_charged(&run);
    assert_both_came_through(&pipeline);
}

#[test]
fn a_revoke_interrupts_waiting_and_spinning_calls_for_free() {
    let mut pipeline = unforgiving();
    // An eager group revokes everything whenever a member joins.
    let first = start_stuck(pipeline.use_protocol(Protocol::Eager, 45));
    let second = pipeline.set("config.obey", "false").start();
    first.wait_until("the interrupts", || first.stops("revoke") == 2);
    assert_nothing_was_charged(&first);

    first.stop();
    second.wait_until("the end of the input", || pipeline.caught_up());
    assert_both_came_through(&pipeline);
}

#[test]
fn a_loss_interrupts_waiting_and_spinning_calls_for_free() {
    let mut pipeline = unforgiving();
    let first = start_stuck(pipeline.expire_members_quickly());
    first.signal(Signal::Stop);
    pipeline.set("config.obey", "false").run_to_end();
    first.signal(Signal::Cont);
    first.wait_until("the interrupts", || first.stops("lost") == 2);
    assert_nothing_was_charged(&first);
    assert_both_came_through(&pipeline);
}

#[test]
fn an_abort_interrupts_waiting_and_spinning_calls_for_free() {
    let mut pipeline = unforgiving();
    let pattern = format!(r"^{}\.in", pipeline.name);
    pipeline
        .use_protocol(Protocol::Eager, 4)
        .set("input.topics", [pattern])
        .set("kafka.topic.metadata.refresh.interval.ms", "200")
        .set("processing.drain", "1h");
    let first = start_stuck(&pipeline);
    let second = pipeline.set("config.obey", "false").start();
    first.wait_for_log("partitions revoked");
    pipeline.add_input("in-more", 1);
    first.wait_until("the interrupts", || first.stops("abort") >= 2);
    assert_eq!(first.stops("revoke"), 0);
    assert_nothing_was_charged(&first);

    first.kill();
    second.wait_until("the end of the input", || pipeline.caught_up());
    assert_both_came_through(&pipeline);
}

#[test]
fn a_trap_and_a_refusal_during_a_stop_are_still_errors() {
    let mut pipeline = unforgiving();
    pipeline
        .set("config.sleep", "5000")
        .set("processing.drain", "1m");
    pipeline
        .input
        .send([obeying(0, "a", "trap"), obeying(1, "b", "big=2000000")]);
    let run = pipeline.start();
    run.wait_until("both calls", || run.calls_in_flight() == 2);
    run.signal(Signal::Term);
    run.wait_until("the stop", || run.status()["state"] == "stopping");
    assert_eq!(
        run.calls_in_flight(),
        2,
        "the stop came too late to prove anything"
    );

    let exit = run.wait().assert_success();
    assert_eq!((exit.count("stops"), exit.count("dead letters")), (0, 2));
    let letters = pipeline.dead_letters.read();
    let mut causes: Vec<_> = letters
        .iter()
        .filter_map(|l| l.header("wasmill.cause"))
        .collect();
    causes.sort_unstable();
    assert_eq!(causes, ["refused", "trap"]);
    assert!(pipeline.caught_up());
}

#[test]
fn a_second_signal_exits_at_once() {
    let mut pipeline = unforgiving();
    pipeline
        .expire_members_quickly()
        .set("processing.drain", "1h");
    let run = start_stuck(&pipeline);
    run.signal(Signal::Term);
    run.wait_until("the stop", || run.status()["state"] == "stopping");
    assert_eq!(run.get("/readyz").0, 503);
    run.signal(Signal::Int);
    assert_eq!(run.wait().code, Some(130));

    pipeline.set("config.obey", "false").run_to_end();
    assert_both_came_through(&pipeline);
}

#[test]
fn a_stop_with_records_queued_and_in_backoff_repeats_and_spends_nothing() {
    let mut pipeline = Pipeline::new(2);
    pipeline
        .set("retry.attempts", 2)
        .set("retry.backoff", "1h")
        .set("retry.max-backoff", "1h")
        .set("processing.commit-interval", "1h")
        .set("processing.concurrency", 8);
    let input = &pipeline.input;
    input.send((0..5).map(|n| obeying(n, &format!("failing-{n}"), "retry")));
    input.send(numbered(5..10_000, 50).map(|record| record.with_header("do", "sleep=100")));
    let run = pipeline.start();
    run.wait_until("backoffs and progress", || {
        run.metric("wasmill_retries_total") == 5 && run.done() > 20
    });
    let exit = run.stop();
    assert!(exit.count("records done") < 9_995);
    assert_eq!(
        (exit.count("guest errors"), exit.count("dead letters")),
        (5, 0)
    );
    pipeline.observe();

    pipeline.set("config.obey", "false").run_to_end();
    assert_eq!(pipeline.output.written(), 10_000);
    pipeline.history().assert_promises_kept();
}
