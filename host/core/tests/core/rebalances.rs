//! Revokes, losses and aborts, and the deadlines that bound them.

use wasmill_core::{Commit, CommitError, Config, DEPARTURE_DEADLINE, Notice, Position, RunEnd};

use crate::rig::{Step::*, Verdict::*, *};

const DRAIN: std::time::Duration = std::time::Duration::from_secs(10);

/// Record 0 is running and record 1 is done, uncommitted.
fn half_done() -> Rig {
    let mut rig = Rig::with(Config::default(), "aba");
    rig.finish(1);
    rig.steps.clear();
    rig
}

#[test]
fn a_revoke_starts_nothing_more_drains_commits_and_then_releases() {
    let mut rig = half_done();
    rig.revoke(&[0]);
    rig.end(0, Forward);
    assert_eq!((rig.steps.len(), rig.running()), (0, vec![]));
    rig.acknowledge_all();
    assert_eq!(rig.steps, [Commit(vec![0]), Release(vec![0])]);
    assert_eq!(rig.restarted().called(), [2]);
}

#[test]
fn a_revoke_of_one_partition_leaves_the_others_running() {
    let mut rig = half_done();
    rig.grant(&[1]);
    rig.revoke(&[1]);
    assert_eq!(rig.steps.last(), Some(&Release(vec![1])));
    rig.wait(MINUTE);
    assert_eq!(rig.running(), [0]);
}

#[test]
fn a_call_that_outlasts_the_drain_is_interrupted_and_its_late_result_is_dropped() {
    let mut rig = half_done();
    rig.obeys_interrupts = false;
    rig.revoke(&[0]);
    rig.wait(DRAIN - MILLISECOND);
    assert_eq!(rig.interrupted, []);
    rig.wait(MILLISECOND);
    assert_eq!(rig.interrupted, [rig.run_of(0)]);
    rig.wait(DEPARTURE_DEADLINE);
    assert_eq!(rig.steps.last(), Some(&Release(vec![0])));
    rig.end(0, Forward);
    assert_eq!(
        (rig.unanswered(), rig.committed()),
        (vec![], Some((0, vec![1])))
    );
}

#[test]
fn unanswered_outputs_are_purged_before_the_release_and_other_lanes_sent_again() {
    let mut rig = Rig::with(Config::default(), "a");
    rig.write(1, ".b");
    rig.grant(&[1]);
    for id in rig.runs.keys().copied().collect::<Vec<_>>() {
        rig.end_run(id, 1, RunEnd::Complete { waited: true });
    }
    rig.revoke(&[0]);
    rig.wait(DRAIN + DEPARTURE_DEADLINE);
    assert!(rig.steps.ends_with(&[Purge, Release(vec![0])]));
    assert_eq!(rig.unanswered(), [Sent::Output(1, 0)]);
    assert_eq!(rig.committed(), Some((0, vec![])));
}

#[test]
fn a_lost_partition_stops_at_once_and_commits_nothing() {
    let mut rig = half_done();
    rig.lose(&[0]);
    assert_eq!(rig.running(), NONE);
    rig.wait(MINUTE);
    assert_eq!(rig.steps, [Release(vec![0])]);
}

#[test]
fn commits_that_keep_failing_do_not_hold_a_revoke_past_its_deadline() {
    let mut rig = half_done();
    rig.broker.commits = Commits::Fail(CommitError::Other);
    rig.revoke(&[0]);
    rig.wait(DRAIN + DEPARTURE_DEADLINE - MILLISECOND);
    assert_eq!(rig.steps.last(), Some(&Commit(vec![0])));
    rig.wait(MILLISECOND);
    assert_eq!(rig.steps.last(), Some(&Release(vec![0])));
    assert!(matches!(rig.notices[..], [Notice::Uncommitted(_)]));
}

#[test]
fn a_fenced_commit_is_not_sent_again_unless_it_is_older_than_the_revoke() {
    let mut rig = half_done();
    rig.finish(0);
    rig.finish(2);
    rig.broker.commits = Commits::Hang;
    rig.wait(SECOND);
    rig.revoke(&[0]);
    let fenced = [(partitions(&[0]).remove(0), CommitError::Fenced)];
    for _ in 0..2 {
        rig.tell(|core| core.handle_commit(&fenced));
        rig.wait(SECOND);
    }
    assert_eq!(
        rig.steps,
        [Commit(vec![0]), Commit(vec![0]), Release(vec![0])]
    );
}

