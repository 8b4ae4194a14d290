//! Exactly-once: what a transaction holds, and what follows when one fails.

use wasmill_core::Delivery::{Acknowledged, Failed, Refused};
use wasmill_core::{CommitError, Config, Epoch, Guarantee, Offset, RunEnd};

use crate::maps::{map, planted};
use crate::rig::{Sent::*, Verdict::*, *};

fn exactly_once() -> Config {
    Config {
        guarantee: Guarantee::ExactlyOnce,
        ..Config::default()
    }
}

/// A stateful member whose partition 0 holds `keys`, and is restored.
fn stateful(keys: &str) -> Rig {
    let config = Config {
        stateful: true,
        ..exactly_once()
    };
    let mut rig = Rig::with(config, keys);
    rig.tell(|core| core.handle_restored(Epoch(0)));
    rig
}

fn outputs<const N: usize>(offsets: [Offset; N]) -> Vec<Sent> {
    offsets.map(|offset| Output(offset, 0)).into()
}

#[test]
fn a_slow_call_holds_up_no_commit_and_joins_a_later_transaction() {
    let mut rig = Rig::with(exactly_once(), "ab");
    rig.finish(1);
    assert_eq!(rig.core.counters().done, 0);
    rig.wait(SECOND);
    assert_eq!(rig.committed(), Some((0, vec![1])));
    assert_eq!(rig.core.counters().done, 1);
    rig.finish(0);
    rig.wait(SECOND);
    assert_eq!(rig.transactions, [outputs([1]), outputs([0])]);
}

#[test]
fn calls_go_on_while_a_transaction_closes_and_commits_but_stay_out_of_it() {
    let mut rig = Rig::with(exactly_once(), "aaa");
    rig.end(0, Emit(2));
    rig.answer(Output(0, 0), Acknowledged);
    rig.wait(SECOND);
    rig.end(1, Forward);
    assert_eq!(
        (rig.unanswered(), rig.committed()),
        (vec![Output(0, 1)], None)
    );

    rig.broker.commits = Commits::Hang;
    rig.answer(Output(0, 1), Acknowledged);
    rig.end(2, Forward);
    assert_eq!(rig.unanswered(), []);
    rig.tell(|core| core.handle_commit(&[]));
    assert_eq!(rig.transactions, [[Output(0, 0), Output(0, 1)]]);
    assert_eq!(rig.unanswered(), outputs([1, 2]));
}

#[test]
fn aborted_work_runs_again_on_the_same_attempt_and_other_partitions_are_left_alone() {
    let mut rig = Rig::with(exactly_once(), "ab");
    rig.write(1, "c");
    rig.grant(&[1]);
    rig.end(1, RETRY);
    rig.wait(SECOND);
    rig.finish(0);
    rig.end(1, Forward);
    rig.answer(Output(1, 0), Failed);
    assert_eq!(rig.attempts(1), [1, 2, 2]);
    assert_eq!(rig.interrupted, []);
    rig.serve(SECOND, |call| [Forward, Hang][call.partition as usize]);
    assert_eq!(rig.transactions, [outputs([0, 1])]);
}

#[test]
fn an_unknown_outcome_is_read_back_only_once_the_new_producer_has_settled_it() {
    let mut rig = Rig::with(exactly_once(), "a");
    let mut witness = rig.restarted();
    witness.serve(SECOND, |_| Forward);

    rig.finish(0);
    rig.broker.commits = Commits::Fail(CommitError::Other);
    rig.broker.answers_begins = false;
    rig.wait(MINUTE);
    assert_eq!(rig.called(), [0]);
    // The commit has landed after all.
    rig.broker = witness.broker;
    rig.tell(|core| core.handle_begun());
    rig.write(0, "b");
    assert_eq!(rig.called(), [0, 1]);
}

#[test]
fn lost_partitions_take_the_transaction_with_them_and_none_starts_again() {
    let mut rig = Rig::with(exactly_once(), "a");
    rig.write(1, "b");
    rig.grant(&[1]);
    rig.serve(MILLISECOND, |_| Forward);
    rig.lose(&[0, 1]);
    rig.wait(MINUTE);
    assert_eq!(rig.steps[2..], [Step::Purge, Step::Release(vec![0, 1])]);
    assert_eq!(rig.calls.len(), 2);
    assert_eq!((rig.committed(), rig.transactions.len()), (None, 0));
}

