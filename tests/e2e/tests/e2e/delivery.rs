//! Records get through, once and in order.

use std::collections::HashSet;

use wasmill_e2e::{Pipeline, Proxy, Record, now_ms, number, numbered, obeying};

/// Makes one record in `every` wait, so that records finish out of order.
pub fn some_slow(
    records: impl Iterator<Item = Record>,
    every: u64,
) -> impl Iterator<Item = Record> {
    records.map(move |record| match number(&record) % every {
        0 => record.with_header("do", "sleep=20"),
        _ => record,
    })
}

#[test]
fn many_records_with_slow_ones_among_them_each_come_out_once_in_key_order() {
    let pipeline = Pipeline::new(8);
    pipeline
        .input
        .send(some_slow(numbered(0..200_000, 1_000), 101));
    let exit = pipeline.run_to_end();

    let history = pipeline.history();
    assert_eq!(history.inputs.len(), 200_000);
    history.assert_promises_kept();
    assert_eq!(pipeline.output.written(), 200_000);
    assert!(pipeline.caught_up());
    assert!(
        exit.stdout.replace([',', '_'], "").contains("200000"),
        "the summary has no count"
    );
}

#[test]
fn a_second_run_takes_only_what_is_new() {
    let pipeline = Pipeline::new(3);
    pipeline.input.send(numbered(0..100, 10));
    pipeline.run_to_end();
    pipeline.run_to_end();
    pipeline.input.send(numbered(100..150, 10));
    pipeline.run_to_end();
    pipeline.history().assert_promises_kept();
}

#[test]
fn an_empty_topic_is_at_its_end_at_once() {
    let pipeline = Pipeline::new(3);
    pipeline.run_to_end();
    assert_eq!(pipeline.output.written(), 0);
}

/// The output behind a first record that never finishes, once `count` others have.
fn overtakers(ordering: &str, count: i64) -> Vec<String> {
    let mut pipeline = Pipeline::new(1);
    pipeline
        .set("processing.ordering", ordering)
        .set("processing.drain", "0s");
    pipeline.set("limits.timeout", "1h");
    let stuck = obeying(0, "a", "sleep=3600000");
    pipeline.input.send([
        stuck,
        obeying(1, "a", ""),
        obeying(2, "b", ""),
        Record::keyless("3"),
    ]);
    let run = pipeline.start();
    run.wait_until("the records that need not wait", || {
        pipeline.output.written() >= count
    });
    run.stop();
    assert_eq!(pipeline.committed_offset(0), Some(0));
    let mut texts = pipeline.output.texts();
    texts.sort();
    texts
}

#[test]
fn under_key_ordering_a_waiting_record_holds_up_only_its_key() {
    assert_eq!(overtakers("key", 2), ["2", "3"]);
}

#[test]
fn under_no_ordering_a_waiting_record_holds_up_nothing() {
    assert_eq!(overtakers("none", 3), ["1", "2", "3"]);
}

#[test]
fn under_partition_ordering_nothing_overtakes() {
    let mut pipeline = Pipeline::new(1);
    pipeline.set("processing.ordering", "partition");
    pipeline.input.send(some_slow(numbered(0..500, 50), 25));
    pipeline.run_to_end();
    let numbers: Vec<_> = pipeline
        .output
        .read()
        .iter()
        .map(|stored| number(stored))
        .collect();
    assert_eq!(numbers, Vec::from_iter(0..500));
}

#[test]
fn one_partition_runs_as_many_calls_as_the_concurrency_allows() {
    let mut pipeline = Pipeline::new(1);
    pipeline
        .set("processing.concurrency", 40)
        .set("processing.drain", "0s");
    pipeline
        .set("limits.timeout", "1h")
        .set("config.sleep", "3600000");
    pipeline.input.send(numbered(0..100, 100));
    let run = pipeline.start();
    run.wait_until("40 calls", || run.metric("wasmill_calls_in_flight") >= 40);
    run.wait_until("every record", || run.partitions()[0]["unfinished"] == 100);
    assert_eq!(run.metric("wasmill_calls_in_flight"), 40);
}

#[test]
fn a_handler_may_skip_emit_many_and_route() {
    let mut pipeline = Pipeline::new(1);
    let side = pipeline.add_topic("side", 1, &[]);
    pipeline.set(
        "output.topics",
        [pipeline.output.name.clone(), side.name.clone()],
    );
    let route = format!("route={}", side.name);
    let orders = ["skip", "emit=3", &route, ""];
    pipeline
        .input
        .send((0..).zip(orders).map(|(n, order)| obeying(n, "k", order)));
    pipeline.run_to_end();
    assert_eq!(pipeline.output.written(), 4);
    assert_eq!(pipeline.output.texts()[3], "3");
    assert_eq!(side.texts(), ["2"]);
    assert!(pipeline.caught_up());
}

