//! The group of a real Kafka Streams application, on each of its two protocols.

use wasmill_e2e::{Pipeline, Run, Signal, numbered};

use super::{assert_kept_out, member, printed};
use crate::gaps::numbers;
use crate::operating::object;

/// Starts Streams, and waits until it has committed the whole input.
fn catch_up(pipeline: &Pipeline, protocol: &str) -> Run {
    let mut java = member("Streams", pipeline);
    java.args([&pipeline.name, &pipeline.input.name, protocol]);
    let streams = Run::start(java.arg(pipeline.dir()));
    streams.wait_until("Streams to catch up", || pipeline.caught_up());
    streams
}

/// Returns what it has read.
fn stop(streams: Run) -> Vec<u64> {
    streams.signal(Signal::Term);
    printed(&streams.wait().stdout)
}

fn take_over_and_hand_back(protocol: &str) {
    let mut pipeline = Pipeline::new(2);
    pipeline.set("input.bad-map", "stop");
    (pipeline.kafka).configure_group(&pipeline.name, "streams.initial.rebalance.delay.ms", "0");
    pipeline.input.send(numbered(0..100, 10));
    let streams = catch_up(&pipeline, protocol);
    assert_kept_out(pipeline.set("kafka.group.protocol", "consumer"));
    assert_kept_out(pipeline.unset("kafka.group.protocol"));
    assert_eq!(stop(streams), Vec::from_iter(0..100));

    pipeline.input.send(numbered(100..200, 10));
    let status = object(&pipeline, "status");
    assert_eq!(status["backlog"], 100);
    assert_eq!(status["partitions"][0]["committed_by"], "kafka-streams");
    assert!(status["partitions"][0]["map_refused"].is_null());
    let exit = pipeline.run_to_end();
    assert_eq!(exit.logs("taking over")[0]["from"], "Kafka Streams");
    assert!(!exit.has_warned());
    assert_eq!(numbers(&pipeline.output), Vec::from_iter(100..200));

    pipeline.input.send(numbered(200..300, 10));
    let streams = catch_up(&pipeline, protocol);
    assert_eq!(stop(streams), Vec::from_iter(200..300));
}

#[test]
fn a_classic_group_is_taken_over_once_it_is_empty_and_can_be_handed_back() {
    take_over_and_hand_back("classic");
}

#[test]
fn a_streams_group_is_taken_over_once_it_is_empty_and_can_be_handed_back() {
    take_over_and_hand_back("streams");
}
