//! Offset maps: what they save, when they are believed, and what a full one does.

use std::ops::Range;

use wasmill_core::OffsetMap;
use wasmill_e2e::{
    Cluster, Kafka, Pipeline, Protocol, Record, Run, Signal, StoredCommit, numbered, obeying,
    on_each_protocol,
};

use crate::gaps::numbers;

on_each_protocol!(a_crash_and_a_rebalance_repeat_only_unfinished_work);

/// Records with a key each, of which the `stuck` ones fail for as long as the puppet obeys.
pub fn some_stuck(numbers: Range<u64>, mut stuck: impl FnMut(u64) -> bool) -> Vec<Record> {
    let record = |n: u64| obeying(n, &n.to_string(), if stuck(n) { "retry" } else { "" });
    numbers.map(record).collect()
}

pub fn retry_for_good(pipeline: &mut Pipeline) -> &mut Pipeline {
    pipeline
        .set("retry.attempts", "unlimited")
        .set("retry.hold-after", "never")
        .set("retry.max-backoff", "2s")
        .set("processing.commit-interval", "100ms")
}

/// Starts a member, and waits until the first partition's commit has this offset as done.
pub fn start_until_done(pipeline: &Pipeline, offset: i64) -> Run {
    let run = pipeline.start();
    run.wait_until("the map", || {
        pipeline
            .committed(0)
            .is_some_and(|commit| commit.claims(0).covers(offset))
    });
    run
}

/// A hundred records, and a commit at offset 10 with this metadata.
fn planted(metadata: impl Into<Vec<u8>>) -> Pipeline {
    let pipeline = Pipeline::new(1);
    pipeline.input.send(numbered(0..110, 7));
    let commit = StoredCommit {
        offset: 10,
        leader_epoch: None,
        metadata: metadata.into(),
    };
    pipeline.commit(0, &commit);
    pipeline
}

fn claiming(done: Range<i64>) -> String {
    OffsetMap {
        done: vec![done],
        ..OffsetMap::default()
    }
    .encode(10)
}

#[track_caller]
fn assert_discarded(metadata: impl Into<Vec<u8>>, reason: &str) {
    let pipeline = planted(metadata);
    let run = pipeline.start();
    run.wait_until("the end of the input", || pipeline.caught_up());
    assert_eq!(run.metric("wasmill_offset_maps_refused_total"), 1);
    // A bit for each of two billion offsets would be more.
    assert!(run.peak_rss_bytes().is_none_or(|bytes| bytes < 200 << 20));
    let warnings = run.stop().logs("offset map discarded");
    assert_eq!(warnings.len(), 1);
    assert!(
        warnings[0]["reason"].to_string().contains(reason),
        "{warnings:?}"
    );

    assert_eq!(numbers(&pipeline.output), Vec::from_iter(10..110));
}

