//! How long partitions stand still when they change hands.

use std::ops::Range;
use std::thread::{self, sleep};
use std::time::{Duration, SystemTime};

use serde_json::Value;
use wasmill_e2e::{Kafka, Pipeline, Run, Stored, now_ms, numbered, unique};

use crate::bench::Bench;
use crate::entrant::{STAMP_ON_ARRIVAL, delete_topics};
use crate::results::Row;

const PARTITIONS: i32 = 4;
/// Just short of the default commit interval, when the most work is waiting to be committed.
const BEFORE_NEXT_COMMIT: Duration = Duration::from_millis(900);
const HEARTBEAT: (&str, &str) = ("kafka.heartbeat.interval.ms", "500");

pub fn run(bench: &Bench) -> Vec<Row> {
    let protocols: [(&str, &[(&str, &str)]); 3] = [
        ("cooperative", &[HEARTBEAT]),
        (
            "eager",
            &[HEARTBEAT, ("kafka.partition.assignment.strategy", "range")],
        ),
        // Here the broker sets the heartbeat, and the test broker's is 500 ms too.
        (
            "consumer (KIP-848)",
            &[("kafka.group.protocol", "consumer")],
        ),
    ];
    let row = |(protocol, settings)| {
        let mut row = Row::new(protocol);
        measure(
            bench.kafka(),
            settings,
            bench.options.rounds.min(3),
            &mut row,
        );
        row
    };
    protocols.map(row).into()
}

fn measure(kafka: &Kafka, settings: &[(&str, &str)], rounds: u32, row: &mut Row) {
    let name = unique("bench");
    let input = kafka.create_topic(&format!("{name}.in"), PARTITIONS, &[]);
    let output = kafka.create_topic(&name, PARTITIONS, &[STAMP_ON_ARRIVAL]);
    let mut pipeline = Pipeline::between(&name, input, output);
    for &(path, value) in settings {
        pipeline.set(path, value);
    }

    let stayer = pipeline.start();
    let (mut joins, mut leaves) = (Vec::new(), Vec::new());
    with_trickle(&pipeline, || {
        await_flow(&pipeline, &[&stayer]);
        for _ in 0..rounds {
            let start = await_late_in_commit_interval(&stayer);
            let visitor = pipeline.start();
            joins.push(start..await_flow(&pipeline, &[&stayer, &visitor]));

            let start = await_late_in_commit_interval(&visitor);
            visitor.stop();
            leaves.push(start..await_flow(&pipeline, &[&stayer]));
        }
    });
    stayer.wait_until("the end of the input", || pipeline.caught_up());
    let (revokes, releases) = (
        stayer.logs("partitions revoked"),
        stayer.logs("partitions released"),
    );
    stayer.stop();

    pipeline.history().tally().assert_faultless();
    let outputs = pipeline.output.read();
    delete_topics(&pipeline);
    for (revoke, release) in revokes.iter().zip(&releases) {
        row.add(
            "revoke to release, ms",
            logged_at(release) - logged_at(revoke),
        );
    }
    for (join, leave) in joins.iter().zip(&leaves) {
        row.add("standstill on a join, ms", longest_gap(&outputs, join));
        row.add("standstill on SIGTERM, ms", longest_gap(&outputs, leave));
    }
}

/// When a log line was written, in milliseconds since the Unix epoch.
pub fn logged_at(line: &Value) -> f64 {
    let time = humantime::parse_rfc3339(line["timestamp"].as_str().unwrap()).unwrap();
    let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap();
    since.as_secs_f64() * 1000.0
}

/// Runs `work` while every partition gets a record about every 10 ms.
pub fn with_trickle(pipeline: &Pipeline, work: impl FnOnce() + Send) {
    let writer = pipeline.input.writer(&[]);
    thread::scope(|scope| {
        let worker = scope.spawn(work);
        for round in (0..).take_while(|_| !worker.is_finished()) {
            writer.send(numbered(round * 40..(round + 1) * 40, 40));
        }
    });
}

/// Waits until the members share all partitions and each has new output. Returns the time.
fn await_flow(pipeline: &Pipeline, members: &[&Run]) -> i64 {
    let share = PARTITIONS as usize / members.len();
    let settled = || {
        members
            .iter()
            .all(|member| member.partitions().len() == share)
    };
    members[0].wait_until("the group to settle", settled);
    for partition in 0..PARTITIONS {
        let end = pipeline.output.offsets(partition).end;
        members[0].wait_until("output", || pipeline.output.offsets(partition).end > end);
    }
    now_ms()
}

fn await_late_in_commit_interval(member: &Run) -> i64 {
    let commits = || member.metric("wasmill_commits_total");
    let before = commits();
    member.wait_until("a commit", || commits() > before);
    sleep(BEFORE_NEXT_COMMIT);
    now_ms()
}

/// The longest time between two outputs of one partition, of those that end within the window.
pub fn longest_gap(outputs: &[Stored], window: &Range<i64>) -> f64 {
    let pairs = outputs
        .windows(2)
        .filter(|pair| pair[0].partition == pair[1].partition);
    let times = pairs.filter_map(|pair| pair[0].timestamp.zip(pair[1].timestamp));
    let gaps = times
        .filter(|(_, end)| window.contains(end))
        .map(|(start, end)| end - start);
    gaps.max().expect("the window ends after new output") as f64
}
