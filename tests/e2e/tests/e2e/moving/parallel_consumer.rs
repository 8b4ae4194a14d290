//! Maps that the real Parallel Consumer has committed, and ours in its hands.

use serde_json::json;
use wasmill_e2e::{Pipeline, Run};

use super::{member, printed};
use crate::gaps::numbers;
use crate::maps::{retry_for_good, some_stuck, start_until_done};
use crate::operating::{assert_says, object, said};

/// Each one that the library can be made to write, with the start of its Base64.
const ENCODINGS: [(&str, &str); 8] = [
    ("BitSet", "bA"),
    ("BitSetCompressed", "YS"),
    ("BitSetV2", "bw"),
    ("BitSetV2Compressed", "cy"),
    ("RunLength", "bg"),
    ("RunLengthCompressed", "Si"),
    ("RunLengthV2", "ZQ"),
    ("RunLengthV2Compressed", "cC"),
];

fn is_stuck(n: u64) -> bool {
    n % 7 == 3 || (100..120).contains(&n)
}

/// A pipeline with this many records, and the numbers of those that are stuck.
fn filled(records: u64, is_stuck: fn(u64) -> bool) -> (Pipeline, Vec<u64>) {
    let pipeline = Pipeline::new(1);
    pipeline.input.send(some_stuck(0..records, is_stuck));
    (pipeline, (0..records).filter(|&n| is_stuck(n)).collect())
}

/// Has the library finish so many records in each pipeline's group. Returns all that it finished.
fn run_library<'a>(jobs: impl IntoIterator<Item = (&'a Pipeline, usize, &'a str)>) -> Vec<u64> {
    let jobs = Vec::from_iter(jobs);
    let mut java = member("Parallel", jobs[0].0);
    for (Pipeline { name, input, .. }, count, how) in jobs {
        java.arg(format!("{name},{},{count},{how}", input.name));
    }
    printed(&Run::start(&mut java).wait().assert_success().stdout)
}

#[test]
fn no_finished_record_runs_again_in_any_encoding() {
    let mut all = ENCODINGS.map(|_| filled(300, is_stuck));
    let jobs = all.iter().zip(ENCODINGS);
    run_library(jobs.map(|((pipeline, stuck), (name, _))| (pipeline, 300 - stuck.len(), name)));

    for ((pipeline, stuck), (name, start)) in all.iter_mut().zip(ENCODINGS) {
        let stored = pipeline.committed(0).unwrap().metadata;
        assert!(stored.starts_with(start.as_bytes()), "it is no {name}");
        let exit = pipeline.set("config.obey", "false").run_to_end();
        assert_eq!(numbers(&pipeline.output), *stuck, "{name}");
        assert_eq!(exit.logs("taking over")[0]["from"], "Parallel Consumer");
        assert!(!exit.has_warned() && pipeline.caught_up());
    }
}

#[test]
fn the_commands_show_its_map_and_a_map_beyond_the_log_is_refused() {
    let (pipeline, stuck) = filled(300, is_stuck);
    run_library([(&pipeline, 300 - stuck.len(), "failing")]);
    let status = &object(&pipeline, "status")["partitions"][0];
    assert_eq!(status["committed_by"], "parallel-consumer");
    assert_eq!([&status["lag"], &status["backlog"]], [297, stuck.len()]);
    let shown = &object(&pipeline, "offsets show")["partitions"][0];
    assert_eq!(shown["holes"][14], json!([100, 120]));
    let text = said(&pipeline, "offsets show");
    assert_says(&text, &["3, 10, 17", "commits of Parallel Consumer"]);

    let (mut shorter, _) = filled(299, |_| false);
    shorter.commit(0, &pipeline.committed(0).unwrap());
    assert_says(&said(&shorter, "status"), &["the log ends at 299"]);
    let exit = shorter.set("config.obey", "false").run_to_end();
    assert_eq!(exit.logs("offset map discarded").len(), 1);
    assert_eq!(numbers(&shorter.output), Vec::from_iter(3..299));
}

/// The library packs this map into some thirty bytes. Unpacked, ours would take over six thousand.
#[test]
fn a_map_that_fits_only_packed_survives_a_restart_under_either_guarantee() {
    let (mut first, stuck) = filled(40_000, |n| n % 4 == 1);
    run_library([(&first, 30_000, "failing")]);
    let (mut second, _) = filled(40_000, |n| n % 4 == 1);
    second.commit(0, &first.committed(0).unwrap());

    for pipeline in [&mut first, second.use_transactions()] {
        retry_for_good(pipeline).set("retry.backoff", "2s");
        let run = start_until_done(pipeline, 39_999);
        assert_eq!(run.metric(r#"wasmill_commits_total{result="failed"}"#), 0);
        run.stop();
        pipeline.set("config.obey", "false").run_to_end();
        pipeline.output.await_stable();
        assert_eq!(numbers(&pipeline.output), stuck);
    }
}

#[test]
fn going_back_loses_nothing_and_repeats_only_what_lies_past_a_hole() {
    let (mut holed, _) = filled(300, |n| n == 250);
    start_until_done(retry_for_good(&mut holed), 299).stop();
    let (drained, _) = filled(300, |_| false);
    drained.run_to_end();
    drained.input.send(some_stuck(300..310, |_| false));

    let finished = run_library([(&holed, 50, "mended"), (&drained, 10, "mended")]);
    assert_eq!(finished, Vec::from_iter(250..310));
    assert!(holed.caught_up() && drained.caught_up());
}
