//! Swaps under traffic, and the trial of a new version.

use wasmill_e2e::{Pipeline, Run, Signal, now_ms, numbered, obeying};

const FALLBACK: &str = "back on the previous version";

fn swap(pipeline: &Pipeline, run: &Run, guest: &str) {
    let swaps = run.logs("swapping").len();
    std::fs::copy(
        wasmill_e2e::guest(guest),
        pipeline.dir().join("handler.wasm"),
    )
    .unwrap();
    run.signal(Signal::Hup);
    run.wait_until("the swap", || run.logs("swapping").len() > swaps);
}

fn running(pipeline: &mut Pipeline, guest: &str) -> Run {
    let run = pipeline.install_guest(guest).start();
    run.wait_until("the grant", || !run.partitions().is_empty());
    run
}

#[test]
fn swaps_under_traffic_lose_repeat_and_reorder_nothing_and_add_no_series() {
    let mut pipeline = Pipeline::new(4);
    let run = running(pipeline.set("config.sleep", "2"), "puppet");
    let series = || run.get("/metrics").1.lines().count();
    let before = series();
    pipeline.with_traffic(2000, || {
        for guest in ["forward", "batch-puppet", "puppet"].repeat(10) {
            let done = run.done();
            swap(&pipeline, &run, guest);
            run.wait_until("more records", || run.done() > done);
        }
    });
    run.wait_until("the end of the input", || pipeline.caught_up());
    assert_eq!(run.metric("wasmill_rebalances_total"), 1);
    assert_eq!(series(), before);
    assert_eq!(pipeline.output.texts().len(), pipeline.input.texts().len());
    pipeline.history().assert_promises_kept();
}

#[test]
fn a_version_that_holds_where_the_old_one_succeeds_gives_way_to_it_at_no_records_cost() {
    let mut pipeline = Pipeline::new(2);
    // With a single attempt, any that is spent makes a dead letter.
    pipeline.set("retry.attempts", 1).set("retry.backoff", "2s");
    let run = running(&mut pipeline, "forward");
    swap(&pipeline, &run, "puppet");
    let trap = |n| obeying(n, &format!("key-{}", n % 50), "trap");
    pipeline.input.send((0..200).map(trap));

    let reason = run.wait_for_log(FALLBACK)["reason"].to_string();
    assert!(reason.contains("puppet was told to trap"), "{reason}");
    run.wait_until("the end of the input", || pipeline.caught_up());
    assert_eq!(pipeline.output.texts().len(), 200);
    assert_eq!(
        run.metric(r#"wasmill_records_total{outcome="dead_letter"}"#),
        0
    );
    pipeline.history().assert_promises_kept();
}

#[test]
fn an_outage_that_fails_both_versions_is_not_held_against_the_new_one() {
    let mut pipeline = Pipeline::new(1);
    let run = running(&mut pipeline, "puppet");
    swap(&pipeline, &run, "batch-puppet");
    let outage = format!("until={}", now_ms() + 5000);
    let fail = |n: u64| obeying(n, &n.to_string(), &outage);
    pipeline.input.send((0..50).map(fail));

    run.wait_for_log("hold ended");
    run.wait_until("the end of the input", || pipeline.caught_up());
    assert!(run.logs(FALLBACK).is_empty());
    assert_eq!(pipeline.output.texts().len(), 50);
}

#[test]
fn a_child_compiles_a_component_into_an_empty_cache() {
    let pipeline = Pipeline::new(1);
    pipeline.input.send(numbered(0..3, 3));
    let mut command = pipeline.command();
    command.env("WASMILL_CACHE_DIR", pipeline.dir());
    Run::start(command.arg("--until-end"))
        .wait()
        .assert_success();
    assert_eq!(pipeline.output.texts().len(), 3);
    let entries = pipeline.dir().join("compiled").read_dir().unwrap();
    assert_eq!(entries.count(), 1);
}
