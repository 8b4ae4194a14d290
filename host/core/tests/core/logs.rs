//! Logs with gaps, logs that change under the reader, and the end of a bounded job.

use std::ops::Range;

use wasmill_core::{
    Commit, Config, Finish, MapRefusal, Notice, Offset, OnFailure, Position, TopicId,
};

use crate::maps::{map, planted, refusals};
use crate::rig::{Verdict::*, *};

fn drop_below(rig: &mut Rig, start: Offset) {
    rig.log().records.retain(|offset, _| *offset >= start);
    rig.log().offsets.start = start;
}

fn truncate(rig: &mut Rig, end: Offset) {
    let log = rig.log();
    log.records.split_off(&end);
    log.offsets.end = end;
    log.leader_epoch += 1;
}

fn only_loss(rig: &Rig) -> Option<Range<Offset>> {
    match &rig.notices[..] {
        [Notice::RecordsLost(_, range)] => Some(range.clone()),
        _ => None,
    }
}

/// Six records that were all done but for the second, and a process that has yet to take over.
fn left_with_a_hole() -> Rig {
    let mut rig = Rig::with(Config::default(), "abcdef");
    rig.serve(SECOND, |call| if call.offset == 1 { Hang } else { Forward });
    rig.successor()
}

#[test]
fn markers_close_by_themselves_and_lag_reaches_zero() {
    let mut rig = Rig::with(Config::default(), ".a..b...");
    rig.serve(SECOND, |_| Forward);
    assert_eq!(rig.committed(), Some((8, vec![])));
    assert!(rig.notices.is_empty());
}

#[test]
fn no_commit_is_not_a_commit_at_zero() {
    let at_zero = Commit {
        position: Position::at(0),
        metadata: Vec::new(),
    };
    for (commit, loss) in [(None, None), (Some(at_zero), Some(0..3))] {
        let mut rig = Rig::new(Config::default());
        rig.write(0, "abcde");
        drop_below(&mut rig, 3);
        rig.log().commit = commit;
        rig.grant(&[0]);
        assert_eq!(rig.running(), [3, 4]);
        assert_eq!(
            (rig.notices.is_empty(), only_loss(&rig)),
            (loss.is_none(), loss)
        );
    }
}

#[test]
fn a_hole_that_compaction_or_retention_removes_closes_and_is_reported() {
    let removals: [fn(&mut Rig); 2] = [
        |rig| rig.log().records.retain(|offset, _| *offset != 1),
        |rig| drop_below(rig, 2),
    ];
    for remove in removals {
        let mut rig = left_with_a_hole();
        remove(&mut rig);
        rig.grant(&[0]);
        rig.wait(SECOND);
        assert_eq!((rig.called(), rig.committed()), (vec![], Some((6, vec![]))));
        assert_eq!(
            (only_loss(&rig), rig.core.counters().offsets_lost),
            (Some(1..2), 1)
        );
    }
}

fn recreate(rig: &mut Rig) {
    rig.broker.topic = TopicId([2; 16]);
    let commit = rig.log().commit.take();
    *rig.log() = Stored {
        commit,
        ..Stored::default()
    };
    rig.write(0, "abcdefgh");
}

#[test]
fn the_commit_of_a_deleted_topic_is_not_applied_to_its_namesake() {
    let mut rig = left_with_a_hole();
    recreate(&mut rig);
    rig.grant(&[0]);
    assert_eq!(rig.running(), Vec::from_iter(0..8));
    assert_eq!(refusals(&rig), [MapRefusal::OtherTopic]);
}

#[test]
fn a_topic_that_is_recreated_under_its_reader_is_read_from_its_start() {
    let mut rig = Rig::with(Config::default(), "abcdef");
    rig.serve(SECOND, |_| Forward);
    recreate(&mut rig);
    rig.wait(10 * SECOND);
    assert_eq!(rig.running(), Vec::from_iter(0..8));
}

