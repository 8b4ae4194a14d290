//! What wasmill takes to start, and to do nothing.

use std::thread::sleep;
use std::time::Instant;

use super::handover::logged_at;
use crate::bench::Bench;
use crate::entrant::Entrant;
use crate::feed::Feed;
use crate::job::Job;
use crate::load::Load;
use crate::results::{PEAK_RSS, Results, Row};
use crate::systems::WASMILL;
use crate::workload::Bound::AtMost;
use crate::workload::{Case, Workload};

const START: &str = "start to first output, ms";
const JOIN: &str = "of which the join, ms";
const START_WITHOUT_JOIN: &str = "without the join, ms";
const IDLE: &str = "idle CPU, % of a core";

pub fn workload() -> Workload {
    let ours = |figure| move |results: &Results| results.median("footprint", "wasmill", figure);
    let memory = |results: &Results| {
        let peak = |system| results.median("forward-100", system, PEAK_RSS);
        Some(peak("wasmill")? / peak("kafka-streams")?.min(peak("parallel-consumer")?))
    };
    let case = Case::new(&WASMILL, Job::Forward, Load::default());
    Workload::custom("footprint", [case], run)
        .target(
            "peak RSS in `forward-100`, times the smaller JVM's",
            AtMost(0.25),
            memory,
        )
        .target(IDLE, AtMost(1.0), ours(IDLE))
        .target(
            "start to first output without the join, ms",
            AtMost(200.0),
            ours(START_WITHOUT_JOIN),
        )
}

fn run(bench: &Bench, cases: &[&Case]) -> Vec<Row> {
    // Fills the compile cache.
    round(bench, cases[0], &mut Row::new("warm-up"));
    let mut row = Row::new("wasmill");
    (0..bench.options.rounds).for_each(|_| round(bench, cases[0], &mut row));
    vec![row]
}

fn round(bench: &Bench, case: &Case, row: &mut Row) {
    let mut feed = Feed::new(case.load, 1);
    let mut entrant = Entrant::start_after(bench, case, |input| input.append(&feed.first(1)[0]));
    let mut arrived = 0;
    entrant.reader.check.begin(1);
    entrant.reader.verify(|_, arrival| arrived = arrival);
    let start = (arrived - entrant.started_ms) as f64;
    let time = |message| logged_at(&entrant.run.wait_for_log(message));
    let join = time("partitions granted") - time("starting");
    row.add(START, start);
    row.add(JOIN, join);
    row.add(START_WITHOUT_JOIN, start - join);

    sleep(bench.options.window / 2);
    let (cpu_before, began) = (entrant.cpu(), Instant::now());
    sleep(bench.options.window * 2);
    let cpu = entrant.cpu() - cpu_before;
    row.add(IDLE, 100.0 * cpu.div_duration_f64(began.elapsed()));
    entrant.retire();
}
