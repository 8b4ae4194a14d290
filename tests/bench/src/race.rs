//! Times cases in turns, in bursts.
//!
//! Each case's process lives through all rounds. For a burst it is frozen while its share of the
//! load is written, so that it wakes, warm, to a backlog, and nothing else runs while it works.

use std::thread::sleep;
use std::time::{Duration, Instant};

use wasmill_e2e::{Signal, now_ms, wait_until};

use crate::bench::Bench;
use crate::entrant::Entrant;
use crate::feed::Feed;
use crate::job::Job;
use crate::results::{CPU, PEAK_RSS, RATE, RECORDS, Row};
use crate::workload::Case;

const MOST_SHARE_BYTES: u64 = 1 << 30;
/// How many times larger one warming burst may be than the last, whose rate may have misled.
const MOST_GROWTH: u64 = 8;
/// The first ones are small, and one delay in them would end the search for the share.
const FEWEST_WARMING_BURSTS: u32 = 3;
/// How often the broker is asked whether the outputs are in.
const POLL: Duration = Duration::from_millis(20);
/// For the answers to the last outputs, which are part of the work.
const LAST_ANSWERS: Duration = Duration::from_millis(20);
/// How long a burst may go without a new output.
const STANDSTILL: Duration = Duration::from_secs(30);
const MAPS: &str = "commits with a map, %";

#[derive(Clone, Copy)]
pub struct Pace {
    pub rounds: u32,
    pub window: Duration,
}

pub fn run(bench: &Bench, cases: &[&Case], pace: Pace) -> Vec<Row> {
    let mut feeds: Vec<Feed> = Vec::new();
    let mut racers = Vec::new();
    for case in cases {
        let new = Feed::new(case.load, case.share.unwrap_or(u64::MAX));
        let same = |old: &Feed| (old.load(), old.chunk_records) == (case.load, new.chunk_records);
        let feed = feeds.iter().position(same).unwrap_or(feeds.len());
        if feed == feeds.len() {
            feeds.push(new);
        }
        let mut racer = Racer {
            entrant: Entrant::start(bench, case),
            feed,
            share: feeds[feed].chunk_records,
            rejected: 0,
            row: Row::new(&case.name),
            verbose: bench.options.verbose,
        };
        racer.warm_up(&mut feeds[feed], pace.window);
        racers.push(racer);
    }
    for turn in turns(racers.len(), pace.rounds) {
        let racer = &mut racers[turn];
        racer.measure(&mut feeds[racer.feed]);
    }
    let finish = |racer: Racer| {
        racer.entrant.retire();
        racer.row
    };
    racers.into_iter().map(finish).collect()
}

/// Whose turn it is. Changing who goes first spreads any drift evenly.
pub fn turns(count: usize, rounds: u32) -> impl Iterator<Item = usize> {
    (0..rounds as usize).flat_map(move |round| (round..round + count).map(move |n| n % count))
}

struct Racer {
    entrant: Entrant,
    feed: usize,
    /// How many records a burst has.
    share: u64,
    rejected: u64,
    row: Row,
    verbose: bool,
}

struct Burst {
    elapsed: Duration,
    cpu: Duration,
    /// Whether a commit had an offset map, now and then, if the load has slow records.
    maps: Vec<bool>,
}

impl Racer {
    /// Runs bursts until the system is warm and a burst lasts about a window.
    fn warm_up(&mut self, feed: &mut Feed, window: Duration) {
        // The first includes the start.
        self.burst(feed);
        let chunk = feed.chunk_records;
        let whole_chunks = |records: u64| records.div_ceil(chunk).max(1) * chunk;
        if let Some(share) = self.entrant.case.share {
            self.share = whole_chunks(share);
            self.burst(feed);
            return;
        }
        let case = &self.entrant.case;
        let bytes = case.load.record_bytes() as u64 * u64::from(case.job.copies(1).max(1));
        let mut cold = window * case.system.warm_up_windows;
        for bursts in 1.. {
            let elapsed = self.burst(feed).elapsed;
            let fitting = (self.share as f64 * window.div_duration_f64(elapsed)) as u64;
            let last = self.share;
            self.share =
                whole_chunks((fitting.min(last * MOST_GROWTH)).min(MOST_SHARE_BYTES / bytes));
            cold = cold.saturating_sub(elapsed);
            if cold.is_zero() && bursts >= FEWEST_WARMING_BURSTS && self.share <= 2 * last {
                return;
            }
        }
    }

