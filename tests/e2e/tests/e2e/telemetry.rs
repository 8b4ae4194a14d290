//! Metrics, health, status and logs.

use serde_json::Value;
use wasmill_e2e::{Pipeline, numbered, obeying};

#[test]
fn the_metrics_count_what_happened() {
    let mut pipeline = Pipeline::new(2);
    pipeline
        .set("retry.attempts", 3)
        .set("retry.backoff", "10ms");
    pipeline.input.send(numbered(0..100, 10));
    let odd = [
        obeying(100, "a", "trap"),
        obeying(101, "b", "fail=1"),
        obeying(102, "c", "skip"),
    ];
    pipeline.input.send(odd);
    let run = pipeline.start();
    run.wait_until("the end of the input", || pipeline.caught_up());
    run.wait_until("an idle status", || run.status()["buffered_bytes"] == 0);

    let expected = [
        (r#"wasmill_records_total{outcome="done"}"#, 102),
        (r#"wasmill_records_total{outcome="dead_letter"}"#, 1),
        (r#"wasmill_guest_errors_total{kind="trap"}"#, 3),
        (r#"wasmill_guest_errors_total{kind="retry"}"#, 1),
        (r#"wasmill_rebalances_total{event="grant"}"#, 1),
        ("wasmill_outputs_total", 101),
        ("wasmill_retries_total", 3),
        ("wasmill_partitions", 2),
        ("wasmill_calls_in_flight", 0),
        ("wasmill_stops_total", 0),
    ];
    assert_eq!(expected.map(|(name, _)| (name, run.metric(name))), expected);

    let (_, text) = run.get("/metrics");
    let label = format!("pipeline=\"{}\"", pipeline.name);
    let others = ["#", "process_", "wasmill_build_info"];
    let is_other = |line: &str| others.iter().any(|start| line.starts_with(start));
    assert_eq!(
        text.lines()
            .find(|line| !is_other(line) && !line.contains(&label)),
        None
    );
    assert!(text.ends_with("# EOF\n"));
}

#[test]
fn a_blocked_key_and_a_retry_show_in_the_status_and_leave_it_healthy() {
    let mut pipeline = Pipeline::new(1);
    pipeline
        .set("retry.on-failure", "block-key")
        .set("retry.attempts", "unlimited");
    pipeline.set("processing.stall-timeout", "1s");
    pipeline.input.send([
        obeying(0, "a", ""),
        obeying(1, "b", "reject"),
        obeying(2, "c", "retry"),
    ]);
    let run = pipeline.start();
    // Five retries take longer than a stall needs to be noticed.
    run.wait_until("five retries", || run.metric("wasmill_retries_total") >= 5);
    let partition = run.wait_for("the status", || {
        run.partitions()
            .pop()
            .filter(|p| p["retrying"] == 1 && p["committed"] == 1)
    });
    assert_eq!(
        (&partition["blocked"], &partition["unfinished"]),
        (&1.into(), &2.into())
    );
    assert_eq!(partition["stalled"], false);
    assert_eq!(run.metric("wasmill_blocked_keys"), 1);
    assert_eq!(run.status()["state"], "running");
    assert_eq!((run.get("/healthz").0, run.get("/readyz").0), (200, 200));
    assert_eq!(run.get("/nothing").0, 404);
    run.stop();
}

#[test]
fn a_trap_is_logged_as_json_with_its_record_its_message_and_its_backtrace() {
    let mut pipeline = Pipeline::new(1);
    pipeline
        .input
        .send([obeying(0, "k", ""), obeying(1, "k", "trap")]);
    let exit = pipeline.set("retry.attempts", 1).run_to_end();
    for line in exit.stderr.lines() {
        assert!(
            serde_json::from_str::<Value>(line).is_ok(),
            "not JSON: {line}"
        );
    }
    let parts = [
        &*pipeline.input.name,
        r#""offset":1"#,
        "panicked",
        "told to trap",
        r"\n    at ",
    ];
    let report = exit
        .stderr
        .lines()
        .find(|line| parts.iter().all(|part| line.contains(part)));
    assert!(report.is_some(), "no line has all of {parts:?}");
}
