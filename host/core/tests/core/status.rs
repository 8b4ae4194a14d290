//! What the core shows of itself.

use wasmill_core::{Config, Finish, OnFailure, Phase, Rebalance};

use crate::maps::{map, planted};
use crate::rig::{Verdict::*, *};

#[test]
fn a_partition_shows_its_commit_its_holes_and_why_they_wait() {
    let config = retrying(|retry| (retry.on_failure, retry.attempts) = (OnFailure::BlockKey, None));
    let mut rig = Rig::with(config, "abcdefb");
    rig.serve(2 * SECOND, |call| match call.offset {
        1 => REJECT,
        3 => RETRY,
        4 => Hang,
        _ => Forward,
    });
    let stored = rig.log().commit.clone().unwrap();
    let [shown] = &rig.core.status().partitions[..] else {
        panic!("it owns one partition");
    };
    assert_eq!(
        (shown.committed, shown.position, shown.log_end),
        (Some(1), Some(7), Some(7))
    );
    assert_eq!(
        (shown.backlog, &shown.done[..]),
        (Some(4), &[2..3, 5..6][..])
    );
    assert_eq!((shown.unfinished, shown.retrying, shown.blocked), (4, 1, 1));
    assert_eq!(shown.map_bytes, stored.metadata.len());
    let (_, oldest) = rig.core.oldest().next().unwrap();
    assert_eq!(
        (oldest.record, oldest.phase, oldest.attempts),
        (1, Phase::Blocked, 1)
    );
    assert_eq!(oldest.failure, Some("it failed"));
}

#[test]
fn a_partition_is_shown_once_from_the_moment_of_its_grant() {
    let mut rig = Rig::with(Config::default(), "a");
    (rig.core).handle_rebalance(Rebalance::Granted(partitions(&[1, 0])));
    let shown = rig.core.status().partitions.into_iter();
    let shown = Vec::from_iter(shown.map(|shown| (shown.partition.index, shown.position)));
    assert_eq!(shown, [(0, Some(1)), (1, None)]);
}

#[test]
fn a_done_range_that_the_log_has_dropped_is_not_shown() {
    let mut rig = planted(Config::default(), 0, map(0, 0..10));
    rig.log().records.retain(|offset, _| *offset >= 10);
    rig.core.pause();
    rig.grant(&[0]);
    let shown = &rig.core.status().partitions[0];
    assert_eq!((shown.backlog, shown.done.len()), (Some(90), 0));
}

#[test]
fn outputs_are_charged_for_their_places_in_the_producer_too() {
    let mut rig = Rig::with(Config::default(), "a");
    rig.end(0, Emit(3));
    let status = rig.core.status();
    assert_eq!(status.outputs_in_flight, 3);
    assert!(status.output_bytes > 3 * (RECORD_BYTES + 100));
}

#[test]
fn a_bounded_job_is_not_over_before_it_has_fetched_nor_while_it_is_paused() {
    let mut rig = Rig::new(Config::default());
    rig.write(0, "a");
    rig.log().until = Some(1);
    rig.broker.answers_fetches = false;
    rig.grant(&[0]);
    assert_eq!(rig.core.finish(), Finish::Working);
    rig.broker.answers_fetches = true;
    rig.serve(10 * SECOND, |_| Forward);
    assert_eq!(rig.core.finish(), Finish::Reached);
    rig.tell(|core| core.pause());
    assert_eq!(rig.core.finish(), Finish::Working);
}
