//! Messages that fail or are refused, and commits that fail.

use wasmill_core::Delivery::{Acknowledged, Failed, Refused};
use wasmill_core::{CommitError, Config, Fate, Notice, OnFailure, Rebalance, Ticket};

use crate::rig::{Sent::*, Verdict::*, *};

/// Three records of one key, each with its output unanswered.
fn lane_in_flight(config: Config) -> Rig {
    let mut rig = Rig::with(config, "aaa");
    (0..3).for_each(|offset| rig.end(offset, Forward));
    rig
}

#[test]
fn after_a_failure_the_lane_is_sent_again_from_there_without_another_call() {
    let mut rig = lane_in_flight(Config::default());
    rig.answer(Output(0, 0), Acknowledged);
    rig.answer(Output(2, 0), Acknowledged);
    rig.answer(Output(1, 0), Failed);
    rig.serve(SECOND, |_| Hang);
    assert_eq!(rig.written, [0, 2, 1, 2].map(|offset| Output(offset, 0)));
    assert_eq!(rig.called(), [0, 1, 2]);
    assert_eq!(rig.committed(), Some((3, vec![])));
}

#[test]
fn a_kill_after_a_failed_output_repeats_only_that_record() {
    let mut rig = Rig::with(Config::default(), "abc");
    rig.finish(0);
    rig.finish(2);
    rig.end(1, Forward);
    rig.answer(Output(1, 0), Failed);
    rig.wait(SECOND);
    assert_eq!(rig.restarted().called(), [1]);
}

#[test]
fn a_message_that_keeps_failing_rests_between_tries_and_is_never_given_up() {
    let mut rig = Rig::with(retrying(|retry| retry.attempts = Some(1)), "a");
    rig.end(0, Forward);
    rig.answer(Output(0, 0), Failed);
    for _ in 0..100 {
        rig.answer(Output(0, 0), Failed);
        assert_eq!(rig.unanswered(), []);
        rig.wait(SECOND);
    }
    assert_eq!(rig.unanswered(), [Output(0, 0)]);
    assert!(rig.notices.is_empty());
}

#[test]
fn a_refused_batch_is_sent_one_by_one_and_only_the_culprit_is_a_dead_letter() {
    let mut rig = Rig::with(Config::default(), "ab");
    (0..2).for_each(|offset| rig.end(offset, Forward));
    (0..2).for_each(|offset| rig.answer(Output(offset, 0), Refused("the batch")));
    assert!(rig.messages.iter().all(|message| message.alone));
    rig.answer(Output(1, 0), Refused("too large"));
    rig.acknowledge_all();
    assert_eq!(rig.written, [Output(0, 0), DeadLetter(1, 1)]);
    assert!(matches!(
        rig.notices[..],
        [Notice::GaveUp {
            failure: "too large",
            ..
        }]
    ));
}

#[test]
fn doubtful_outputs_go_out_one_by_one_while_their_lane_waits() {
    let mut rig = Rig::with(Config::default(), "aa");
    rig.end(0, Doubtful(2));
    for index in 0..2 {
        assert_eq!(
            (rig.unanswered(), rig.running()),
            (vec![Output(0, index)], vec![])
        );
        assert!(rig.messages[0].alone);
        rig.answer(Output(0, index), Acknowledged);
    }
    assert_eq!(rig.running(), [1]);
}

#[test]
fn a_refused_dead_letter_blocks_its_key_and_says_so() {
    let mut rig = Rig::with(Config::default(), "aab");
    rig.end(0, REJECT);
    rig.answer(DeadLetter(0, 1), Refused("the batch"));
    rig.answer(DeadLetter(0, 1), Refused("too large"));
    rig.serve(MINUTE, |_| Forward);
    assert_eq!(rig.committed(), Some((0, vec![2])));
    assert_eq!(rig.called(), [0, 2]);
    assert!(matches!(
        rig.notices[..],
        [
            _,
            Notice::GaveUp {
                fate: Fate::DeadLetterRefused,
                ..
            }
        ]
    ));
}

#[test]
fn outputs_behind_a_blocked_record_give_their_budget_back() {
    let mut rig = lane_in_flight(retrying(|retry| retry.on_failure = OnFailure::BlockKey));
    rig.answer(Output(1, 0), Acknowledged);
    rig.answer(Output(0, 0), Refused("the batch"));
    rig.answer(Output(0, 0), Refused("too large"));
    rig.serve(SECOND, |_| Forward);
    assert_eq!(rig.core.status().output_bytes, 0);
    assert_eq!(rig.committed(), Some((0, vec![])));
}

#[test]
fn an_answer_between_a_purge_and_its_action_is_ignored() {
    let mut rig = Rig::with(Config::default(), "a");
    rig.end(0, Forward);
    rig.tell(|core| {
        core.handle_rebalance(Rebalance::Lost(partitions(&[0])));
        core.handle_delivery(Ticket(0), Acknowledged);
    });
    assert_eq!(rig.core.counters().done, 0);
    assert!(rig.steps.ends_with(&[Step::Purge, Step::Release(vec![0])]));
}

#[test]
fn a_failed_last_commit_is_sent_again_though_nothing_more_arrives() {
    let mut rig = Rig::with(Config::default(), "a");
    rig.broker.commits = Commits::Fail(CommitError::Other);
    rig.serve(5 * SECOND, |_| Forward);
    assert_eq!(rig.committed(), None);
    rig.broker.commits = Commits::Pass;
    rig.wait(MINUTE);
    assert_eq!(rig.committed(), Some((1, vec![])));
    assert_eq!(rig.core.counters().commits, 1);
}
