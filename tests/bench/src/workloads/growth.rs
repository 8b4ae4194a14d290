//! Whether a record costs the same when there is ten times as much of something.

use super::offsets::holes;
use crate::job::Job;
use crate::load::{Keys, Load};
use crate::results::CPU;
use crate::systems::WASMILL;
use crate::workload::{Bound, Case, Workload};

/// What counts as flat, given how much short rounds vary.
const FLAT: Bound = Bound::AtMost(1.25);

pub fn workloads() -> Vec<Workload> {
    let plain = Load::default();
    let forward = |load| Case::new(&WASMILL, Job::Forward, load);
    let keys = |count| {
        let keys = Keys::Even(count);
        forward(Load { keys, ..plain }).share(500_000)
    };
    vec![
        tenfold("records", 300_000, |count| forward(plain).share(count)),
        tenfold("keys", 10_000, keys),
        tenfold("partitions", 8, |count| {
            let partitions = count as i32;
            forward(Load {
                partitions,
                ..plain
            })
        }),
        tenfold("holes", 1, |count| holes(10_000 / count).share(500_000)),
    ]
}

fn tenfold(what: &str, count: u64, case: impl Fn(u64) -> Case) -> Workload {
    let cases = [case(count), case(10 * count).suffixed("tenfold")];
    Workload::sprint(&format!("more-{what}"), cases).ratio(
        &format!("CPU per record at ten times the {what}, times that before"),
        CPU,
        ["wasmill-tenfold", "wasmill"],
        FLAT,
    )
}
