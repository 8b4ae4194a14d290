//! Runs many seeds, or prints the trace of one.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Instant;
use std::{env, thread};

use wasmill_sim::simulate;

const USAGE: &str = "\
Usage: cargo xtask sim [--seeds N] [--seed S]

  --seeds N    run N seeds on every core, from S or from 0 (default: a million)
  --seed S     alone: print the trace of that seed";

/// Each thread gives up after this many failing seeds.
const MOST_FAILURES: usize = 10;

fn main() -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    let passed = match parse(&args) {
        Some((None, Some(seed))) => replay(seed),
        Some((count, first)) => explore(first.unwrap_or(0), count.unwrap_or(1_000_000)),
        None => {
            eprintln!("error: cannot read `{}`\n\n{USAGE}", args.join(" "));
            false
        }
    };
    ExitCode::from(u8::from(!passed))
}

fn parse(args: &[String]) -> Option<(Option<u64>, Option<u64>)> {
    let (mut count, mut seed) = (None, None);
    for pair in args.chunks(2) {
        let number = Some(pair.get(1)?.parse().ok()?);
        match pair[0].as_str() {
            "--seeds" => count = number,
            "--seed" => seed = number,
            _ => return None,
        }
    }
    Some((count, seed))
}

fn replay(seed: u64) -> bool {
    let outcome = simulate(seed, true);
    // A reader that stops early, as `head` does, is no error.
    let _ = io::stdout().write_all(outcome.trace.as_bytes());
    for finding in &outcome.findings {
        eprintln!("seed {seed}: {finding}");
    }
    outcome.findings.is_empty()
}

#[derive(Default)]
struct Totals {
    seeds: u64,
    failures: usize,
    reached: BTreeMap<&'static str, u64>,
}

fn explore(first: u64, count: u64) -> bool {
    let started = Instant::now();
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let seeds = |thread| {
        (first..first.saturating_add(count))
            .skip(thread)
            .step_by(threads)
    };
    let mut all = Totals::default();
    thread::scope(|scope| {
        let spawn = |thread| scope.spawn(move || run_seeds(seeds(thread)));
        for handle in (0..threads).map(spawn).collect::<Vec<_>>() {
            let totals = handle.join().expect("a seed's panic is caught");
            all.seeds += totals.seeds;
            all.failures += totals.failures;
            for (what, seeds) in totals.reached {
                *all.reached.entry(what).or_default() += seeds;
            }
        }
    });
    for (what, seeds) in &all.reached {
        println!("{seeds:>9}  {what}");
    }
    let rate = all.seeds as f64 / started.elapsed().as_secs_f64();
    println!(
        "{} seeds, {rate:.0} a second, {} failed",
        all.seeds, all.failures
    );
    if all.failures > 0 {
        println!("`cargo xtask sim --seed S` replays one");
    }
    all.failures == 0
}

fn run_seeds(seeds: impl Iterator<Item = u64>) -> Totals {
    let mut totals = Totals::default();
    for seed in seeds {
        let outcome = simulate(seed, false);
        totals.seeds += 1;
        for what in outcome.reached {
            *totals.reached.entry(what).or_default() += 1;
        }
        if let Some(finding) = outcome.findings.first() {
            println!("seed {seed}: {finding}");
            totals.failures += 1;
            if totals.failures == MOST_FAILURES {
                break;
            }
        }
    }
    totals
}
