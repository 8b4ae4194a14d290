//! An operator's orders for stuck records and holds.

use std::time::Duration;

use wasmill_core::{Config, Delivery, Offset, OnFailure, Order};

use crate::rig::{Verdict::*, *};

/// Gives the order to every record, and returns those that it reached.
fn order(rig: &mut Rig, order: Order) -> Vec<Offset> {
    let mut steered = Vec::new();
    rig.tell(|core| steered = core.steer(order, &"unknown", |_, _, _| true));
    steered.iter().map(|record| record.offset).collect()
}

fn blocked() -> Rig {
    let config = retrying(|retry| retry.on_failure = OnFailure::BlockKey);
    let mut rig = Rig::with(config, "aab");
    rig.serve(
        SECOND,
        |call| if call.offset == 0 { REJECT } else { Forward },
    );
    assert_eq!(rig.committed(), Some((0, vec![2])));
    rig
}

#[test]
fn a_blocked_key_that_is_retried_goes_on_in_order_with_fresh_attempts() {
    let mut rig = blocked();
    rig.calls.clear();
    assert_eq!(order(&mut rig, Order::Retry), [0]);
    rig.serve(2 * SECOND, |_| Forward);
    assert_eq!((rig.called(), rig.attempts(0)), (vec![0, 1], vec![1]));
    assert_eq!(rig.committed(), Some((3, vec![])));
}

#[test]
fn a_dead_letter_by_order_frees_its_key_and_takes_no_other_record() {
    let mut rig = blocked();
    assert_eq!(order(&mut rig, Order::DeadLetter), [0]);
    rig.serve(2 * SECOND, |_| Forward);
    assert_eq!(rig.dead_letters(), [0]);
    assert_eq!(rig.committed(), Some((3, vec![])));
}

#[test]
fn a_retry_cuts_a_backoff_short_and_leaves_the_next_one_whole() {
    let mut rig = Rig::with(Config::default(), "a");
    let wait = |time| Fail(wasmill_core::Remedy::Retry(Some(time)));
    rig.end(0, wait(MINUTE));
    assert_eq!(order(&mut rig, Order::Retry), [0]);
    rig.end(0, wait(10 * MINUTE));
    rig.wait(5 * MINUTE);
    assert_eq!(rig.attempts(0), [1, 2]);
}

#[test]
fn a_running_record_becomes_a_dead_letter_only_if_it_has_failed_and_fails_again() {
    for (verdict, letters) in [(RETRY, vec![0]), (Forward, vec![])] {
        let mut rig = Rig::with(Config::default(), "a");
        assert_eq!(order(&mut rig, Order::DeadLetter), NONE);
        rig.end(0, RETRY);
        rig.wait(SECOND);
        assert_eq!(order(&mut rig, Order::DeadLetter), [0]);
        rig.end(0, verdict);
        rig.serve(2 * SECOND, |_| Forward);
        assert_eq!(rig.dead_letters(), letters);
        assert_eq!(rig.committed(), Some((1, vec![])));
    }
}

#[test]
fn ending_a_hold_lets_its_bad_records_become_dead_letters() {
    let mut rig = Rig::with(Config::default(), &"-".repeat(20));
    rig.serve(Duration::from_secs(5), |_| RETRY);
    rig.tell(|core| assert!(core.end_hold() && !core.end_hold()));
    rig.serve(10 * MINUTE, |_| RETRY);
    assert_eq!(rig.dead_letters().len(), 20);
}

#[test]
fn a_retry_just_after_the_last_attempt_gives_the_attempts_back() {
    let mut rig = Rig::with(retrying(|retry| retry.attempts = Some(1)), "a");
    rig.end(0, RETRY);
    assert_eq!(order(&mut rig, Order::Retry), [0]);
    assert_eq!(rig.attempts(0), [1, 1]);
}

#[test]
fn a_dead_letter_that_a_blocked_key_set_back_takes_its_last_attempt_again() {
    let mut rig = Rig::with(retrying(|retry| retry.attempts = Some(1)), "aa");
    rig.end(0, Forward);
    rig.end(1, REJECT);
    while !rig.messages.is_empty() {
        rig.refuse_all("too large");
    }
    assert_eq!(order(&mut rig, Order::Retry), [0]);
    rig.serve(2 * SECOND, |_| Forward);
    assert_eq!(rig.attempts(1), [1, 1]);
    assert_eq!(rig.committed(), Some((2, vec![])));
}

#[test]
fn no_order_reaches_a_blocked_record_while_a_later_one_of_its_key_has_outputs_out() {
    let config = retrying(|retry| retry.on_failure = OnFailure::BlockKey);
    let mut rig = Rig::with(config, "aa");
    rig.end(0, Forward);
    rig.end(1, Forward);
    // With its batch, and then alone.
    for _ in 0..2 {
        rig.answer(Sent::Output(0, 0), Delivery::Refused("too large"));
    }
    assert_eq!(order(&mut rig, Order::Retry), NONE);
    rig.answer(Sent::Output(1, 0), Delivery::Acknowledged);
    assert_eq!(order(&mut rig, Order::Retry), [0]);
    rig.serve(2 * SECOND, |_| Forward);
    assert_eq!(rig.called(), [0, 1, 0, 1]);
}

#[test]
fn an_order_reaches_a_record_behind_outputs_and_one_that_failed_before_an_abort() {
    let mut rig = Rig::with(Config::default(), "aa");
    rig.end(0, Forward);
    rig.end(1, RETRY);
    assert_eq!(order(&mut rig, Order::Retry), [1]);
    rig.acknowledge_all();
    rig.grant(&[0]);
    assert_eq!(rig.attempts(1), [1, 2, 2]);
    assert_eq!(order(&mut rig, Order::DeadLetter), [1]);
}
