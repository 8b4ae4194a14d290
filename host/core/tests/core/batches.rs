//! Batch handlers: bounds, cumulative acknowledgement, and finding a bad record.

use wasmill_core::{Batching, Config, Offset, Remedy, RunEnd};

use crate::rig::*;

const COMPLETE: RunEnd<Plain> = RunEnd::Complete { waited: false };

fn batching(records: usize, bytes: usize) -> Config {
    Config {
        batching: Some(Batching {
            records,
            bytes,
            wait: SECOND,
        }),
        ..Config::default()
    }
}

fn batches(rig: &Rig) -> Vec<Vec<Offset>> {
    let offsets = |calls: &Vec<Call>| calls.iter().map(|call| call.offset).collect();
    rig.runs.values().map(offsets).collect()
}

#[test]
fn a_batch_is_bounded_by_count_by_bytes_and_by_its_wait() {
    for config in [batching(3, usize::MAX), batching(100, 4 * RECORD_BYTES)] {
        let mut rig = Rig::with(config, "abcd");
        rig.wait(SECOND - MILLISECOND);
        assert_eq!(batches(&rig)[0], [0, 1, 2]);
        rig.wait(MILLISECOND);
        assert_eq!(batches(&rig), [vec![0, 1, 2], vec![3]]);
    }
}

#[test]
fn a_batch_that_is_not_full_waits_for_more_from_its_own_partition() {
    let mut rig = Rig::with(batching(3, usize::MAX), "a");
    rig.write(1, "..x");
    rig.grant(&[1]);
    rig.wait(SECOND / 2);
    rig.write(0, "a");
    assert_eq!(rig.running(), NONE);
    rig.wait(SECOND / 2);
    let mut batches = batches(&rig);
    batches.sort();
    assert_eq!(batches, [vec![0, 1], vec![2]]);
}

#[test]
fn a_key_is_in_one_batch_at_a_time() {
    let mut rig = Rig::with(batching(2, usize::MAX), "abacdb");
    assert_eq!(batches(&rig), [[0, 1], [3, 4]]);
    rig.end_run(rig.run_of(0), 2, COMPLETE);
    rig.wait(SECOND);
    assert_eq!(batches(&rig), [[3, 4], [2, 5]]);
}

#[test]
fn records_past_the_acknowledgement_come_again_at_no_cost() {
    let mut rig = Rig::with(batching(4, usize::MAX), "aaaa");
    rig.end_run(rig.run_of(0), 1, COMPLETE);
    assert_eq!(batches(&rig), [[1, 2, 3]]);
    rig.end_run(
        rig.run_of(1),
        1,
        RunEnd::Failed("it failed", Remedy::Retry(None)),
    );
    rig.wait(SECOND);
    assert_eq!(batches(&rig), [[2, 3]]);
    assert_eq!(
        (rig.attempts(2), rig.attempts(3)),
        (vec![1, 1, 2], vec![1, 1, 1])
    );
    assert_eq!(rig.unanswered(), [Sent::Output(0, 0), Sent::Output(1, 0)]);
}

#[test]
fn a_batch_that_traps_is_split_until_only_the_bad_record_spends_attempts() {
    const BAD: Offset = 37;
    for key in ["a", "-"] {
        let mut rig = Rig::with(batching(64, usize::MAX), &key.repeat(64));
        let mut traps = 0;
        for _ in 0..300 {
            while let Some((&id, calls)) = rig.runs.first_key_value() {
                if calls.iter().any(|call| call.offset == BAD) {
                    traps += 1;
                    rig.end_run(id, 0, RunEnd::BatchFailed("it trapped"));
                } else {
                    rig.end_run(id, calls.len(), COMPLETE);
                }
            }
            rig.acknowledge_all();
            rig.wait(SECOND);
        }
        assert!(rig.written.contains(&Sent::DeadLetter(BAD, 10)));
        assert_eq!((rig.written.len(), traps), (64, 6 + 10));
        assert!(
            rig.calls
                .iter()
                .all(|call| call.offset == BAD || call.attempt == 1)
        );
        assert_eq!(rig.committed(), Some((64, vec![])));
    }
}
