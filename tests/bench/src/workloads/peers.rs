//! wasmill beside the systems that a team might choose instead.

use super::{footprint, latency};
use crate::job::Job;
use crate::load::{Keys, Load, Records, Values};
use crate::results::{CPU, RATE, RECORDS};
use crate::systems::{
    BENTO, KAFKA_STREAMS, PARALLEL_CONSUMER, RELAY, System, WASMILL, WASMILL_EXACTLY_ONCE,
};
use crate::workload::Bound::{AtLeast, AtMost};
use crate::workload::{Bound, Case, Workload};

const PEERS: [(&System, f64); 3] = [
    (&KAFKA_STREAMS, 2.0),
    (&BENTO, 4.0),
    (&PARALLEL_CONSUMER, 5.0),
];
const CONCURRENCY: &str = "processing.concurrency";

pub fn workloads() -> Vec<Workload> {
    let forward_100 = forward("forward-100", 100, &[&RELAY, &WASMILL_EXACTLY_ONCE]);
    let wait = waiting("wait", Job::Wait, 2500, &[&WASMILL_EXACTLY_ONCE]);
    vec![
        exactly_once_keeps(forward_100, 0.8),
        forward("forward-1k", 1024, &[&RELAY]),
        computing("json", Job::Json, Values::Orders, &[]),
        avro(),
        count(),
        exactly_once_keeps(wait, 0.9),
        waiting("http", Job::Http, 600, &[]),
        skew(),
        latency::workload(),
        footprint::workload(),
    ]
}

fn forward(name: &str, bytes: usize, others: &[&'static System]) -> Workload {
    computing(name, Job::Forward, Values::Text(bytes), others).ratio(
        "CPU per record, times the relay's",
        CPU,
        ["wasmill", "relay"],
        AtMost(1.25),
    )
}

fn exactly_once_keeps(workload: Workload, share: f64) -> Workload {
    let rows = [WASMILL_EXACTLY_ONCE.name, WASMILL.name];
    let what = "records/s exactly once, times at least once";
    workload.ratio(what, RATE, rows, AtLeast(share))
}

fn avro() -> Workload {
    let load = Load {
        values: Values::AvroOrders,
        ..Load::default()
    };
    let cases = [&WASMILL, &KAFKA_STREAMS].map(|system| Case::new(system, Job::Avro, load));
    cheaper_than(Workload::race("avro", cases), KAFKA_STREAMS.name, 1.0)
}

/// State makes exactly-once the default, with a commit every 100 ms. wasmill keeps state on disk,
/// so the target is set against Kafka Streams' store on disk.
fn count() -> Workload {
    let load = Load {
        keys: Keys::Even(100_000),
        ..Load::default()
    };
    let streams = Case::new(&KAFKA_STREAMS, Job::Count, load);
    let in_memory = streams.clone().set("store", "memory");
    let cases = [
        Case::new(&WASMILL, Job::Count, load).set("allow.state", true),
        streams,
        in_memory.suffixed("in-memory"),
    ];
    cheaper_than(Workload::race("count", cases), KAFKA_STREAMS.name, 2.0).ratio(
        "records per CPU-second, times kafka-streams-in-memory",
        CPU,
        ["kafka-streams-in-memory", "wasmill"],
        Bound::None,
    )
}

fn computing(name: &str, job: Job, values: Values, others: &[&'static System]) -> Workload {
    let load = Load {
        values,
        ..Load::default()
    };
    let systems = [&[&WASMILL], others, &PEERS.map(|(peer, _)| peer)].concat();
    let cases = systems.iter().map(|system| Case::new(system, job, load));
    (PEERS.iter()).fold(Workload::race(name, cases), |workload, &(peer, times)| {
        cheaper_than(workload, peer.name, times)
    })
}

fn cheaper_than(workload: Workload, peer: &str, times: f64) -> Workload {
    let what = format!("records per CPU-second, times {peer}");
    workload.ratio(&what, CPU, [peer, "wasmill"], AtLeast(times))
}

fn one_partition(keys: Keys) -> Load {
    Load {
        keys,
        partitions: 1,
        ..Load::default()
    }
}

fn waiting(name: &str, job: Job, concurrency: u32, others: &[&'static System]) -> Workload {
    let load = one_partition(Keys::Even(10_000));
    let ours = [&[&WASMILL], others].concat();
    let ours =
        (ours.iter()).map(|system| Case::new(system, job, load).set(CONCURRENCY, concurrency));
    Workload::race(name, ours.chain([Case::new(&PARALLEL_CONSUMER, job, load)])).ratio(
        "records/s, times parallel-consumer",
        RATE,
        ["wasmill", "parallel-consumer"],
        AtLeast(2.0),
    )
}

/// No order-keeping system can beat the hottest key's calls made one after another. A timer
/// overshoots, so their length is measured, on a load with one key.
fn skew() -> Workload {
    let load = one_partition(Keys::Zipf(10_000));
    let lone = Case::new(&WASMILL, Job::Wait, one_partition(Keys::Even(1)));
    let cases = [
        Case::new(&WASMILL, Job::Wait, load).share(2000),
        lone.suffixed("one-key").share(50),
    ];
    let what = "records/s, as a share of the hottest key's bound";
    Workload::race("skew", cases).target(what, AtLeast(0.9), move |results| {
        let median = |row, figure| results.median("skew", row, figure);
        let (count, records) = (median("wasmill", RECORDS)?, Records::new(load));
        let hottest = (0..count as u64).filter(|&n| records.key(n) == Some(0));
        let bound = median("wasmill-one-key", RATE)? * count / hottest.count() as f64;
        Some(median("wasmill", RATE)? / bound)
    })
}
