//! The group of a consumer that commits offsets alone.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::message::Message;
use wasmill_e2e::{Pipeline, numbered, wait_for};

use super::assert_kept_out;
use crate::gaps::numbers;

/// Joins with the default assignors, and commits after the first record at or past `offset`.
/// Returns the offset at which it began.
fn consume_to(pipeline: &Pipeline, offset: i64) -> (BaseConsumer, i64) {
    let mut config = pipeline.kafka.client_config();
    config.set("group.id", &pipeline.name);
    config.set("auto.offset.reset", "earliest");
    let consumer: BaseConsumer = config.set("enable.auto.commit", "false").create().unwrap();
    consumer.subscribe(&[&pipeline.input.name]).unwrap();
    let mut first = None;
    wait_for("the record", || {
        let record = consumer.poll(Duration::from_millis(50))?.unwrap();
        first.get_or_insert(record.offset());
        let commit = || consumer.commit_message(&record, CommitMode::Sync).unwrap();
        (record.offset() >= offset).then(commit)
    });
    (consumer, first.unwrap())
}

#[test]
fn its_commit_outranks_the_manifests_start_and_it_can_come_back() {
    let mut pipeline = Pipeline::new(1);
    pipeline.set("input.start", "latest");
    pipeline.input.send(numbered(0..20, 5));
    let (consumer, _) = consume_to(&pipeline, 7);
    assert_kept_out(&pipeline);
    drop(consumer);

    assert!(!pipeline.run_to_end().has_warned());
    assert_eq!(numbers(&pipeline.output), Vec::from_iter(8..20));

    pipeline.input.send(numbered(20..21, 5));
    assert_eq!(consume_to(&pipeline, 0).1, 20);
}
