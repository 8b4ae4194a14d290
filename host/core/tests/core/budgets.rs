//! Memory stays within its budgets, and one partition cannot starve another.

use wasmill_core::Config;

use crate::rig::{Verdict::*, *};

const BUDGET: usize = 100_000;
/// A record, with more than the core charges for its place.
const RECORD: usize = RECORD_BYTES + 256;

fn small() -> Config {
    Config {
        input_budget: BUDGET,
        ..Config::default()
    }
}

#[test]
fn intake_stops_at_the_input_budget_and_resumes_with_nothing_missed() {
    let mut rig = Rig::with(small(), &"a".repeat(1_000));
    rig.wait(10 * MINUTE);
    let status = rig.core.status();
    assert!((BUDGET / 4..=BUDGET).contains(&status.buffered_bytes));
    assert!(status.partitions[0].buffer_full && !status.stalled);
    rig.serve(SECOND, |_| Forward);
    assert_eq!(rig.called(), Vec::from_iter(0..1_000));
    assert_eq!(rig.core.status().buffered_bytes, 0);
}

#[test]
fn a_record_larger_than_the_budgets_still_passes() {
    let config = Config {
        input_budget: 10,
        output_budget: 10,
        ..Config::default()
    };
    let mut rig = Rig::with(config, "abc");
    rig.serve(SECOND, |_| Forward);
    assert_eq!(rig.committed(), Some((3, vec![])));
}

#[test]
fn stuck_partitions_neither_starve_another_nor_exceed_the_budget() {
    let mut rig = Rig::new(small());
    for partition in (0..4).rev() {
        rig.write(partition, &"a".repeat(1_000));
        rig.grant(&[partition as i32]);
        rig.wait(2 * SECOND);
    }
    assert!(rig.core.status().buffered_bytes <= BUDGET + 4 * RECORD);
    rig.serve(
        2 * SECOND,
        |call| if call.partition == 0 { Forward } else { Hang },
    );
    assert_eq!(rig.committed(), Some((1_000, vec![])));
}

#[test]
fn no_call_starts_while_the_output_budget_is_spent() {
    let config = Config {
        concurrency: 1,
        output_budget: 2 * RECORD_BYTES,
        ..Config::default()
    };
    let mut rig = Rig::with(config, "abc");
    (0..2).for_each(|offset| rig.end(offset, Forward));
    assert_eq!(rig.running(), NONE);
    assert!(rig.core.status().outputs_full);
    rig.acknowledge_all();
    assert_eq!(rig.running(), [2]);
}

#[test]
fn partitions_take_turns() {
    let mut rig = Rig::new(Config {
        concurrency: 1,
        ..Config::default()
    });
    (0..2).for_each(|partition| rig.write(partition, "---"));
    rig.grant(&[0, 1]);
    rig.serve(SECOND, |_| Forward);
    let turns: Vec<_> = rig.calls.iter().map(|call| call.partition).collect();
    assert_eq!(turns, [0, 1, 0, 1, 0, 1]);
}

#[test]
fn a_backlog_is_committed_long_before_its_end_is_fetched() {
    let mut rig = Rig::with(small(), &"a".repeat(1_000));
    rig.finish(0);
    rig.wait(SECOND);
    assert_eq!(rig.committed(), Some((1, vec![])));
}

#[test]
fn full_intake_waits_for_more_than_one_records_room() {
    let mut rig = Rig::with(small(), &"a".repeat(1_000));
    let position = |rig: &Rig| rig.core.status().partitions[0].position;
    let full = position(&rig);
    rig.finish(0);
    assert_eq!(position(&rig), full);
    (1..5).for_each(|offset| rig.finish(offset));
    assert!(position(&rig) > full);
}

#[test]
fn a_partition_may_use_room_that_idle_ones_leave() {
    let mut rig = Rig::new(small());
    rig.grant(&[0, 1, 2, 3]);
    rig.write(0, &"a".repeat(1_000));
    assert!(rig.core.status().buffered_bytes > BUDGET / 4);
}
