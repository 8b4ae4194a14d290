//! How long a record takes from its producer to a reader of the output, under a steady load.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use crate::bench::Bench;
use crate::entrant::Entrant;
use crate::feed::Feed;
use crate::job::Job;
use crate::load::Load;
use crate::race::turns;
use crate::results::{CPU, PEAK_RSS, RATE, Row};
use crate::systems::{RELAY, WASMILL};
use crate::workload::{Bound, Case, Workload};

/// Ten records each millisecond.
const TICK: Duration = Duration::from_millis(1);
const RECORDS_PER_TICK: u64 = 10;
const WINDOWS_PER_ROUND: u32 = 2;
/// The first part of a round, one in so many, is left out: the reader is only starting.
const RUN_IN: u64 = 10;
const P50: &str = "p50, ms";
const P99: &str = "p99, ms";

pub fn workload() -> Workload {
    let cases = [&WASMILL, &RELAY].map(|system| Case::new(system, Job::Forward, Load::default()));
    let what = "p99 above the relay's, ms";
    Workload::custom("latency", cases, run).target(what, Bound::AtMost(2.0), |results| {
        let p99 = |system| results.median("latency", system, P99);
        Some(p99("wasmill")? - p99("relay")?)
    })
}

fn run(bench: &Bench, cases: &[&Case]) -> Vec<Row> {
    let ticks = (bench.options.window * WINDOWS_PER_ROUND).div_duration_f64(TICK) as u64;
    let mut feed = Feed::new(cases[0].load, RECORDS_PER_TICK);
    let (mut entrants, mut rows) = (Vec::new(), Vec::new());
    for case in cases {
        let mut entrant = Entrant::start(bench, case);
        round(&mut entrant, &mut feed, ticks, &mut Row::new("warm-up"));
        entrants.push(entrant);
        rows.push(Row::new(&case.name));
    }
    for turn in turns(cases.len(), bench.options.rounds) {
        round(&mut entrants[turn], &mut feed, ticks, &mut rows[turn]);
    }
    entrants.into_iter().for_each(Entrant::retire);
    rows
}

fn round(entrant: &mut Entrant, feed: &mut Feed, ticks: u64, row: &mut Row) {
    let records = ticks * RECORDS_PER_TICK;
    let chunks = feed.first(records);
    entrant.reader.check.begin(records);
    let (cpu_before, began) = (entrant.cpu(), Instant::now());
    let mut read = Vec::with_capacity(records as usize);
    let sent = thread::scope(|scope| {
        let input = &entrant.input;
        let send = move |(tick, chunk): (u32, &Vec<_>)| {
            sleep((began + TICK * tick).saturating_duration_since(Instant::now()));
            let now = Instant::now();
            input.append(chunk);
            now
        };
        let sender = scope.spawn(move || (0..).zip(chunks).map(send).collect::<Vec<_>>());
        (entrant.reader).verify(|n, _| read.push((n, Instant::now())));
        sender.join().unwrap()
    });
    let cpu = entrant.cpu() - cpu_before;

    let elapsed = read[read.len() - 1].1 - began;
    let timed = read.iter().filter(|(n, _)| *n >= records / RUN_IN);
    let mut delays: Vec<_> = timed
        .map(|&(n, at)| at - sent[(n / RECORDS_PER_TICK) as usize])
        .collect();
    delays.sort_unstable();
    for (figure, percent) in [(P50, 50), (P99, 99)] {
        row.add(
            figure,
            delays[delays.len() * percent / 100].as_secs_f64() * 1000.0,
        );
    }
    row.add(RATE, records as f64 / elapsed.as_secs_f64());
    row.add(CPU, cpu.as_nanos() as f64 / records as f64);
    row.add(PEAK_RSS, entrant.peak_rss_mib());
}
