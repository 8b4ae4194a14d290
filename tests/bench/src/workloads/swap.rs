//! How long records stand still in a swap.

use std::thread::sleep;
use std::time::Duration;

use wasmill_e2e::{Fleet, Run, now_ms};

use super::handover::{logged_at, longest_gap, with_trickle};
use crate::bench::Bench;
use crate::entrant::{STAMP_ON_ARRIVAL, delete_topics};
use crate::results::{Results, Row};
use crate::workload::Bound::AtMost;
use crate::workload::Workload;

/// Both are compiled before anything is timed.
const GUESTS: [&str; 2] = ["forward", "puppet"];
/// How long after a swap a gap between outputs is put down to it.
const AFTERMATH_MS: i64 = 200;
const PAUSE: &str = "standstill in a swap, ms";

pub fn workload() -> Workload {
    let worst = |results: &Results| Some(results.rows("swap").first()?.spread(PAUSE)?.high);
    let workload = Workload::custom("swap", [], |bench, _| run(bench));
    workload.target("longest standstill, ms", AtMost(50.0), worst)
}

fn run(bench: &Bench) -> Vec<Row> {
    let mut fleet = Fleet::on(bench.kafka());
    let tenant = fleet.add_tenant();
    let host = fleet.serve();
    let mut pipeline = fleet.pipeline(&tenant, "swapped", 4);
    pipeline.output.configure(&[STAMP_ON_ARRIVAL]);
    let mut deploys = GUESTS.map(|guest| {
        pipeline.use_guest(guest);
        pipeline.deploy();
        pipeline.client("deploy")
    });
    let earlier = host.logs("swapping").len();
    let mut starts = Vec::new();
    with_trickle(&pipeline, || {
        for round in 0..2 * bench.options.rounds as usize {
            sleep(Duration::from_millis(3 * AFTERMATH_MS as u64));
            starts.push(now_ms());
            Run::start(&mut deploys[round % 2]).wait().assert_success();
        }
        sleep(Duration::from_millis(AFTERMATH_MS as u64));
    });
    host.wait_until("the end of the input", || pipeline.caught_up());
    let swaps = host.logs("swapping").split_off(earlier);
    assert_eq!(swaps.len(), starts.len(), "a deploy was no swap");
    assert_eq!(host.metric("wasmill_rebalances_total"), 1);
    host.kill();
    pipeline.history().tally().assert_faultless();

    let outputs = pipeline.output.read();
    delete_topics(&pipeline);
    let mut row = Row::new("wasmill");
    for (start, swap) in starts.into_iter().zip(&swaps) {
        let swapped = logged_at(swap) as i64;
        row.add(
            PAUSE,
            longest_gap(&outputs, &(swapped..swapped + AFTERMATH_MS)),
        );
        let calm = start - AFTERMATH_MS..start;
        row.add("the same with no swap, ms", longest_gap(&outputs, &calm));
    }
    vec![row]
}
