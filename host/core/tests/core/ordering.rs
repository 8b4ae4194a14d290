//! Which records run together, and when one is done.

use wasmill_core::{Config, Core, Delivery, RunEnd, Slow};

use crate::rig::{Sent::Output, Verdict::*, *};

#[test]
fn lanes_run_side_by_side_and_each_in_offset_order() {
    let mut rig = Rig::with(Config::default(), "abab");
    assert_eq!(rig.running(), [0, 1]);
    rig.end(1, Forward);
    assert_eq!(rig.running(), [0, 3]);
    rig.end(0, Forward);
    assert_eq!(rig.running(), [2, 3]);
}

#[test]
fn records_without_a_lane_all_run_at_once_up_to_the_concurrency() {
    let config = Config {
        concurrency: 3,
        ..Config::default()
    };
    let mut rig = Rig::with(config, "-----");
    assert_eq!(rig.running(), [0, 1, 2]);
    rig.end(1, Forward);
    assert_eq!(rig.running(), [0, 2, 3]);
}

#[test]
fn one_key_in_two_partitions_is_two_lanes() {
    let mut rig = Rig::with(Config::default(), "aa");
    rig.write(1, "aa");
    rig.grant(&[1]);
    assert_eq!(rig.running(), [0, 0]);
}

#[test]
fn a_record_is_done_only_after_the_earlier_outputs_of_its_lane() {
    let mut rig = Rig::with(Config::default(), "aab");
    for offset in 0..3 {
        rig.end(offset, Forward);
    }
    rig.answer(Output(1, 0), Delivery::Acknowledged);
    rig.answer(Output(2, 0), Delivery::Acknowledged);
    rig.wait(SECOND);
    assert_eq!(rig.committed(), Some((0, vec![2])));
    rig.acknowledge_all();
    rig.wait(SECOND);
    assert_eq!(rig.committed(), Some((3, vec![])));
}

#[test]
fn a_record_is_done_only_with_all_its_outputs_which_may_be_none() {
    let mut rig = Rig::with(Config::default(), "ab");
    rig.end(0, Emit(2));
    rig.end(1, Emit(0));
    rig.answer(Output(0, 1), Delivery::Acknowledged);
    rig.wait(SECOND);
    assert_eq!(rig.committed(), Some((0, vec![1])));
}

/// Hands out one run with the core's own pacing, which the rig would cut short.
fn next_run(core: &mut Core<Plain>) -> Option<(wasmill_core::RunId, Vec<i64>)> {
    core.advance();
    let run = core.poll_run()?;
    Some((
        run.id,
        run.calls.iter().map(|(offset, _)| *offset).collect(),
    ))
}

#[test]
fn runs_grow_while_calls_are_quick_and_nothing_sits_behind_a_slow_one() {
    let mut rig = Rig::new(Config {
        parallelism: 1,
        ..Config::default()
    });
    rig.core.pause();
    rig.write(0, &"-".repeat(20));
    rig.grant(&[0]);
    let core = &mut rig.core;
    core.resume();
    for length in [1, 2] {
        let (id, offsets) = next_run(core).unwrap();
        assert_eq!(offsets.len(), length);
        assert_eq!(next_run(core), None, "the one core is taken");
        let done = offsets.iter().map(|_| effects(0, false)).collect();
        core.handle_run_end(id, done, RunEnd::Complete { waited: false });
    }
    let (id, offsets) = next_run(core).unwrap();
    assert_eq!(offsets, [3, 4, 5, 6]);
    core.handle_slow_call(id, vec![effects(0, false)], Slow::Waiting);
    assert_eq!(next_run(core).unwrap().1, [5]);
}
