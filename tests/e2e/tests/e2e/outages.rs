//! Every call fails, through no fault of the records.

use wasmill_e2e::{Pipeline, now_ms, numbered, obeying};

/// Its retries are over within 50 ms.
fn failing_for(millis: i64) -> Pipeline {
    let mut pipeline = Pipeline::new(4);
    pipeline.input.send(numbered(0..2_000, 200));
    pipeline
        .set("retry.attempts", 3)
        .set("retry.backoff", "10ms");
    pipeline.set("config.fail-until", (now_ms() + millis).to_string());
    pipeline
}

#[test]
fn an_outage_that_outlasts_the_retries_gives_no_dead_letter_and_ends_unaided() {
    // The outage ends by the clock, so the component must not have to be compiled within it.
    Pipeline::new(1).run_to_end();
    let pipeline = failing_for(8_000);
    let run = pipeline.start();
    run.wait_until("the hold", || run.status()["holding"] == true);
    assert_eq!(run.metric("wasmill_holding"), 1);
    crate::seeing::await_stall(&run, "hold");
    assert_eq!(run.get("/healthz").0, 200);

    run.wait_until("the end of the input", || pipeline.caught_up());
    assert_eq!(run.metric("wasmill_holding"), 0);
    assert!(run.metric("wasmill_holds_total") >= 1);
    assert!(!run.stop().logs("holding").is_empty());
    assert_eq!(pipeline.dead_letters.written(), 0);
    pipeline.history().assert_promises_kept();
}

#[test]
fn the_end_is_not_reached_behind_a_hold() {
    let pipeline = failing_for(3_600_000);
    pipeline.try_to_end().assert_error(&["hold"]);
    assert_eq!(pipeline.dead_letters.written(), 0);
    assert!(
        pipeline
            .commits()
            .iter()
            .all(|commit| commit.offset == 0 && commit.done.is_empty())
    );
}

#[test]
fn with_the_hold_turned_off_an_outage_empties_the_topic_into_the_dead_letters() {
    let mut pipeline = failing_for(3_600_000);
    pipeline.set("retry.hold-after", "never").run_to_end();
    assert_eq!(pipeline.dead_letters.written(), 2_000);
}

#[test]
fn many_rejections_in_a_row_are_no_outage() {
    let pipeline = Pipeline::new(1);
    pipeline
        .input
        .send((0..100).map(|n| obeying(n, &n.to_string(), "reject")));
    assert!(pipeline.run_to_end().logs("holding").is_empty());
    assert_eq!(pipeline.dead_letters.written(), 100);
}
