//! What being watched costs.

use crate::job::Job;
use crate::load::{Load, Values};
use crate::results::CPU;
use crate::systems::WASMILL;
use crate::workload::Bound::AtMost;
use crate::workload::{Case, Workload};

pub fn workloads() -> Vec<Workload> {
    let load = Load {
        values: Values::Text(100),
        ..Load::default()
    };
    let alone = Case::new(&WASMILL, Job::Forward, load);
    let mut observed = alone.clone().suffixed("observed");
    observed.is_observed = true;
    vec![Workload::race("observed", [alone, observed]).ratio(
        "CPU per record with a scraper and an open page, times that with neither",
        CPU,
        ["wasmill-observed", "wasmill"],
        AtMost(1.03),
    )]
}
