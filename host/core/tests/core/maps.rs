//! Offset maps: what they save, when they are believed, and that they always fit.

use std::ops::Range;

use wasmill_core::{
    BadMap, Commit, CommitError, Config, MapError, MapRefusal, Notice, Offset, OffsetMap, Position,
};

use crate::rig::{Verdict::*, *};

pub fn map(committed: Offset, done: Range<Offset>) -> Vec<u8> {
    let map = OffsetMap {
        done: vec![done],
        topic: TOPIC,
        leader_epoch: Some(0),
    };
    map.encode(committed).into_bytes()
}

/// A hundred records with this commit, not granted yet.
pub fn planted(config: Config, committed: Offset, metadata: Vec<u8>) -> Rig {
    let mut rig = Rig::new(config);
    rig.write(0, &"-".repeat(100));
    rig.log().commit = Some(Commit {
        position: Position::at(committed),
        metadata,
    });
    rig
}

pub fn refusals(rig: &Rig) -> Vec<MapRefusal> {
    let refusal = |notice: &Notice<Plain>| match notice {
        Notice::MapDiscarded(_, why) => Some(why.clone()),
        _ => None,
    };
    rig.notices.iter().filter_map(refusal).collect()
}

#[test]
fn a_map_that_claims_more_than_the_log_holds_is_refused_and_all_records_run() {
    for done in [1..101, 0..2_000_000_000, 1_999_999_999..2_000_000_000] {
        let claimed = done.end;
        let mut rig = planted(Config::default(), 0, map(0, done));
        rig.grant(&[0]);
        assert_eq!(rig.running(), Vec::from_iter(0..100));
        assert_eq!(
            refusals(&rig),
            [MapRefusal::BeyondLogEnd {
                claimed,
                log_end: 100
            }]
        );
        assert_eq!(rig.core.counters().maps_refused, 1);
    }
}

#[test]
fn a_bad_map_can_stop_the_pipeline_with_the_commit_untouched() {
    for metadata in [map(0, 1..101), b"foreign".to_vec()] {
        let mut rig = planted(
            Config {
                bad_map: BadMap::Stop,
                ..Config::default()
            },
            0,
            metadata,
        );
        let planted = rig.log().commit.clone();
        rig.grant(&[0]);
        assert!(rig.core.has_shut_down() && rig.calls.is_empty());
        assert_eq!(rig.log().commit, planted);
    }
}

#[test]
fn a_refused_map_is_replaced_before_its_records_run() {
    let mut rig = planted(Config::default(), 0, map(0, 1..101));
    rig.broker.commits = Commits::Fail(CommitError::Other);
    rig.grant(&[0]);
    assert_eq!(rig.running(), NONE);
    rig.broker.commits = Commits::Pass;
    rig.wait(SECOND);
    assert_eq!(
        (rig.running().len(), rig.committed()),
        (100, Some((0, vec![])))
    );
}

#[test]
fn a_map_that_ends_exactly_at_the_log_end_is_believed() {
    let mut rig = planted(Config::default(), 0, map(0, 1..100));
    rig.grant(&[0]);
    rig.serve(SECOND, |_| Forward);
    assert_eq!(
        (rig.called(), rig.committed()),
        (vec![0], Some((100, vec![])))
    );
    assert_eq!(rig.core.counters().skipped, 99);
    assert!(rig.notices.is_empty());
}

#[test]
fn an_unknown_log_end_refuses_nothing_and_skips_nothing() {
    for (done, running) in [(1..100, 1), (1..101, 100)] {
        let mut rig = planted(Config::default(), 0, map(0, done));
        rig.broker.tells_log_end = false;
        rig.grant(&[0]);
        rig.wait(10 * SECOND);
        assert!(rig.calls.is_empty() && rig.notices.is_empty());
        assert_eq!(
            (rig.core.counters().skipped, rig.core.counters().commits),
            (0, 0)
        );
        rig.broker.tells_log_end = true;
        rig.wait(SECOND);
        assert_eq!(rig.running().len(), running);
    }
}

