//! Offset maps and rebalances.

use super::{density, handover};
use crate::job::Job;
use crate::load::Load;
use crate::results::{CPU, RATE};
use crate::systems::WASMILL;
use crate::workload::{Bound, Case, Workload};

pub fn workloads() -> Vec<Workload> {
    let without = holes(1000).set("processing.offset-map-limit", 0);
    let rows = ["wasmill", "wasmill-without-maps"];
    vec![
        Workload::race("map-cost", [holes(1000), without.suffixed("without-maps")])
            .ratio(
                "records/s, times that without maps",
                RATE,
                rows,
                Bound::None,
            )
            .ratio(
                "CPU per record, times that without maps",
                CPU,
                rows,
                Bound::None,
            ),
        Workload::custom("handover", [], |bench, _| handover::run(bench)),
        Workload::custom("map-density", [], |_, _| density::run()),
    ]
}

/// One record in so many waits 100 ms, so that commits, ten times as frequent as by default, have
/// holes.
pub fn holes(every: u64) -> Case {
    let load = Load {
        slow_every: Some(every),
        ..Load::default()
    };
    Case::new(&WASMILL, Job::Obey, load).set("processing.commit-interval", "100ms")
}