#[test]
fn a_sink_needs_no_output_topic() {
    let mut pipeline = Pipeline::new(2);
    pipeline.unset("output.topics");
    pipeline
        .input
        .send(numbered(0..20, 5).map(|record| record.with_header("do", "skip")));
    pipeline.run_to_end();
    assert!(pipeline.caught_up());
    assert_eq!(pipeline.dead_letters.written(), 0);
}

#[test]
fn a_pattern_takes_in_matching_topics_but_never_the_pipelines_own() {
    let mut pipeline = Pipeline::new(1);
    // The output and the dead letters match too.
    pipeline.set("input.topics", [format!("^{}\\..*", pipeline.name)]);
    pipeline.set("kafka.topic.metadata.refresh.interval.ms", "200");
    pipeline
        .input
        .send([obeying(0, "a", ""), obeying(1, "b", "reject")]);
    let run = pipeline.start();
    run.wait_until("the first topic", || pipeline.caught_up());
    let later = pipeline.add_topic("later", 1, &[]);
    later.send([obeying(2, "c", "")]);
    run.wait_until("the later topic", || pipeline.output.written() >= 2);

    let owned = run.partitions();
    let owned: HashSet<_> = owned.iter().map(|p| p["topic"].as_str().unwrap()).collect();
    assert_eq!(owned, HashSet::from([&*pipeline.input.name, &*later.name]));
    run.stop();
    assert_eq!(pipeline.output.texts(), ["0", "2"]);
    assert_eq!(pipeline.dead_letters.texts(), ["1"]);
}

#[test]
fn back_pressure_that_outlasts_the_poll_interval_keeps_the_membership() {
    const POLL_INTERVAL_MS: i64 = 4_000;
    const BUFFER: u64 = 256 << 10;
    let mut pipeline = Pipeline::new(2);
    pipeline.expire_members_quickly();
    pipeline.set("kafka.max.poll.interval.ms", POLL_INTERVAL_MS.to_string());
    pipeline
        .set("processing.buffer", "256KiB")
        .set("processing.drain", "1s");
    pipeline.set("processing.ordering", "partition");
    // Each partition's first record waits while several buffers' worth queue up behind it.
    for partition in 0..2 {
        let first = partition as u64 * 2_000;
        let wait = format!("sleep={}", 2 * POLL_INTERVAL_MS);
        let bulk = (first + 1..first + 2_000).map(|n| Record::keyless(format!("{n:<1000}")));
        let head = Record::new([partition as u8], first.to_string()).with_header("do", wait);
        pipeline
            .input
            .send_to(partition, [head].into_iter().chain(bulk));
    }

    let (run, start) = (pipeline.start(), now_ms());
    let mut most = 0;
    run.wait_until("the end of the input", || {
        most = most.max(run.metric("wasmill_buffered_bytes"));
        assert_eq!(run.get("/healthz").0, 200);
        pipeline.caught_up()
    });
    assert!(
        now_ms() - start > 2 * POLL_INTERVAL_MS,
        "the handler did not wait"
    );
    assert!(
        (BUFFER / 4..2 * BUFFER).contains(&most),
        "{most} bytes were buffered"
    );
    assert_eq!(run.metric(r#"wasmill_rebalances_total{event="lost"}"#), 0);
    assert_eq!(run.metric(r#"wasmill_rebalances_total{event="revoke"}"#), 0);
    assert_eq!(run.metric("wasmill_client_rebuilds_total"), 0);
    run.stop();
    assert_eq!(
        pipeline.history().tally().to_string(),
        "4000 records, 0 lost, 0 repeated, 0 out of order"
    );
}

/// librdkafka repeats a lookup of the log end that a seek overtook, half a second later, and then
/// jumps there. So the fetching has to last longer than that, on a broker that is not quick.
#[test]
fn a_backlog_that_takes_seconds_to_fetch_is_read_to_its_end() {
    let mut pipeline = Pipeline::new(8);
    let proxy = Proxy::to(&pipeline.kafka);
    pipeline.set("kafka.bootstrap.servers", proxy.bootstrap());
    pipeline
        .set("kafka.queued.max.messages.kbytes", "64")
        .set("processing.buffer", "256KiB");
    pipeline
        .set("processing.concurrency", 8)
        .set("config.sleep", "1");
    let writer = pipeline.input.writer(&[("batch.size", "16384")]);
    writer.send((0..10_000).map(|n| Record::new(n.to_string(), format!("{n:<1000}"))));
    pipeline.run_to_end();
    pipeline.history().assert_promises_kept();
}