#[test]
fn unreadable_metadata_gives_one_warning_and_resumes_at_the_commit() {
    let whole = map(40, 41..90);
    for (metadata, error) in [
        (b"bm90ZXM/".to_vec(), MapError::Foreign),
        (b"\xff\x00\xfe".to_vec(), MapError::Foreign),
        (whole[..whole.len() - 5].to_vec(), MapError::Damaged),
        (map(39, 41..90), MapError::Damaged),
        (b"~3later".to_vec(), MapError::Newer),
    ] {
        let mut rig = planted(Config::default(), 40, metadata);
        rig.grant(&[0]);
        rig.wait(MINUTE);
        assert_eq!(rig.running(), Vec::from_iter(40..100));
        assert_eq!(refusals(&rig), [MapRefusal::Unreadable(error)]);
    }
}

#[test]
fn a_commit_without_metadata_gives_no_warning() {
    let mut rig = planted(Config::default(), 99, Vec::new());
    rig.grant(&[0]);
    assert_eq!(rig.running(), [99]);
    assert!(rig.notices.is_empty());
}

#[test]
fn a_million_done_behind_one_stuck_record_are_skipped_without_a_pause() {
    let mut rig = planted(Config::default(), 0, map(0, 1..1_000_001));
    rig.write(0, &"-".repeat(1_000_002 - 100));
    rig.grant(&[0]);
    assert_eq!(rig.running(), [0, 1_000_001]);
    assert!(rig.notices.is_empty());
}

#[test]
fn a_full_map_is_back_pressure_while_its_holes_keep_retrying() {
    const RECORDS: Offset = 1_000_000;
    let mut config = retrying(|retry| (retry.attempts, retry.hold_after) = (None, None));
    config.input_budget = 128 << 20;
    let mut rig = Rig::with(config.clone(), &"-".repeat(RECORDS as usize));
    let is_bad = |offset: Offset| fastrand::Rng::with_seed(offset as u64).bool();
    let handler = |call: Call| if is_bad(call.offset) { RETRY } else { Forward };

    rig.serve(5 * SECOND, handler);
    let (reached, retries) = (rig.written.len(), rig.core.counters().retries);
    rig.serve(5 * SECOND, handler);
    let status = rig.core.status();
    assert!(status.partitions[0].map_full);
    assert!((3_500..=4_096).contains(&status.partitions[0].map_bytes));
    assert!(status.buffered_bytes <= config.input_budget);
    assert!(rig.written.len() == reached && rig.core.counters().retries > retries);
    assert_eq!(
        rig.committed().unwrap().1.len(),
        reached,
        "the map has all that is done"
    );

    rig.serve(MINUTE, |_| Forward);
    assert_eq!(rig.written.len(), RECORDS as usize);
    assert_eq!(rig.committed(), Some((RECORDS, vec![])));
    assert_eq!(rig.core.counters().failed_commits, 0);
}

#[test]
fn a_broker_with_a_lower_limit_teaches_it_and_commits_go_on() {
    for limit in [100, 0] {
        let mut rig = Rig::with(
            Config {
                concurrency: 5_000,
                ..Config::default()
            },
            &"-".repeat(2_000),
        );
        rig.broker.map_limit = limit;
        rig.serve(2 * SECOND, |call| {
            if call.offset % 2 == 1 { Hang } else { Forward }
        });
        let (committed, done) = rig.committed().unwrap();
        assert_eq!((committed, done.is_empty()), (1, limit == 0));
        assert!(done.iter().all(|offset| offset % 2 == 0));
        assert!(matches!(rig.notices[..], [.., Notice::MapLimitLowered(_)]));
        rig.serve(SECOND, |_| Forward);
        assert_eq!(rig.committed(), Some((2_000, vec![])));
    }
}
