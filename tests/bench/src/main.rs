//! The benchmarks. `docs/performance.md` explains how each figure is taken.
//!
//! A workload (`workloads/`) is a list of cases, each a system (`systems/`) doing a job on a load.
//! `race` times the cases in turns, and `check` judges all that they write.

mod avro;
mod bench;
mod check;
mod docs;
mod entrant;
mod feed;
mod job;
mod load;
mod observer;
mod order;
mod plot;
mod race;
mod report;
mod results;
mod service;
mod systems;
mod workload;
mod workloads;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use wasmill_e2e::{target_dir, use_binary};

use crate::bench::{Bench, Options};
use crate::results::Results;

/// Runs wasmill's benchmarks, and merges the figures into those of earlier runs.
#[derive(Parser)]
#[command(after_help = workloads::list())]
struct Args {
    /// Workloads and suites; all of them, if none is named
    workloads: Vec<String>,
    #[command(flatten)]
    options: Options,
    /// The wasmill binary to time, if not the one beside this program
    #[arg(long, value_name = "PATH")]
    wasmill: Option<PathBuf>,
    /// Where the figures are kept, if not in target/bench
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Time nothing: write the kept figures into the tables and the plot in docs/
    #[arg(long, conflicts_with = "workloads")]
    docs: bool,
    /// Time nothing: lint the peers' drivers
    #[arg(long, exclusive = true)]
    lint: bool,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let out = args.out.unwrap_or_else(|| target_dir().join("bench"));
    if args.lint {
        return systems::lint();
    }
    let mut results = Results::load(&out)?;
    if args.docs {
        return docs::refresh(&results);
    }
    let workloads = workloads::named(&args.workloads)?;
    if let Some(path) = args.wasmill {
        use_binary(path.canonicalize()?);
    }
    if cfg!(debug_assertions) {
        eprintln!("This is the dev profile: its timings say little about a release build.");
    }
    let is_trial = !args.options.set.is_empty();
    let bench = Bench::new(args.options);
    for workload in &workloads {
        workload.prepare(&bench)?;
    }

    let mut failed = Vec::new();
    for workload in &workloads {
        let began = Instant::now();
        // The harness reports a failure by panicking, and one must not cost all the later figures.
        match catch_unwind(AssertUnwindSafe(|| workload.run(&bench))) {
            Ok(rows) if rows.is_empty() => continue,
            Ok(rows) => results.merge(&workload.name, rows),
            Err(_) => {
                failed.push(workload.name.as_str());
                continue;
            }
        }
        eprintln!("{} took {:.0?}", workload.name, began.elapsed());
        println!("\n{}", report::markdown(&[workload], &results));
        if !is_trial {
            results.save(&out)?;
        }
    }
    ensure!(failed.is_empty(), "these failed: {}", failed.join(", "));
    match is_trial {
        true => eprintln!("The figures of a run with --set are not kept."),
        false => eprintln!("The figures are in {}", out.display()),
    }
    Ok(())
}
