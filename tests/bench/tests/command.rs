//! The benchmark itself, with windows too short to time anything, on the shared broker.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use wasmill_e2e::{Exit, Kafka, Run, guest};

fn bench(out: &Path, args: &[&str]) -> Exit {
    let mut bench = Command::new(env!("CARGO_BIN_EXE_bench"));
    bench
        .args(["--rounds", "1", "--window", "10ms", "--out"])
        .arg(out);
    bench.args(["--broker", Kafka::shared().bootstrap()]);
    Run::start(bench.args(args)).wait()
}

#[test]
fn partial_runs_add_up_in_the_results_file() {
    let out = TempDir::new().unwrap();
    bench(out.path(), &["json", "--systems", "wasmill"]).assert_success();
    bench(out.path(), &["forward-100", "--systems", "relay"]).assert_success();

    let results = fs::read(out.path().join("results.json")).unwrap();
    let results: Vec<Value> = serde_json::from_slice(&results).unwrap();
    let names = results
        .iter()
        .map(|entry| [&entry["workload"], &entry["system"]]);
    assert!(names.eq([["forward-100", "relay"], ["json", "wasmill"]]));
    for figure in ["records_per_second", "cpu_ns_per_record", "peak_rss_bytes"] {
        assert!(
            results
                .iter()
                .all(|entry| entry[figure].as_f64() > Some(0.0))
        );
    }
}

#[test]
fn wasmill_writes_the_avro_that_is_expected() {
    let out = TempDir::new().unwrap();
    bench(out.path(), &["avro", "--systems", "wasmill"]).assert_success();
}

#[test]
fn a_system_that_skips_the_work_fails_the_run() {
    let out = TempDir::new().unwrap();
    let lazy = format!("wasmill:component={}", guest("forward").display());
    let exit = bench(
        out.path(),
        &["json", "--systems", "wasmill", "--set", &lazy],
    );
    exit.assert_error(&["the output of wasmill is wrong", "these failed: json"]);
}
