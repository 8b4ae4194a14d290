//! What a host takes to keep 200 pipelines that have nothing to do.

use std::fs;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use wasmill_e2e::{Deployed, Fleet, Run, numbered};

use crate::bench::Bench;
use crate::entrant::{STAMP_ON_ARRIVAL, delete_topics};
use crate::results::{Results, Row};
use crate::workload::Bound::AtMost;
use crate::workload::Workload;

const TENANTS: usize = 10;
const PIPELINES_EACH: usize = 20;
const PIPELINES: usize = TENANTS * PIPELINES_EACH;
/// For the last commits, and for what follows them.
const SETTLING: Duration = Duration::from_secs(3);
/// A pipeline looks at its logs' ends this often, so each does that once while it is timed.
const SURVEY_INTERVAL: Duration = Duration::from_secs(15);
const HOST: &str = "the host";
const RSS: &str = "RSS, MiB";
const IDLE: &str = "idle CPU, % of a core";

pub fn workload() -> Workload {
    let total = |figure| move |results: &Results| results.median("many-pipelines", HOST, figure);
    Workload::custom("many-pipelines", [], |bench, _| run(bench))
        .target(RSS, AtMost(1024.0), total(RSS))
        .target(IDLE, AtMost(10.0), total(IDLE))
}

fn run(bench: &Bench) -> Vec<Row> {
    let mut fleet = Fleet::on(bench.kafka());
    let tenants: Vec<_> = (0..TENANTS).map(|_| fleet.add_tenant()).collect();
    let host = fleet.serve();
    // A tenant's pipelines have the same topics, so that the broker is not what is measured.
    let deploy_all = |tenant| {
        let mut pipeline = fleet.pipeline(tenant, "small", 1);
        pipeline.output.configure(&[STAMP_ON_ARRIVAL]);
        let letters = pipeline.dead_letters.name.clone();
        (pipeline.use_guest("forward")).set("output.dead-letters", letters);
        for n in 0..PIPELINES_EACH {
            pipeline.set("name", format!("small-{n}"));
            pipeline.deploy();
        }
        pipeline
    };
    let deployed: Vec<_> = thread::scope(|scope| {
        let deployers = Vec::from_iter(tenants.iter().map(|t| scope.spawn(|| deploy_all(t))));
        deployers.into_iter().map(|d| d.join().unwrap()).collect()
    });
    let pass = |pipeline: &Deployed| {
        pipeline.input.send(numbered(0..1, 1));
        let outputs = pipeline.input.written() * PIPELINES_EACH as i64;
        host.wait_until("the outputs", || pipeline.output.written() == outputs);
    };
    deployed.iter().for_each(pass);

    sleep(SETTLING);
    let (cpu_before, began) = (host.cpu(), Instant::now());
    sleep(SURVEY_INTERVAL);
    let cpu = (host.cpu() - cpu_before).div_duration_f64(began.elapsed());
    let (mut all, mut each) = (Row::new(HOST), Row::new("for each pipeline"));
    for (figure, value) in [
        (RSS, status_field(&host, "VmRSS:") / 1024.0),
        (IDLE, 100.0 * cpu),
        ("threads", status_field(&host, "Threads:")),
        ("connections", sockets(&host) as f64),
    ] {
        all.add(figure, value);
        each.add(figure, value / PIPELINES as f64);
    }
    pass(&deployed[0]);
    let sent = deployed[0].input.read()[1].timestamp.unwrap();
    for output in &deployed[0].output.read()[PIPELINES_EACH..] {
        each.add(
            "next record to output, ms",
            (output.timestamp.unwrap() - sent) as f64,
        );
    }
    host.kill();
    deployed.iter().for_each(|pipeline| delete_topics(pipeline));
    vec![all, each]
}

fn status_field(host: &Run, name: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", host.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(name));
    line.unwrap().trim_end_matches("kB").trim().parse().unwrap()
}

fn sockets(host: &Run) -> usize {
    let files = fs::read_dir(format!("/proc/{}/fd", host.id())).unwrap();
    let targets = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
    let is_socket = |target: &std::path::PathBuf| target.to_string_lossy().starts_with("socket:");
    targets.filter(is_socket).count()
}
