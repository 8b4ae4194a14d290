//! What a host does for many tenants, pipelines and cores.

use super::{cores, many_pipelines, neighbours, swap};
use crate::workload::Workload;

pub fn workloads() -> Vec<Workload> {
    vec![
        cores::workload(),
        neighbours::workload(),
        many_pipelines::workload(),
        swap::workload(),
    ]
}