#[test]
fn a_truncation_is_reported_and_the_new_records_at_its_offsets_run() {
    let mut rig = Rig::with(Config::default(), "abcdef");
    rig.end(4, RETRY);
    rig.serve(SECOND, |call| {
        if [1, 4].contains(&call.offset) {
            Hang
        } else {
            Forward
        }
    });
    rig.broker.answers_fetches = false;
    truncate(&mut rig, 3);
    rig.write(0, "wxyz");
    let epoch = rig.epoch();
    rig.tell(|core| core.handle_position_refused(epoch, Some(3)));
    rig.calls.clear();
    rig.broker.answers_fetches = true;
    rig.settle();
    assert_eq!(rig.running(), [1, 3, 4, 5, 6]);
    assert_eq!(rig.attempts(4), [1]);
    assert!(matches!(&rig.notices[..], [Notice::Truncated(_, range)] if *range == (3..6)));
}

#[test]
fn a_map_is_believed_only_below_where_the_log_was_rewritten() {
    let mut rig = left_with_a_hole();
    truncate(&mut rig, 4);
    rig.write(0, "xyz");
    rig.grant(&[0]);
    assert_eq!(rig.running(), [1, 4, 5, 6]);
    assert_eq!(refusals(&rig), [MapRefusal::Rewritten(4)]);
}

#[test]
fn a_commit_carries_the_leader_epoch_that_shows_a_truncation() {
    let mut rig = Rig::with(Config::default(), "a");
    rig.log().leader_epoch = 7;
    rig.write(0, "b");
    for (offset, leader_epoch) in [(0, Some(0)), (1, Some(7))] {
        rig.wait(SECOND);
        assert_eq!(
            rig.log().commit.as_ref().unwrap().position,
            Position {
                offset,
                leader_epoch
            }
        );
        rig.finish(offset);
    }
}

#[test]
fn the_watchdog_replaces_a_client_that_leaves_records_waiting() {
    let mut rig = Rig::with(Config::default(), "a");
    rig.finish(0);
    rig.broker.answers_fetches = false;
    rig.wait(10 * MINUTE);
    assert!(!rig.core.status().stalled, "nothing is waiting");
    rig.write(0, "b");
    rig.wait(MINUTE - SECOND);
    assert!(!rig.core.status().stalled);
    rig.wait(11 * SECOND);
    assert!(rig.core.status().stalled);
    assert_eq!(rig.steps.last(), Some(&Step::Rejoin));
    rig.broker.answers_fetches = true;
    rig.grant(&[0]);
    assert_eq!((rig.running(), rig.core.status().stalled), (vec![1], false));
}

#[test]
fn a_bounded_job_runs_nothing_past_its_end_and_is_over_once_that_is_committed() {
    let mut rig = Rig::new(Config::default());
    rig.write(0, "ab.cd");
    rig.log().until = Some(3);
    rig.grant(&[0]);
    rig.finish(0);
    rig.broker.commits = Commits::Hang;
    rig.finish(1);
    assert_eq!(rig.core.finish(), Finish::Working);
    rig.tell(|core| core.handle_commit(&[]));
    assert_eq!(
        (rig.called(), rig.core.finish()),
        (vec![0, 1], Finish::Reached)
    );
}

#[test]
fn a_bounded_job_behind_a_blocked_key_says_so_once_the_rest_is_committed() {
    let mut rig = Rig::new(retrying(|retry| retry.on_failure = OnFailure::BlockKey));
    rig.write(0, "aab");
    rig.log().until = Some(3);
    rig.grant(&[0]);
    rig.end(0, REJECT);
    rig.finish(2);
    assert_eq!(rig.core.finish(), Finish::Working);
    rig.wait(SECOND);
    assert_eq!(
        (rig.core.finish(), rig.committed()),
        (Finish::Blocked, Some((0, vec![2])))
    );
}

#[test]
fn a_truncation_does_not_cut_a_map_in_doubt_until_it_fits() {
    let mut rig = planted(Config::default(), 10, map(10, 11..200));
    rig.broker.tells_log_end = false;
    rig.grant(&[0]);
    truncate(&mut rig, 50);
    rig.broker.tells_log_end = true;
    let epoch = rig.epoch();
    rig.tell(|core| core.handle_position_refused(epoch, Some(50)));
    assert_eq!(rig.running(), Vec::from_iter(10..50));
}