fn a_crash_and_a_rebalance_repeat_only_unfinished_work(protocol: Protocol) {
    let mut pipeline = Pipeline::new(2);
    retry_for_good(&mut pipeline).use_protocol(protocol, 4);
    for (partition, numbers) in [(0, 0..1_000), (1, 1_000..2_000)] {
        pipeline
            .input
            .send_to(partition, some_stuck(numbers, |n| n % 100 == 3));
    }
    let crashing = pipeline.start();
    crashing.wait_until("maps of all that can finish", || {
        let claimed = pipeline
            .commits()
            .into_iter()
            .map(|c| (0..1_000).filter(|&n| c.covers(n)).count());
        claimed.sum::<usize>() == 1_980
    });
    crashing.kill();
    pipeline.observe();

    let skipped = |run: &Run| run.metric(r#"wasmill_records_total{outcome="skipped"}"#);
    let heir = pipeline.start();
    heir.wait_until("the maps to be used", || skipped(&heir) == 2 * 987);
    let mended = pipeline.set("config.obey", "false").start();
    mended.wait_until("one partition's holes", || mended.done() == 10);
    assert_eq!(heir.stop().count("records done"), 0);
    mended.wait_until("the end of the input", || pipeline.caught_up());
    assert_eq!(mended.done(), 20);
    pipeline.history().assert_promises_kept();
}

#[test]
fn a_map_that_claims_more_than_the_log_holds_is_discarded() {
    for done in [11..2_000_000_000, 2_000_000_000..2_000_000_001, 11..111] {
        assert_discarded(claiming(done), "the log ends at 110");
    }
}

#[test]
fn metadata_that_is_no_readable_map_is_discarded() {
    let map = claiming(11..110);
    assert_discarded("bm90ZXM/", "another program");
    assert_discarded([0xff, 0, 0xfe, b'\n', 0x80], "another program");
    assert_discarded(&map[..map.len() - 5], "damaged");
    assert_discarded(&map[..map.len() - 2], "damaged");
    assert_discarded(map.replacen("~1", "~3", 1), "newer");
}

#[test]
fn a_bad_map_can_stop_the_pipeline_instead_and_is_left_as_it_was() {
    for metadata in [claiming(11..111), "foreign".into()] {
        let mut pipeline = planted(metadata);
        let before = pipeline.committed(0);
        let run = pipeline.set("input.bad-map", "stop").start();
        run.wait()
            .assert_error(&["offset map", &pipeline.input.name, "bad-map"]);
        assert_eq!(pipeline.output.written(), 0);
        assert_eq!(pipeline.committed(0), before);
    }
}

#[test]
fn exactly_once_stops_for_a_map_that_may_name_finished_records_and_for_no_other() {
    let newer = claiming(11..20).replacen("~1", "~3", 1);
    for metadata in [claiming(11..111), newer] {
        let mut pipeline = planted(metadata);
        pipeline.use_transactions();
        pipeline
            .start()
            .wait()
            .assert_error(&["offset map", "may repeat"]);
        assert_eq!(pipeline.output.written(), 0);
    }
    let mut pipeline = planted("foreign");
    pipeline.use_transactions();
    pipeline.run_to_end();
    assert_eq!(pipeline.committed(0).unwrap().offset, 110);
}

#[test]
fn a_map_that_ends_exactly_at_the_log_end_is_believed() {
    let pipeline = planted(claiming(11..110));
    assert!(
        pipeline
            .run_to_end()
            .logs("offset map discarded")
            .is_empty()
    );
    assert_eq!(pipeline.output.texts(), ["10"]);
    assert!(pipeline.caught_up());
}

#[test]
fn a_million_done_behind_one_stuck_record_are_not_run_again() {
    let mut pipeline = Pipeline::new(1);
    pipeline.input.send(some_stuck(0..1, |_| true));
    pipeline
        .input
        .send((0..1_000_000).map(|_| Record::keyless("")));
    start_until_done(retry_for_good(&mut pipeline), 1_000_000).stop();
    assert_eq!(pipeline.committed_offset(0), Some(0));

    let exit = pipeline.set("config.obey", "false").run_to_end();
    assert_eq!(
        (exit.count("records done"), exit.count("done earlier")),
        (1, 1_000_000)
    );
    assert_eq!(pipeline.output.written(), 1_000_001);
}

/// Has a random half of the records fail until the map is full, and then mends the handler.
fn fill_the_map(pipeline: &mut Pipeline, records: u64, limit: usize) -> Run {
    let mut coin = fastrand::Rng::with_seed(1);
    pipeline.input.send(some_stuck(0..records, |_| coin.bool()));
    pipeline.set("retry.backoff", "2s");
    let run = retry_for_good(pipeline).install_guest("puppet").start();
    run.wait_until("a map that is full and stored", || {
        let stored = pipeline.committed(0).unwrap_or_default().metadata.len();
        run.blames("a full offset map") && (limit / 2..=limit).contains(&stored)
    });
    crate::seeing::await_stall(&run, "full-map");
    let retries = || run.metric("wasmill_retries_total");
    let (before, holes) = (retries(), run.partitions()[0]["retrying"].as_u64().unwrap());
    run.wait_until("the holes to be retried", || retries() > before + holes);
    assert!(run.done() < records / 3, "the full map held nothing back");
    assert_eq!(run.get("/healthz").0, 200);
    pipeline.observe();

    pipeline.install_guest("forward");
    run.signal(Signal::Hup);
    run.wait_until("the end of the input", || pipeline.caught_up());
    pipeline.history().assert_promises_kept();
    run
}

#[test]
fn a_full_map_is_back_pressure_and_never_a_failed_commit() {
    let mut pipeline = Pipeline::new(1);
    let run = fill_the_map(&mut pipeline, 45_000, 4096);
    assert_eq!(run.metric(r#"wasmill_commits_total{result="failed"}"#), 0);
}

#[test]
fn a_broker_with_a_lower_metadata_limit_gets_shorter_maps() {
    let cluster = Cluster::options().set("offset.metadata.max.bytes", "200");
    let cluster = cluster.start().unwrap();
    let mut pipeline = Pipeline::on(&Kafka::at(&cluster.bootstrap()), 1, &[]);
    let run = fill_the_map(
        pipeline.set("processing.offset-map-limit", 800),
        12_000,
        200,
    );
    assert!(run.stderr().contains("offset.metadata.max.bytes"));
}
