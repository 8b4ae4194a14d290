//! How fast state comes back from its changelog, and in how much memory.

use std::fs;

use wasmill_e2e::{Pipeline, Record, Topic, batch, count_entry, now_ms};

use super::handover::logged_at;
use crate::bench::Bench;
use crate::entrant::delete_topics;
use crate::results::{CPU, MIB, PEAK_RSS, RATE, RECORDS, Row};
use crate::workload::Workload;

const PARTITIONS: u64 = 8;
/// For each second of `--window`.
const KEYS: f64 = 10_000_000.0;
const KEYS_PER_BATCH: u64 = 1000;
/// How many keys are counted on after each restore, to see that it was right.
const SAMPLES: u64 = 100;

pub fn workloads() -> Vec<Workload> {
    vec![Workload::custom("restore", [], |bench, _| run(bench))]
}

fn run(bench: &Bench) -> Vec<Row> {
    let chunk = PARTITIONS * KEYS_PER_BATCH;
    let chunks = ((KEYS * bench.options.window.as_secs_f64()) as u64).div_ceil(chunk);
    let keys = chunks.max(1) * chunk;
    let mut pipeline = Pipeline::on(bench.kafka(), PARTITIONS as i32, &[]);
    let changelog = pipeline.use_counter().name;
    let compact = [("cleanup.policy", "compact")];
    let changelog = (bench.kafka()).create_topic(&changelog, PARTITIONS as i32, &compact);
    fill(&changelog, keys);
    (0..PARTITIONS as i32).for_each(|partition| pipeline.commit(partition, &Default::default()));

    let (mut empty, mut same) = (Row::new("wasmill"), Row::new("wasmill-same-disk"));
    let mut starts = 0..;
    for _ in 0..bench.options.rounds.min(3) {
        _ = fs::remove_dir_all(pipeline.state_dir());
        for (row, start) in [&mut empty, &mut same].into_iter().zip(&mut starts) {
            restore(&pipeline, keys, start, row);
        }
    }
    delete_topics(&pipeline);
    vec![empty, same]
}

/// Sixteen bytes, in no order. Key `n` is in partition `n % PARTITIONS`, with a count of `n`.
fn key(n: u64) -> String {
    format!("{:016x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

fn fill(changelog: &Topic, keys: u64) {
    let (bulk, now) = (changelog.bulk(), now_ms());
    for first in (0..keys).step_by((PARTITIONS * KEYS_PER_BATCH) as usize) {
        let batch_of = |partition: u64| {
            let numbers = (0..KEYS_PER_BATCH).map(|index| first + index * PARTITIONS + partition);
            let entries = numbers.map(|n| count_entry(key(n), n, PARTITIONS as u8).at(now));
            (partition as i32, batch(&Vec::from_iter(entries)))
        };
        bulk.append(&Vec::from_iter((0..PARTITIONS).map(batch_of)));
    }
}

/// `start` is the number of restores before this one.
fn restore(pipeline: &Pipeline, keys: u64, start: u64, row: &mut Row) {
    let run = pipeline.start();
    let granted = logged_at(&run.wait_for_log("partitions granted"));
    let restored = run.wait_for("every partition's state", || {
        let lines = run.logs("state restored");
        lines.get(PARTITIONS as usize - 1).map(logged_at)
    });
    let seconds = (restored - granted) / 1000.0;
    row.add(RECORDS, keys as f64);
    row.add("seconds", seconds);
    row.add(RATE, keys as f64 / seconds);
    row.add(CPU, run.cpu().as_nanos() as f64 / keys as f64);
    row.add(PEAK_RSS, run.peak_rss_bytes().unwrap_or(0) as f64 / MIB);

    let samples = (0..SAMPLES).map(|index| index * (keys / SAMPLES - 1));
    let writer = pipeline.input.writer(&[]);
    for n in samples.clone() {
        writer.send_to(Some((n % PARTITIONS) as i32), [Record::new(key(n), "")]);
    }
    run.wait_until("the samples' counts", || run.done() == SAMPLES);
    run.stop();
    let outputs = pipeline.output.read();
    for n in samples {
        let mut of_key = outputs
            .iter()
            .filter(|output| output.key == Some(key(n).into()));
        let count = of_key.next_back().and_then(|output| output.text());
        assert_eq!(count, Some(&*(n + start + 1).to_string()), "key {n}");
    }
}
