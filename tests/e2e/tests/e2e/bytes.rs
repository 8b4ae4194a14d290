//! Ordinary records that are easy to damage.

use std::collections::HashSet;

use serde_json::Value;
use wasmill_e2e::{Api, Fault, Kafka, Pipeline, Proxy, Record, Topic, now_ms, obeying};

const YEAR_2200: i64 = 7_258_118_400_000;

/// Keeps the input's order, and takes any timestamp.
fn in_order() -> Pipeline {
    let far_ahead = [("message.timestamp.after.max.ms", "9223372036854775807")];
    let mut pipeline = Pipeline::on(&Kafka::shared(), 1, &far_ahead);
    pipeline.set("processing.ordering", "partition");
    pipeline
}

fn records(topic: &Topic) -> Vec<Record> {
    topic
        .read()
        .into_iter()
        .map(|stored| stored.record)
        .collect()
}

/// Requires the records to come out the same when forwarded and when rejected.
#[track_caller]
fn assert_survive(inputs: &[Record]) {
    let pipeline = in_order();
    let rejected = inputs
        .iter()
        .map(|record| record.clone().with_header("do", "reject"));
    let rejected: Vec<_> = rejected.collect();
    pipeline.input.send_exactly(0, [inputs, &rejected].concat());
    pipeline.run_to_end();
    assert_eq!(records(&pipeline.output), inputs);

    let mut letters = pipeline.dead_letters.read();
    letters.sort_by_key(|letter| {
        letter
            .header("wasmill.offset")
            .unwrap()
            .parse::<i64>()
            .unwrap()
    });
    let original = |mut letter: Record| {
        letter.timestamp = letter
            .header("wasmill.timestamp")
            .map(|text| text.parse().unwrap());
        letter
            .headers
            .retain(|(name, _)| !name.starts_with(b"wasmill."));
        letter
    };
    let originals: Vec<_> = letters
        .into_iter()
        .map(|letter| original(letter.record))
        .collect();
    assert_eq!(originals, rejected);
}

#[test]
fn null_empty_and_the_text_null_stay_distinct() {
    let kinds = [None, Some(&b""[..]), Some(b"null"), Some(b"\0\xff")];
    let pair = |(key, value): (Option<&[u8]>, Option<&[u8]>)| Record {
        key: key.map(Vec::from),
        value: value.map(Vec::from),
        ..Record::default().at(1)
    };
    let pairs = kinds
        .iter()
        .flat_map(|&key| kinds.map(|value| (key, value)));
    assert_survive(&pairs.map(pair).collect::<Vec<_>>());
}

#[test]
fn outputs_without_a_key_spread_over_the_partitions() {
    let pipeline = Pipeline::new(4);
    let (run, writer) = (pipeline.start(), pipeline.input.writer(&[]));
    // Keyless outputs fill one batch at a time, so they are sent in many small rounds.
    for round in 1..=40 {
        writer.send_to(Some(0), [Record::keyless("value")]);
        run.wait_until("the output", || pipeline.output.written() == round);
    }
    let partitions: HashSet<_> = pipeline.output.read().iter().map(|s| s.partition).collect();
    assert!(partitions.len() > 1, "every output is in {partitions:?}");
}

#[test]
fn headers_keep_their_order_and_their_bytes() {
    let mut record = Record::new("k", "v")
        .at(1)
        .with_header("a", "1")
        .with_header("a", "2");
    record.headers.push(("null".into(), None));
    let record = record.with_header("empty", "").with_header("", "nameless");
    assert_survive(&[record
        .with_header("binary", *b"\xff\0\xfe")
        .with_header(*b"\xff\xfe", "name")]);
}

#[test]
fn a_header_name_may_hold_a_nul() {
    let pipeline = in_order();
    let record = Record::new("k", "v").at(1).with_header("a\0b", "1");
    pipeline.input.send_exactly(0, [record]);
    pipeline.run_to_end();
    // librdkafka would show the name only up to the NUL. The bytes between are lengths, doubled.
    assert!(pipeline.output.stored_bytes(0).ends_with(b"\x06a\0b\x021"));
}