    fn measure(&mut self, feed: &mut Feed) {
        let Burst { elapsed, cpu, maps } = self.burst(feed);
        let records = self.share as f64;
        self.row.add(RATE, records / elapsed.as_secs_f64());
        self.row.add(CPU, cpu.as_nanos() as f64 / records);
        self.row.add(PEAK_RSS, self.entrant.peak_rss_mib());
        self.row.add(RECORDS, records);
        if !maps.is_empty() {
            let with_map = maps.iter().filter(|&&has_map| has_map).count();
            (self.row).add(MAPS, 100.0 * with_map as f64 / maps.len() as f64);
        }
    }

    fn burst(&mut self, feed: &mut Feed) -> Burst {
        let (entrant, records) = (&mut self.entrant, self.share);
        let outputs = entrant.reader.check.begin(records);
        let chunks = feed.first(records);
        entrant.run.signal(Signal::Stop);
        for chunk in chunks {
            entrant.input.append(chunk);
        }
        let end = entrant.output.stable_offsets() + outputs as i64;
        let calls_before = entrant.service.as_ref().map(|service| service.calls());

        let (cpu_before, began) = (entrant.cpu(), now_ms());
        entrant.run.signal(Signal::Cont);
        let maps = await_outputs(entrant, end);
        sleep(LAST_ANSWERS);
        let cpu = entrant.cpu() - cpu_before;

        let mut ended = began + 1;
        (entrant.reader).verify(|_, arrival| ended = ended.max(arrival));
        if let Some((service, before)) = entrant.service.as_ref().zip(calls_before) {
            assert_eq!(
                service.calls() - before,
                records,
                "one call for each record"
            );
        }
        if entrant.case.job == Job::Reject {
            self.rejected += records - outputs;
            let letters = || entrant.pipeline.dead_letters.written() as u64;
            wait_until("the dead letters", || letters() == self.rejected);
        }
        // A filter may still be passing over the last records.
        if entrant.case.job != Job::Filter {
            entrant.input.clear();
        }
        entrant.delete_checked_outputs();

        let elapsed = Duration::from_millis((ended - began) as u64);
        if self.verbose {
            eprintln!(
                "{} (process {}): {records} records in {elapsed:?}, {:.0} a second, {} ns each",
                entrant.case.name,
                entrant.run.id(),
                records as f64 / elapsed.as_secs_f64(),
                cpu.as_nanos() / u128::from(records),
            );
        }
        Burst { elapsed, cpu, maps }
    }
}

/// Waits until the output has so many offsets, or stands still, which the check then explains.
fn await_outputs(entrant: &Entrant, end: i64) -> Vec<bool> {
    let mut maps = Vec::new();
    let mut progress = (0, Instant::now());
    let mut last_commit = None;
    while progress.0 < end && progress.1.elapsed() < STANDSTILL {
        assert!(entrant.run.is_running(), "{} exited", entrant.case.name);
        sleep(POLL);
        let offsets = entrant.output.stable_offsets();
        if offsets > progress.0 {
            progress = (offsets, Instant::now());
        }
        if entrant.case.load.slow_every.is_some()
            && let Some(commit) = entrant.pipeline.committed(0)
            && last_commit
                .replace(commit.offset)
                .is_some_and(|last| last < commit.offset)
        {
            maps.push(!commit.claims(0).done.is_empty());
        }
    }
    maps
}
