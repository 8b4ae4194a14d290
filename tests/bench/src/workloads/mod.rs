//! Every workload, in suites.

mod cores;
mod density;
mod deploy;
mod footprint;
mod growth;
mod handover;
mod hosts;
mod latency;
mod many_pipelines;
mod neighbours;
mod observed;
mod offsets;
mod operations;
mod peers;
mod restore;
mod swap;
mod width;

use anyhow::{Result, bail};

use crate::workload::Workload;

type Suite = (&'static str, fn() -> Vec<Workload>);

/// New workloads are a file and a line here.
const SUITES: &[Suite] = &[
    ("peers", peers::workloads),
    ("width", width::workloads),
    ("growth", growth::workloads),
    ("offsets", offsets::workloads),
    ("operations", operations::workloads),
    ("state", restore::workloads),
    ("monitoring", observed::workloads),
    ("fleet", deploy::workloads),
    ("hosts", hosts::workloads),
];

/// The workloads with these names or in these suites; all of them, if there is no name.
pub fn named(names: &[impl AsRef<str>]) -> Result<Vec<Workload>> {
    let names: Vec<_> = names.iter().map(AsRef::as_ref).collect();
    let mut unknown = names.clone();
    let mut chosen = Vec::new();
    for &(suite, workloads) in SUITES {
        for workload in workloads() {
            let is_it = |name: &&str| [suite, &workload.name].contains(name);
            unknown.retain(|name| !is_it(name));
            if names.is_empty() || names.iter().any(is_it) {
                chosen.push(workload);
            }
        }
    }
    if let Some(name) = unknown.first() {
        bail!("`{name}` is no workload or suite\n\n{}", list());
    }
    Ok(chosen)
}

pub fn list() -> String {
    let line = |(suite, workloads): &Suite| {
        let names: Vec<_> = workloads().into_iter().map(|w| w.name).collect();
        format!("\n  {suite}: {}", names.join(" "))
    };
    let lines: String = SUITES.iter().map(line).collect();
    format!("Suites and their workloads:{lines}")
}
