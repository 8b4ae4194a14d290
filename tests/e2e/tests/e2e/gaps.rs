//! The log holds less than its offsets suggest, or is no longer the log that was read.

use serde_json::Value;
use wasmill_e2e::{
    Kafka, Pipeline, Protocol, Signal, StoredCommit, Topic, number, numbered, obeying,
    on_each_protocol, unique, wait_until,
};

use crate::maps::{retry_for_good, some_stuck, start_until_done};

on_each_protocol!(a_topic_that_is_recreated_under_a_member_is_read_from_its_start);

/// The `from` and `to` of each log line.
pub fn ranges(lines: Vec<Value>) -> Vec<(i64, i64)> {
    let range = |line: &Value| (line["from"].as_i64().unwrap(), line["to"].as_i64().unwrap());
    lines.iter().map(range).collect()
}

/// The numbers in a topic, lowest first.
pub fn numbers(topic: &Topic) -> Vec<u64> {
    let mut numbers: Vec<_> = topic.read().iter().map(|stored| number(stored)).collect();
    numbers.sort_unstable();
    numbers
}

fn compacted() -> Pipeline {
    let (kafka, name) = (Kafka::shared(), unique("test"));
    let eagerly = [
        ("cleanup.policy", "compact"),
        ("segment.ms", "100"),
        ("min.cleanable.dirty.ratio", "0"),
    ];
    let input = kafka.create_topic(&format!("{name}.in"), 1, &eagerly);
    let output = kafka.create_topic(&format!("{name}.out"), 1, &[]);
    Pipeline::between(&name, input, output)
}

/// Writes records until the cleaner has removed this offset. It leaves the newest segment alone.
fn compact_away(topic: &Topic, offset: i64) {
    let mut fillers = 1_000..;
    wait_until("compaction", || {
        let filler = fillers.next().unwrap();
        topic.send([obeying(filler, &filler.to_string(), "")]);
        topic.read().iter().all(|stored| stored.offset != offset)
    });
}

#[test]
fn no_commit_is_not_a_commit_at_0() {
    let pipeline = Pipeline::new(1);
    pipeline.input.send(numbered(0..100, 7));
    pipeline.input.delete_before(0, 40);
    assert!(!pipeline.run_to_end().has_warned());
    assert_eq!(numbers(&pipeline.output), Vec::from_iter(40..100));

    pipeline.commit(0, &StoredCommit::default());
    let exit = pipeline.run_to_end();
    assert_eq!(ranges(exit.logs("records lost")), [(0, 40)]);
    assert_eq!(exit.count("records done"), 60);
}

#[test]
fn a_hole_that_retention_removes_closes_and_is_reported() {
    let mut pipeline = Pipeline::new(1);
    pipeline
        .input
        .send(some_stuck(0..100, |n| n == 5 || n == 70));
    start_until_done(retry_for_good(&mut pipeline), 99).stop();
    pipeline.input.delete_before(0, 50);

    let run = pipeline.set("config.obey", "false").start();
    run.wait_until("the end of the input", || pipeline.caught_up());
    assert_eq!(ranges(run.logs("records lost")), [(5, 6)]);
    assert_eq!(run.metric("wasmill_offsets_lost_total"), 1);
    assert_eq!(
        numbers(&pipeline.output),
        Vec::from_iter((0..100).filter(|&n| n != 5))
    );
}

#[test]
fn a_hole_that_compaction_removes_closes_and_is_reported() {
    let mut pipeline = compacted();
    pipeline.input.send(some_stuck(0..20, |n| n == 5));
    start_until_done(retry_for_good(&mut pipeline), 19).stop();
    pipeline.input.send([obeying(20, "5", "")]);
    compact_away(&pipeline.input, 5);

    assert_eq!(ranges(pipeline.run_to_end().logs("records lost")), [(5, 6)]);
    assert!(pipeline.caught_up());
    pipeline.history().assert_promises_kept();
}

#[test]
fn gaps_from_compaction_close_by_themselves() {
    let pipeline = compacted();
    pipeline.input.send(some_stuck(0..3, |_| false));
    pipeline.input.send(numbered(3..500, 7));
    compact_away(&pipeline.input, 3);

    let run = pipeline.start();
    run.wait_until("no lag", || pipeline.caught_up());
    assert_eq!(run.metric("wasmill_offsets_lost_total"), 0);
    pipeline.history().assert_promises_kept();
}

#[test]
fn gaps_from_transactions_close_by_themselves() {
    let mut pipeline = Pipeline::new(1);
    let transact = |records, commit| {
        let writer = pipeline
            .input
            .writer(&[("transactional.id", &pipeline.name)]);
        writer.transact(records, commit);
    };
    transact(some_stuck(0..10, |n| n == 5), true);
    transact(some_stuck(10..20, |_| false), false);
    transact(some_stuck(20..30, |_| false), true);
    transact(some_stuck(30..40, |_| false), false);
    // The map reaches over markers and aborted records, up to the last marker.
    start_until_done(retry_for_good(&mut pipeline), 43).stop();

    let run = pipeline.set("config.obey", "false").start();
    run.wait_until("no lag", || pipeline.committed_offset(0) == Some(44));
    assert_eq!(run.done(), 1);
    assert!(!run.stop().has_warned());
    pipeline.history().assert_promises_kept();
}

#[test]
fn the_commit_for_an_earlier_topic_of_the_same_name_is_not_applied() {
    let mut pipeline = Pipeline::new(1);
    pipeline.input.send(some_stuck(0..50, |n| n == 20));
    start_until_done(retry_for_good(&mut pipeline), 49).stop();
    let old = pipeline.committed(0).unwrap();
    recreate(&pipeline.input);
    // Kafka drops a deleted topic's commits, but a member's last one may arrive after that.
    pipeline.commit(0, &old);

    let warnings = pipeline.run_to_end().logs("offset map discarded");
    assert_eq!(warnings.len(), 1);
    assert!(warnings[0]["reason"].to_string().contains("earlier topic"));
    assert_eq!(numbers(&pipeline.output)[49..], Vec::from_iter(100..200));
}

fn a_topic_that_is_recreated_under_a_member_is_read_from_its_start(protocol: Protocol) {
    let mut pipeline = Pipeline::new(1);
    retry_for_good(&mut pipeline).use_protocol(protocol, 45);
    pipeline.input.send(some_stuck(0..50, |n| n == 20));
    let run = start_until_done(&pipeline, 49);
    // The hardest case: the member never sees the topic missing, or its log too short.
    run.signal(Signal::Stop);
    recreate(&pipeline.input);
    run.signal(Signal::Cont);

    run.wait_until("the end of the new topic", || pipeline.caught_up());
    run.stop();
    let new = Vec::from_iter((100..200).map(|n| n.to_string()));
    assert_eq!(pipeline.output.texts()[49..], new);
}

/// Replaces the topic with one that holds the numbers 100 to 199, all under one key.
fn recreate(topic: &Topic) {
    topic.delete();
    topic
        .kafka
        .create_topic(&topic.name, 1, &[])
        .send(numbered(100..200, 1));
}
