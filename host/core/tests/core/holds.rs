//! Telling an outage from bad records.

use std::time::Duration;

use wasmill_core::{Config, Finish, Notice};

use crate::rig::{Verdict::*, *};

const HOUR: Duration = Duration::from_secs(3_600);

fn holding(config: Config, records: usize) -> Rig {
    let mut rig = Rig::with(
        Config {
            concurrency: 5,
            ..config
        },
        &"-".repeat(records),
    );
    rig.serve(Duration::ZERO, |_| RETRY);
    assert!(rig.core.status().hold.is_some());
    rig
}

#[test]
fn an_outage_longer_than_all_retries_gives_no_dead_letter_and_ends_unaided() {
    for attempts in [1, 10] {
        let mut rig = holding(retrying(|retry| retry.attempts = Some(attempts)), 100);
        rig.serve(HOUR, |_| RETRY);
        rig.serve(3 * SECOND, |_| Forward);
        assert_eq!(rig.dead_letters(), NONE);
        assert_eq!(rig.committed(), Some((100, vec![])));
        assert!(matches!(
            rig.notices[..],
            [
                Notice::Holding,
                Notice::HoldNeedsOperator,
                Notice::HoldEnded
            ]
        ));
    }
}

#[test]
fn a_hold_refunds_the_attempts_that_led_to_it() {
    let mut rig = Rig::with(Config::default(), &"-".repeat(19));
    rig.serve(SECOND, |_| RETRY);
    assert!(rig.attempts(0).len() > 2 && rig.core.status().hold.is_none());
    rig.write(0, "-");
    rig.end(19, RETRY);
    rig.calls.clear();
    rig.serve(MINUTE, |_| Forward);
    assert_eq!(rig.calls.len(), 20);
    assert!(rig.calls.iter().all(|call| call.attempt == 1));
}

#[test]
fn a_hold_probes_about_once_a_second_with_untried_records() {
    let mut rig = holding(Config::default(), 200);
    let before = rig.calls.len();
    rig.serve(MINUTE, |_| RETRY);
    assert!((60..66).contains(&(rig.calls.len() - before)));
    assert!((0..200).all(|offset| rig.attempts(offset).len() <= 1));
    assert!(!rig.core.status().hold.unwrap().needs_operator);
}

#[test]
fn a_hold_with_nothing_untried_asks_once_for_an_operator() {
    let mut rig = holding(Config::default(), 20);
    rig.serve(10 * MINUTE, |_| {
        Fail(wasmill_core::Remedy::Retry(Some(MINUTE)))
    });
    assert!(rig.core.status().hold.unwrap().needs_operator);
    assert_eq!(
        rig.count_notices(|notice| matches!(notice, Notice::HoldNeedsOperator)),
        1
    );
}

#[test]
fn a_cluster_of_bad_records_is_passed_and_then_dead_lettered() {
    let mut rig = holding(Config::default(), 60);
    rig.serve(HOUR, |call| if call.offset < 30 { RETRY } else { Forward });
    assert_eq!(rig.dead_letters().len(), 30);
    assert_eq!(rig.committed(), Some((60, vec![])));
}

#[test]
fn a_lone_bad_record_becomes_a_dead_letter_even_with_a_single_attempt() {
    for attempts in [1, 30] {
        let mut rig = Rig::with(retrying(|retry| retry.attempts = Some(attempts)), "a");
        rig.serve(HOUR, |_| RETRY);
        assert_eq!(rig.written, [Sent::DeadLetter(0, attempts)]);
        assert_eq!(rig.core.counters().holds, 0);
    }
}

#[test]
fn rejects_and_failures_with_successes_between_them_start_no_hold() {
    let handlers: [fn(Call) -> Verdict; 2] = [
        |_| REJECT,
        |call| {
            if call.offset % 10 == 0 {
                Forward
            } else {
                RETRY
            }
        },
    ];
    for handler in handlers {
        let mut rig = Rig::with(Config::default(), &"-".repeat(100));
        rig.serve(HOUR, handler);
        assert_eq!(rig.core.counters().holds, 0);
        assert_eq!(rig.committed(), Some((100, vec![])));
    }
}

#[test]
fn with_holds_off_an_outage_ends_in_dead_letters() {
    let mut rig = Rig::with(retrying(|retry| retry.hold_after = None), &"-".repeat(50));
    rig.serve(HOUR, |_| RETRY);
    assert_eq!(rig.dead_letters().len(), 50);
}

#[test]
fn a_hold_whose_records_have_moved_away_does_not_keep_a_bounded_job_going() {
    let mut rig = holding(Config::default(), 30);
    assert_eq!(rig.core.finish(), Finish::Working);
    rig.revoke(&[0]);
    assert_eq!(rig.core.finish(), Finish::Reached);
}

#[test]
fn a_hold_can_be_told_to_probe_with_the_records_that_failed() {
    let mut rig = holding(Config::default(), 200);
    rig.serve(SECOND, |_| RETRY);
    let tried = std::mem::take(&mut rig.calls);
    rig.tell(|core| core.probe_failed_records(true));
    rig.serve(MINUTE, |_| RETRY);
    let was_tried = |call: &Call| tried.iter().any(|other| other.offset == call.offset);
    assert!(rig.calls.len() > 50 && rig.calls.iter().all(was_tried));
}

#[test]
fn forgiveness_ends_a_hold_and_runs_every_failed_record_at_once_as_a_first_attempt() {
    let mut rig = Rig::with(Config::default(), "ab");
    rig.end(0, Fail(wasmill_core::Remedy::Retry(Some(HOUR))));
    // This success keeps the first record out of the streak that the hold refunds.
    rig.finish(1);
    rig.write(0, &"-".repeat(30));
    rig.serve(SECOND, |_| RETRY);
    assert!(rig.core.hold().is_some());
    rig.calls.clear();
    rig.tell(|core| core.forgive());
    rig.serve(Duration::ZERO, |_| Forward);
    assert_eq!(rig.calls.len(), 31);
    assert!(rig.calls.iter().all(|call| call.attempt == 1));
}

#[test]
fn a_hold_refunds_nothing_to_a_record_whose_fate_is_sealed() {
    let config = retrying(|retry| (retry.attempts, retry.hold_after) = (Some(2), Some(3)));
    let mut rig = Rig::with(config, "abc");
    rig.end(0, RETRY);
    rig.wait(SECOND);
    (0..3).for_each(|offset| rig.end(offset, RETRY));
    assert!(rig.core.hold().is_some());
    assert_eq!(rig.core.oldest().next().unwrap().1.attempts, 2);
}