#[test]
fn a_revoke_commits_at_once() {
    let mut rig = Rig::with(exactly_once(), "a");
    rig.end(0, Forward);
    rig.revoke(&[0]);
    rig.acknowledge_all();
    assert_eq!(
        rig.steps[1..],
        [Step::Commit(vec![0]), Step::Release(vec![0])]
    );
    assert_eq!(rig.transactions, [outputs([0])]);
}

#[test]
fn of_a_refused_batch_only_the_culprit_is_a_dead_letter_and_none_of_its_outputs_is_kept() {
    let mut rig = Rig::with(exactly_once(), "ab");
    rig.end(0, Forward);
    rig.end(1, Emit(2));
    rig.refuse_all("the batch");

    rig.finish(0);
    rig.end(1, Emit(2));
    assert!(rig.messages.iter().all(|message| message.alone));
    rig.answer(Output(1, 0), Acknowledged);
    rig.answer(Output(1, 1), Refused("too large"));
    rig.serve(MINUTE, |_| Forward);
    assert_eq!(rig.transactions, [[Output(0, 0)], [DeadLetter(1, 1)]]);
    assert_eq!(rig.attempts(1), [1, 1]);
    assert_eq!(rig.committed(), Some((2, vec![])));
}

#[test]
fn with_no_room_for_a_map_records_run_one_at_a_time() {
    let config = Config {
        map_limit: 0,
        ..exactly_once()
    };
    let mut rig = Rig::with(config, "abc");
    assert_eq!(rig.running(), [0]);
    rig.finish(0);
    assert_eq!(rig.running(), [1]);
}

#[test]
fn a_partition_waits_for_its_state_and_holds_up_no_other() {
    let mut rig = stateful("a");
    rig.write(1, "b");
    rig.grant(&[1]);
    rig.serve(10 * MINUTE, |_| Forward);
    assert_eq!((rig.calls.len(), rig.transactions.len()), (1, 1));
    let status = rig.core.status();
    assert!(status.partitions[1].restoring && !status.stalled);
    rig.tell(|core| core.handle_restored(Epoch(1)));
    assert_eq!(rig.calls.len(), 2);
}

#[test]
fn a_call_whose_outputs_cannot_be_written_leaves_no_state_for_the_next() {
    let mut rig = stateful("aaa");
    rig.finish(0);
    let run = rig.run_of(1);
    rig.runs.remove(&run);
    let end = RunEnd::Complete { waited: true };
    rig.tell(|core| core.handle_run_end(run, vec![Err("too large")], end));
    let again = [Step::Forget(Epoch(0)), Step::Restore(Epoch(1))];
    assert!(rig.steps.ends_with(&again));

    rig.tell(|core| core.handle_restored(Epoch(1)));
    rig.serve(MINUTE, |_| Forward);
    assert_eq!(rig.called(), [0, 1, 2]);
    let second = vec![DeadLetter(1, 1), Output(2, 0)];
    assert_eq!(rig.transactions, [outputs([0]), second]);
}

#[test]
fn an_idle_pipeline_sleeps_through_its_commit_intervals() {
    let config = Config {
        commit_interval: MILLISECOND,
        ..exactly_once()
    };
    let mut rig = Rig::with(config, "a");
    rig.serve(SECOND, |_| Forward);
    assert!(rig.core.wake_at().unwrap() > rig.now + SECOND);
    rig.write(0, ".");
    rig.wait(MILLISECOND);
    assert_eq!(rig.committed(), Some((2, vec![])));
}

#[test]
fn a_commit_that_is_owed_is_made_though_nothing_has_changed() {
    let mut rig = stateful("a");
    rig.serve(MINUTE, |_| Forward);
    let commits = rig.core.counters().commits;
    rig.tell(|core| core.owe_commit(Epoch(0)));
    rig.wait(MINUTE);
    assert_eq!(rig.core.counters().commits, commits + 1);
}

#[test]
fn a_commit_that_is_under_way_is_not_aborted_by_the_loss_of_its_partition() {
    let mut rig = Rig::with(exactly_once(), "a");
    rig.broker.commits = Commits::Hang;
    rig.finish(0);
    rig.wait(SECOND);
    rig.lose(&[0]);
    rig.tell(|core| core.handle_commit(&[]));
    assert_eq!(rig.transactions, [outputs([0])]);
    assert_eq!(rig.core.counters().aborted_transactions, 0);
}

#[test]
fn a_commit_keeps_the_last_record_of_an_inherited_map() {
    let mut rig = planted(exactly_once(), 0, map(0, 2..100));
    rig.grant(&[0]);
    rig.finish(1);
    rig.wait(SECOND);
    assert_eq!(rig.committed(), Some((0, Vec::from_iter(1..100))));
}
