//! How long an operator waits: for the status of a wide topic, and for a long list of dead letters.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::Value;
use wasmill_core::OffsetMap;
use wasmill_e2e::{Pipeline, Record, StoredCommit, numbered, peak_rss_bytes, unique, wasmill};

use crate::bench::Bench;
use crate::results::{MIB, PEAK_RSS, Row};
use crate::workload::{Bound, Workload};

const NAME: &str = "operations";
const SECONDS: &str = "seconds";
const STATUS: &str = "status, 1,000 partitions";
const PARTITIONS: i32 = 1_000;
const LISTS: [(&str, usize); 2] = [
    ("list 250,000 dead letters", 250_000),
    ("list 1,000,000 dead letters", 1_000_000),
];

pub fn workloads() -> Vec<Workload> {
    let both = |bench: &Bench, _: &[&_]| {
        [vec![status(bench)], lists(bench)]
            .into_iter()
            .flatten()
            .collect()
    };
    let workload = Workload::custom(NAME, [], both)
        .target("seconds for status", Bound::AtMost(2.0), |results| {
            results.median(NAME, STATUS, SECONDS)
        })
        .ratio(
            "memory for four times the letters",
            PEAK_RSS,
            [LISTS[1].0, LISTS[0].0],
            Bound::AtMost(1.25),
        );
    vec![workload]
}

fn command(pipeline: &Pipeline, args: &[&str]) -> Command {
    let mut command = wasmill();
    command.args(args).arg(pipeline.manifest_file());
    command
}

/// Every partition has a hole, so every one has a map to decode and a record to fetch.
fn status(bench: &Bench) -> Row {
    let (kafka, name) = (bench.kafka(), unique(NAME));
    let create = |role, partitions| kafka.create_topic(&format!("{name}.{role}"), partitions, &[]);
    let pipeline = Pipeline::between(&name, create("in", PARTITIONS), create("out", 1));
    pipeline.input.send(numbered(0..100_000, 100_000));
    let map = OffsetMap {
        done: Vec::from_iter([3..10, 11..20]),
        ..OffsetMap::default()
    };
    let commit = StoredCommit {
        offset: 2,
        leader_epoch: None,
        metadata: map.encode(2).into_bytes(),
    };
    (0..PARTITIONS).for_each(|partition| pipeline.commit(partition, &commit));

    let mut row = Row::new(STATUS);
    for _ in 0..bench.options.rounds.min(3) {
        let (mut command, began) = (command(&pipeline, &["status", "--json"]), Instant::now());
        let output = command.output().unwrap();
        row.add(SECONDS, began.elapsed().as_secs_f64());
        let status: Value = serde_json::from_slice(&output.stdout).unwrap();
        let is_whole = |p: &&Value| p["holes"] == 2 && p["oldest_age_ms"].is_number();
        let whole = status["partitions"]
            .as_array()
            .unwrap()
            .iter()
            .filter(is_whole);
        assert_eq!(whole.count(), PARTITIONS as usize);
    }
    // Or its partitions would burden the broker during later workloads.
    pipeline.input.delete();
    row
}

fn lists(bench: &Bench) -> Vec<Row> {
    let pipeline = Pipeline::on(bench.kafka(), 1, &[]);
    // One letter is wasmill's own, and the others are its copies with keys of their own.
    pipeline
        .input
        .send([Record::new("k", [b'x'; 100]).with_header("do", "reject")]);
    pipeline.run_to_end();
    let letter = pipeline.dead_letters.read().remove(0).record;
    let copy = |n: usize| Record {
        key: Some(format!("key-{n}").into()),
        ..letter.clone()
    };
    let writer = pipeline.dead_letters.writer(&[("linger.ms", "50")]);
    writer.send((1..LISTS[1].1).map(copy));

    let list = |(name, letters): (&str, usize)| {
        let limit = letters.to_string();
        let mut command = command(&pipeline, &["dead-letters", "list", "--limit", &limit]);
        let (mut row, began) = (Row::new(name), Instant::now());
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let (mut lines, mut peak) = (0, 0);
        for line in BufReader::new(child.stdout.take().unwrap()).split(b'\n') {
            lines += usize::from(line.unwrap().ends_with(b"told to reject"));
            if lines % 10_000 == 0 {
                peak = peak.max(peak_rss_bytes(child.id()).unwrap_or(0));
            }
        }
        assert!(child.wait().unwrap().success());
        assert_eq!(lines, letters);
        row.add(SECONDS, began.elapsed().as_secs_f64());
        row.add(PEAK_RSS, peak as f64 / MIB);
        row
    };
    LISTS.map(list).into()
}
