//! What an operator sees of a pipeline in trouble.

mod metrics;
mod page;
mod status;
mod traces;

use serde_json::Value;
use wasmill_e2e::{Pipeline, Run, numbered, obeying};

/// Waits until a partition has a stall for this reason, and returns the partition and the stall.
#[track_caller]
pub fn await_stall(run: &Run, reason: &str) -> (Value, Value) {
    let stall_of = |partition: Value| {
        let stall = partition["stalls"]
            .as_array()?
            .iter()
            .find(|stall| stall["reason"] == reason)?
            .clone();
        Some((partition, stall))
    };
    run.wait_for(&format!("the stall {reason}"), || {
        run.partitions().into_iter().find_map(stall_of)
    })
}

/// Offset 1 traps twice and blocks `key`, offset 2 waits behind it, and the other 101 are fine.
fn stuck_on(key: &str) -> Pipeline {
    let mut pipeline = Pipeline::new(1);
    pipeline.set("retry.on-failure", "block-key");
    pipeline
        .set("retry.attempts", 2)
        .set("retry.backoff", "10ms");
    let first = [
        obeying(0, key, ""),
        obeying(1, key, "trap"),
        obeying(2, key, ""),
    ];
    pipeline
        .input
        .send(first.into_iter().chain(numbered(3..103, 2)));
    pipeline
}

fn await_stuck(run: &Run) {
    run.wait_until("the records that can be done", || run.done() == 101);
    await_stall(run, "blocked-key");
}