#[test]
fn timestamps_survive_when_absent_far_ahead_or_decreasing() {
    let times = [None, Some(YEAR_2200), Some(now_ms()), Some(2), Some(1)];
    assert_survive(&times.map(|timestamp| Record {
        timestamp,
        ..Record::new("k", "v")
    }));
}

#[test]
fn the_guest_sees_each_timestamp_as_it_is() {
    let pipeline = in_order();
    let times = [None, Some(0), Some(YEAR_2200), Some(1)];
    pipeline.input.send_exactly(
        0,
        times.map(|timestamp| Record {
            timestamp,
            ..obeying(0, "k", "describe")
        }),
    );
    pipeline.run_to_end();
    let seen = |text: &String| serde_json::from_str::<Value>(text).unwrap()["timestamp"].as_i64();
    assert_eq!(
        pipeline.output.texts().iter().map(seen).collect::<Vec<_>>(),
        times
    );
}

#[test]
fn timestamps_affect_neither_order_nor_backoff() {
    let mut pipeline = in_order();
    pipeline
        .set("processing.ordering", "key")
        .set("retry.backoff", "10ms");
    let times = [Some(YEAR_2200), None, Some(0), Some(5), Some(4)];
    let retried = |(n, timestamp)| Record {
        timestamp,
        ..obeying(n, "k", "fail=2")
    };
    pipeline
        .input
        .send_exactly(0, (0..).zip(times).map(retried));
    pipeline.run_to_end();
    assert_eq!(pipeline.output.texts(), ["0", "1", "2", "3", "4"]);
    pipeline.history().assert_promises_kept();
}

#[test]
fn outputs_can_be_stamped_with_the_current_time() {
    let (mut pipeline, start) = (in_order(), now_ms());
    pipeline.input.send([obeying(0, "k", "").at(1)]);
    pipeline.set("output.timestamps", "now").run_to_end();
    assert!(pipeline.output.read()[0].timestamp >= Some(start));
}

#[test]
fn the_largest_record_that_the_input_takes_is_forwarded_and_dead_lettered() {
    // The broker's default, and a topic with a higher limit of its own.
    for settings in [&[][..], &[("max.message.bytes", "3000000")]] {
        let pipeline = Pipeline::on(&Kafka::shared(), 1, settings);
        let largest = |mut record: Record| {
            record.value.as_mut().unwrap().push(b' ');
            pipeline.input.pad_to_limit(&mut record);
            record
        };
        let inputs = [obeying(0, "k", "").at(1), obeying(1, "k", "reject").at(1)];
        pipeline.input.send_exactly(0, inputs.map(largest));
        pipeline.run_to_end();
        assert_eq!(
            (pipeline.output.written(), pipeline.dead_letters.written()),
            (1, 1)
        );
        pipeline.history().assert_promises_kept();
    }
}

#[test]
fn a_dead_letter_that_fails_again_has_its_headers_replaced() {
    let pipeline = Pipeline::new(1);
    pipeline.input.send([obeying(0, "k", "reject")]);
    pipeline.run_to_end();
    pipeline.input.send(records(&pipeline.dead_letters));
    pipeline.run_to_end();
    let [first, second] = records(&pipeline.dead_letters).try_into().unwrap();
    assert_eq!(second.header("wasmill.offset"), Some("1"));
    assert_eq!(second.headers.len(), first.headers.len());
}

#[test]
fn an_output_is_not_refused_for_a_limit_that_the_broker_has_not_told() {
    let mut pipeline = Pipeline::on(&Kafka::shared(), 1, &[("max.message.bytes", "3000000")]);
    let proxy = Proxy::to(&pipeline.kafka);
    proxy.fail(Api::DescribeConfigs, Fault::Disconnect);
    pipeline.set("kafka.bootstrap.servers", proxy.bootstrap());
    pipeline.input.send([obeying(0, "k", "big=2000000")]);
    assert_eq!(pipeline.run_to_end().count("dead letters"), 0);
    assert!(proxy.hits() > 0);
    assert_eq!(pipeline.output.written(), 1);
}
