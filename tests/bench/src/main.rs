//! The benchmarks. `docs/performance.md` explains how each figure is taken.

mod density;
mod handover;
mod load;
mod measure;
mod report;
mod throughput;

use std::cell::LazyCell;
use std::fs;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use wasmill_e2e::{Cluster, Kafka, target_dir};

use crate::throughput::Bench;

#[derive(Clone, Copy, ValueEnum)]
enum Workload {
    /// Values of 100 B through the sandbox, beside a bare relay
    #[value(name = "forward-100")]
    Forward100,
    /// The same with values of 1 KiB
    #[value(name = "forward-1k")]
    Forward1k,
    /// A handler that waits 10 ms, on one partition
    Wait,
    /// Values of 100 B with an offset map in every commit, and with none
    MapCost,
    /// How long partitions stand still when a member joins or leaves
    Handover,
    /// How many unfinished records fit in a commit's metadata
    MapDensity,
}

/// Runs wasmill's benchmarks on a broker of their own.
#[derive(Parser)]
struct Args {
    /// All of them, if none is named
    workloads: Vec<Workload>,
    /// How many times each system is measured
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The share of the usual number of records, in percent
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..))]
    scale: u64,
}

fn main() -> Result<()> {
    let Args {
        workloads,
        rounds,
        scale,
    } = Args::parse();
    if cfg!(debug_assertions) {
        println!("This is the dev profile: its timings say little about a release build.");
    }
    let cluster = LazyCell::new(|| {
        Cluster::options()
            .full_speed()
            .start()
            .expect("Kafka starts")
    });
    let bench = LazyCell::new(|| Bench {
        kafka: Kafka::at(&cluster.bootstrap()),
        rounds,
        scale,
    });

    let mut results = Vec::new();
    for workload in if workloads.is_empty() {
        Workload::value_variants()
    } else {
        &workloads
    } {
        match workload {
            Workload::Forward100 => results.extend(bench.forward("forward-100", 100, 2_000_000)),
            Workload::Forward1k => results.extend(bench.forward("forward-1k", 1024, 500_000)),
            Workload::Wait => results.extend(bench.wait()),
            Workload::MapCost => results.extend(bench.map_cost()),
            Workload::Handover => handover::run(&bench.kafka, rounds),
            Workload::MapDensity => density::run(),
        }
    }

    if !results.is_empty() {
        let dir = target_dir().join("bench");
        fs::create_dir_all(&dir)?;
        let path = dir.join("results.json");
        fs::write(&path, serde_json::to_string_pretty(&results)?)?;
        println!("\nThe medians are in {}", path.display());
    }
    Ok(())
}
