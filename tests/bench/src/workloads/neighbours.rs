//! A quiet tenant alone on a host, and beside four that do their worst.

use std::thread::sleep;
use std::time::Instant;

use wasmill_e2e::{Deployed, Fleet, Record, Run, Stored, numbered};

use crate::bench::Bench;
use crate::entrant::{STAMP_ON_ARRIVAL, delete_topics};
use crate::results::{RATE, Results, Row};
use crate::workload::{Bound, Workload};

/// A guest, and the order that it gets as each record's value and `do` header.
const NOISE: [(&str, &str); 4] = [
    ("puppet", "spin"),
    ("puppet", "hog"),
    ("puppet", "trap"),
    ("probe", "flood log"),
];
const TENANTS: u64 = NOISE.len() as u64 + 1;
/// About what the quiet tenant does in a second when it is alone.
const ROUGH_RATE: f64 = 20_000.0;
const TRICKLE_PER_SECOND: u64 = 500;
const ROWS: [&str; 2] = ["alone", "beside four"];
const P99: &str = "p99, ms";

pub fn workload() -> Workload {
    let median = |results: &Results, row, figure| results.median("neighbours", row, figure);
    let share = move |results: &Results| {
        let [alone, beside] = ROWS.map(|row| median(results, row, RATE));
        Some(100.0 * beside? / (alone? / TENANTS as f64))
    };
    Workload::custom("neighbours", [], |bench, _| run(bench)).target(
        "records/s, % of a fifth of those alone",
        Bound::AtLeast(90.0),
        share,
    )
}

fn run(bench: &Bench) -> Vec<Row> {
    let mut fleet = Fleet::on(bench.kafka());
    let tenants: Vec<_> = (0..TENANTS).map(|_| fleet.add_tenant()).collect();
    for tenant in &tenants {
        fleet.grant(tenant, "quotas.memory", "256MiB");
    }
    let host = fleet.serve();
    let mut quiet = fleet.pipeline(&tenants[0], "quiet", 4);
    quiet.output.configure(&[STAMP_ON_ARRIVAL]);
    quiet.use_guest("bench-compute");
    quiet.deploy();
    let noisy = (tenants[1..].iter().zip(NOISE))
        .map(|(tenant, (guest, _))| deploy_noisy(fleet.pipeline(tenant, "noisy", 1), guest));
    let noisy: Vec<_> = noisy.collect();

    let burst = (ROUGH_RATE * bench.options.window.as_secs_f64()) as u64;
    let [mut alone, mut beside] = ROWS.map(Row::new);
    measure(bench, &host, &quiet, burst, &mut alone);
    for (pipeline, (_, order)) in noisy.iter().zip(NOISE) {
        let record = |n: u32| Record::new(n.to_string(), order).with_header("do", order);
        pipeline.input.send((0..256).map(record));
        let errors = format!("wasmill_guest_errors_total{{tenant={:?}}}", pipeline.tenant);
        host.wait_until("the noise", || host.metric(&errors) > 0);
    }
    let cpu = |tenant| {
        host.reading(&format!(
            "wasmill_tenant_cpu_seconds_total{{tenant={tenant:?}}}"
        ))
    };
    let (before, began) = (Vec::from_iter(tenants.iter().map(cpu)), Instant::now());
    measure(bench, &host, &quiet, burst / 4, &mut beside);
    let mut rows = vec![alone, beside];
    for ((tenant, before), (_, order)) in tenants.iter().zip(before).skip(1).zip(NOISE) {
        let mut row = Row::new(&format!("the neighbour told to {order}"));
        let cores = (cpu(tenant) - before) / began.elapsed().as_secs_f64();
        row.add("CPU, % of a core", 100.0 * cores);
        rows.push(row);
    }

    let letters = host.metric(r#"wasmill_records_total{outcome="dead_letter"}"#);
    assert_eq!(letters, 0, "a record was given up");
    host.kill();
    (noisy.iter().chain([&quiet])).for_each(|pipeline| delete_topics(pipeline));
    rows
}

/// Its records fail for ever, as fast as they can.
fn deploy_noisy(mut pipeline: Deployed, guest: &str) -> Deployed {
    (pipeline.use_guest(guest))
        .set("retry.attempts", "unlimited")
        .set("retry.hold-after", "never")
        .set("retry.max-backoff", "1ms")
        .set("limits.timeout", "200ms");
    pipeline.deploy();
    pipeline
}

fn measure(bench: &Bench, host: &Run, quiet: &Deployed, burst: u64, row: &mut Row) {
    for _ in 0..bench.options.rounds.min(3) {
        let times = pass(host, quiet, || quiet.input.send(numbered(0..burst, 10_000)));
        let first_sent = times.iter().map(|(sent, _)| sent).min().unwrap();
        let last_written = times.iter().map(|(_, written)| written).max().unwrap();
        row.add(
            RATE,
            1000.0 * burst as f64 / (last_written - first_sent) as f64,
        );

        let trickle = || quiet.with_traffic(TRICKLE_PER_SECOND, || sleep(bench.options.window));
        let times = pass(host, quiet, trickle).into_iter();
        let mut delays: Vec<_> = times.map(|(sent, written)| written - sent).collect();
        delays.sort_unstable();
        for (figure, percent) in [("p50, ms", 50), (P99, 99)] {
            row.add(figure, delays[delays.len() * percent / 100] as f64);
        }
    }
}

/// For each record that `send` writes, its timestamp and that of its output.
fn pass(host: &Run, quiet: &Deployed, send: impl FnOnce()) -> Vec<(i64, i64)> {
    send();
    let written = quiet.input.written();
    host.wait_until("the outputs", || quiet.output.written() >= written);
    host.wait_until("the commit", || quiet.caught_up());
    let [inputs, outputs] = [&quiet.input, &quiet.output].map(|topic| {
        let mut records = topic.read();
        for partition in 0..topic.partitions() {
            topic.delete_before(partition, topic.offsets(partition).end);
        }
        // The sort is stable, so each key's records stay in the order of their log.
        records.sort_by(|a, b| a.key.cmp(&b.key));
        records
    });
    let values = |records: &[Stored]| Vec::from_iter(records.iter().map(|r| r.value.clone()));
    assert!(values(&inputs) == values(&outputs), "the outputs are wrong");
    let times = inputs.iter().zip(&outputs);
    (times.map(|(input, output)| input.timestamp.zip(output.timestamp).unwrap())).collect()
}