#[test]
fn a_commit_that_is_never_answered_holds_the_revoke_until_its_client_is_replaced() {
    let mut rig = half_done();
    rig.write(1, "z");
    rig.grant(&[1]);
    rig.broker.commits = Commits::Hang;
    rig.revoke(&[0]);
    rig.wait(DRAIN + DEPARTURE_DEADLINE + SECOND);
    assert_eq!(rig.steps.last(), Some(&Commit(vec![0, 1])));
    rig.wait(DRAIN + DEPARTURE_DEADLINE);
    assert!(rig.steps.ends_with(&[Release(vec![0]), Rejoin]));
}

#[test]
fn a_superseding_grant_answers_the_revoke_first_and_keeps_results_and_attempts() {
    let mut rig = half_done();
    rig.end(0, RETRY);
    rig.wait(200 * MILLISECOND);
    rig.revoke(&[0]);
    rig.grant(&[0]);
    assert_eq!(rig.steps, [Release(vec![0]), Accept(vec![0])]);
    assert!(matches!(rig.notices[..], [Notice::RebalanceAborted(_)]));
    rig.serve(SECOND, |_| Forward);
    assert_eq!((rig.attempts(0), rig.attempts(1)), (vec![1, 2, 2], vec![1]));
    assert_eq!(rig.committed(), Some((3, vec![])));
}

#[test]
fn after_an_abort_no_record_runs_until_its_old_call_has_ended() {
    let mut rig = half_done();
    rig.obeys_interrupts = false;
    rig.revoke(&[0]);
    rig.grant(&[0]);
    rig.wait(SECOND);
    assert_eq!(rig.attempts(0), [1]);
    rig.end_run(rig.run_of(0), 0, RunEnd::Stopped);
    assert_eq!(rig.attempts(0), [1, 1]);
}

#[test]
fn an_abort_commits_nothing_for_a_partition_that_is_not_granted_again() {
    let supersessions: [fn(&mut Rig); 2] = [|rig| rig.grant(&[]), |rig| rig.revoke(&[0])];
    for supersede in supersessions {
        let mut rig = half_done();
        rig.revoke(&[0]);
        supersede(&mut rig);
        assert_eq!((rig.running(), &rig.steps[0]), (vec![], &Release(vec![0])));
        rig.wait(MINUTE);
        assert_eq!((rig.committed(), rig.core.counters().aborts), (None, 1));
    }
}

#[test]
fn an_abort_resumes_from_a_commit_that_another_member_has_made() {
    let mut rig = half_done();
    rig.revoke(&[0]);
    rig.log().commit = Some(Commit {
        position: Position::at(1),
        metadata: Vec::new(),
    });
    rig.grant(&[0]);
    assert_eq!(rig.running(), [1, 2]);
}

#[test]
fn a_partition_that_moves_to_and_fro_never_repeats_work_or_goes_back() {
    let mut members = [Rig::new(Config::default()), Rig::new(Config::default())];
    members[0].write(0, &"abcde".repeat(40));
    let mut committed = 0;
    for round in 0..100 {
        let is_paused = round % 3 == 0;
        let rig = &mut members[0];
        if is_paused {
            rig.core.pause();
        }
        rig.grant(&[0]);
        for offset in rig.running().into_iter().rev().take(2) {
            rig.finish(offset);
        }
        rig.revoke(&[0]);
        rig.wait(DRAIN);
        rig.core.resume();
        let status = rig.core.status();
        assert_eq!(rig.steps.last(), Some(&Release(vec![0])));
        assert_eq!(
            status.calls_in_flight + status.buffered_bytes + status.output_bytes,
            0
        );
        let before = std::mem::replace(&mut committed, rig.committed().unwrap().0);
        assert!(before <= committed);
        members[1].broker = members[0].broker.clone();
        members.swap(0, 1);
    }
    members[0].grant(&[0]);
    members[0].serve(SECOND, |_| Forward);
    assert_eq!(members[0].committed(), Some((200, vec![])));
    assert_eq!(members[0].written.len() + members[1].written.len(), 200);
}
