//! How a handler that only computes gains from a second core.
//!
//! The broker has no part in it: the whole backlog is fetched first, and nothing is written.

use std::thread::sleep;
use std::time::Instant;

use wasmill_e2e::{Pipeline, Run, Signal, numbered};

use crate::bench::Bench;
use crate::entrant::delete_topics;
use crate::race::turns;
use crate::results::{RATE, Row};
use crate::workload::{Bound, Workload};

/// More than a thread of `bench-compute` does in a second.
const MOST_RATE: f64 = 20_000.0;
const ROWS: [&str; 2] = ["one thread", "two threads"];

pub fn workload() -> Workload {
    let (what, [one, two]) = ("records/s on two, times that on one", ROWS);
    Workload::custom("cores", [], |bench, _| run(bench)).ratio(
        what,
        RATE,
        [two, one],
        Bound::AtLeast(1.7),
    )
}

fn run(bench: &Bench) -> Vec<Row> {
    let (rounds, window) = (bench.options.rounds, bench.options.window);
    // Fetching it takes up to a second.
    let seconds = (window * rounds).as_secs_f64() + 1.0;
    let hosts = [1, 2].map(|threads| start(bench, threads, (seconds * MOST_RATE) as u64 * threads));
    let mut rows = ROWS.map(Row::new);
    for turn in turns(rows.len(), rounds) {
        let (run, _) = &hosts[turn];
        run.signal(Signal::Cont);
        let (before, began) = (run.done(), Instant::now());
        sleep(window);
        let rate = (run.done() - before) as f64 / began.elapsed().as_secs_f64();
        assert!(run.calls_in_flight() > 0, "the backlog was too small");
        run.signal(Signal::Stop);
        rows[turn].add(RATE, rate);
    }
    for (run, pipeline) in hosts {
        run.kill();
        delete_topics(&pipeline);
    }
    rows.into()
}

/// Returns it frozen, with all its records fetched.
fn start(bench: &Bench, threads: u64, records: u64) -> (Run, Pipeline) {
    let mut pipeline = Pipeline::on(bench.kafka(), 1, &[]);
    pipeline.use_guest("bench-compute").unset("output.topics");
    pipeline.set("processing.buffer", "1GiB");
    pipeline.input.send(numbered(0..records, 10_000));
    let mut command = pipeline.command();
    command.env("TOKIO_WORKER_THREADS", threads.to_string());
    let run = Run::start(command.args(["--listen", "127.0.0.1:0"]));
    let has_all = || (run.partitions().iter()).any(|partition| partition["position"] == records);
    run.wait_until("the whole backlog", has_all);
    run.signal(Signal::Stop);
    (run, pipeline)
}
