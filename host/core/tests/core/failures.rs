//! Attempts, backoff, and what follows the last attempt.

use std::time::Duration;

use wasmill_core::{Config, Fate, Notice, OnFailure, Remedy, RunEnd};

use crate::rig::{Verdict::*, *};

fn only_the_first(verdict: Verdict) -> impl Fn(Call) -> Verdict {
    move |call| if call.offset == 0 { verdict } else { Forward }
}

#[test]
fn backoff_doubles_within_its_jitter_up_to_its_limit() {
    let mut rig = Rig::with(retrying(|retry| retry.attempts = None), "a");
    for millis in [
        100, 200, 400, 800, 1_600, 3_200, 6_400, 12_800, 25_600, 30_000, 30_000,
    ] {
        let backoff = Duration::from_millis(millis);
        let (least, most) = (backoff.mul_f64(0.8), backoff.mul_f64(1.2).min(30 * SECOND));
        rig.end(0, RETRY);
        rig.wait(least - MILLISECOND);
        assert_eq!(rig.running(), NONE, "before {least:?}");
        rig.wait(most - least + MILLISECOND);
        assert_eq!(rig.running(), [0], "after {most:?}");
    }
}

#[test]
fn records_that_failed_together_do_not_return_together() {
    let mut rig = Rig::with(Config::default(), &"-".repeat(19));
    (0..19).for_each(|offset| rig.end(offset, RETRY));
    rig.wait(100 * MILLISECOND);
    assert!((1..19).contains(&rig.running().len()));
}

#[test]
fn a_delay_that_the_handler_names_replaces_the_backoff() {
    let mut rig = Rig::with(Config::default(), "a");
    rig.end(0, Fail(Remedy::Retry(Some(MINUTE))));
    rig.wait(MINUTE - MILLISECOND);
    assert_eq!(rig.running(), NONE);
    rig.wait(MILLISECOND);
    assert_eq!(rig.attempts(0), [1, 2]);
}

#[test]
fn waiting_as_a_service_asks_spends_no_attempt() {
    let mut rig = Rig::with(retrying(|retry| retry.attempts = Some(1)), "a");
    rig.serve(3 * SECOND, |_| Fail(Remedy::Wait(Some(SECOND))));
    assert_eq!(rig.attempts(0), [1, 1, 1, 1]);
    assert_eq!(rig.dead_letters(), NONE);
}

#[test]
fn a_failure_of_the_host_spends_no_attempt_and_is_not_retried_at_once() {
    let mut rig = Rig::with(retrying(|retry| retry.attempts = Some(1)), "a");
    rig.end_run(rig.run_of(0), 0, RunEnd::HostFailed);
    assert_eq!(rig.running(), NONE);
    rig.wait(SECOND);
    assert_eq!(rig.attempts(0), [1, 1]);
    assert_eq!(rig.core.counters().retries, 0);
}

#[test]
fn a_failing_record_holds_up_only_its_key_and_ends_as_one_dead_letter() {
    let mut rig = Rig::with(retrying(|retry| retry.attempts = Some(3)), "aab");
    rig.serve(MINUTE, only_the_first(RETRY));
    assert_eq!(rig.attempts(0), [1, 2, 3]);
    assert_eq!(
        rig.written,
        [
            Sent::Output(2, 0),
            Sent::DeadLetter(0, 3),
            Sent::Output(1, 0)
        ]
    );
    assert_eq!(rig.committed(), Some((3, vec![])));
}

#[test]
fn reject_is_final_at_once_and_the_key_waits_for_the_dead_letter() {
    let mut rig = Rig::with(Config::default(), "aa");
    rig.end(0, REJECT);
    assert_eq!(rig.unanswered(), [Sent::DeadLetter(0, 1)]);
    assert_eq!(rig.running(), NONE);
    rig.acknowledge_all();
    assert_eq!(rig.running(), [1]);
}

#[test]
fn block_key_runs_no_later_record_of_the_key() {
    let mut rig = Rig::with(
        retrying(|retry| retry.on_failure = OnFailure::BlockKey),
        "abab",
    );
    rig.serve(MINUTE, only_the_first(REJECT));
    assert_eq!(rig.called(), [0, 1, 3]);
    assert_eq!(rig.committed(), Some((0, vec![1, 3])));
    assert_eq!(rig.core.status().partitions[0].blocked, 1);
    assert_eq!(rig.dead_letters(), NONE);
}

#[test]
fn stop_drains_the_other_calls_commits_and_shuts_down() {
    let mut rig = Rig::with(retrying(|retry| retry.on_failure = OnFailure::Stop), "abb");
    rig.end(0, REJECT);
    assert!(!rig.core.has_shut_down());
    rig.finish(1);
    assert!(rig.core.has_shut_down());
    assert_eq!(rig.called(), [0, 1]);
    assert_eq!(rig.committed(), Some((0, vec![1])));
    assert!(matches!(
        rig.notices[..],
        [Notice::GaveUp {
            fate: Fate::PipelineStopped,
            ..
        }]
    ));
}

#[test]
fn after_a_kill_a_stuck_record_runs_again_and_a_later_dead_letter_does_not() {
    let mut rig = Rig::with(Config::default(), "ab");
    rig.end(1, REJECT);
    rig.serve(SECOND, |_| Hang);
    assert_eq!(rig.dead_letters(), [1]);
    assert_eq!(rig.restarted().called(), [0]);
}

#[test]
fn no_delay_is_longer_than_a_day() {
    let hour = 60 * MINUTE;
    let mut rig = Rig::with(Config::default(), "a");
    rig.end(0, Fail(Remedy::Retry(Some(1_000 * hour))));
    rig.wait(24 * hour - SECOND);
    assert_eq!(rig.attempts(0), [1]);
    rig.wait(SECOND);
    assert_eq!(rig.attempts(0), [1, 2]);
}
