//! How long it takes from `wasmill deploy` to the first record on the new version.

use wasmill_e2e::{Deployed, Fleet, Record, Run, now_ms, wait_until};

use crate::bench::Bench;
use crate::entrant::{STAMP_ON_ARRIVAL, delete_topics};
use crate::results::Row;
use crate::workload::{Bound, Workload};

const SWAP: &str = "a swap";
const FIRST_RECORD: &str = "first record on the new version, ms";

pub fn workloads() -> Vec<Workload> {
    let workload = Workload::custom("deploy", [], |bench, _| run(bench));
    vec![workload.target(
        "ms from `deploy` to the first record on the new version",
        Bound::AtMost(2000.0),
        |results| results.median("deploy", SWAP, FIRST_RECORD),
    )]
}

fn run(bench: &Bench) -> Vec<Row> {
    let mut fleet = Fleet::on(bench.kafka());
    let tenant = fleet.add_tenant();
    let host = fleet.serve();
    let pipeline = |name: &str| {
        let mut pipeline = fleet.pipeline(&tenant, name, 1);
        pipeline.output.configure(&[STAMP_ON_ARRIVAL]);
        pipeline.use_guest("probe");
        pipeline
    };
    // The first deploy compiles the component, for the deployer and for the host.
    let mut running = pipeline("running");
    running.deploy();
    let mut rows = [SWAP, "a change that needs a restart", "a new pipeline"].map(Row::new);
    let [swaps, restarts, firsts] = &mut rows;
    for round in 0..bench.options.rounds {
        measure(&mut running, &format!("swap {round}"), swaps);
        running.set("kafka.linger.ms", 1 + round % 2);
        measure(&mut running, &format!("restart {round}"), restarts);
        let mut new = pipeline(&format!("new-{round}"));
        measure(&mut new, "first", firsts);
        new.ask("delete");
        delete_topics(&new);
    }
    host.stop();
    delete_topics(&running);
    rows.into()
}

/// Each record asks the handler which version it is, and the broker stamps the answer.
fn measure(pipeline: &mut Deployed, version: &str, row: &mut Row) {
    pipeline.set("config.version", version);
    let writer = pipeline.input.writer(&[]);
    let ask = || writer.send([Record::new("k", "config version")]);
    ask();
    let mut command = pipeline.client("deploy");
    let start = now_ms();
    let deploy = Run::start(&mut command);
    while deploy.is_running() {
        ask();
    }
    let exit = now_ms();
    deploy.wait().assert_success();
    ask();
    let all_answered = || pipeline.output.written() == pipeline.input.written();
    wait_until("the answers", all_answered);
    let answers = pipeline.output.read();
    let first = (answers.iter()).find(|answer| answer.text().is_some_and(|t| t.contains(version)));
    let first = first.and_then(|answer| answer.timestamp);
    let first = first.expect("the new version has answered");
    row.add(FIRST_RECORD, (first - start) as f64);
    row.add("`deploy` exits, ms", (exit - start) as f64);
}
