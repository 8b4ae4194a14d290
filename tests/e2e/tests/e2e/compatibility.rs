//! Living among other Kafka clients.

use std::collections::BTreeMap;
use std::process::Command;

use wasmill_e2e::{Pipeline, Record, Topic, numbered};

const CODECS: [&str; 4] = ["gzip", "snappy", "lz4", "zstd"];

/// Long and dull, because a client sends a batch as it is unless the codec makes it smaller.
fn compressible(first: u64) -> impl Iterator<Item = Record> {
    (first..first + 100).map(|n| Record::new("k", format!("{n:<1000}")))
}

#[test]
fn input_is_read_in_every_codec() {
    let pipeline = Pipeline::new(4);
    for (partition, codec) in (0..).zip(CODECS) {
        let writer = pipeline.input.writer(&[("compression.type", codec)]);
        writer.send_to(Some(partition), compressible(partition as u64 * 100));
        assert_eq!(pipeline.input.codec(partition), codec);
    }
    pipeline.run_to_end();
    pipeline.history().assert_promises_kept();
}

#[test]
fn output_is_written_in_every_codec() {
    for codec in CODECS {
        let mut pipeline = Pipeline::new(1);
        pipeline.input.send(compressible(0));
        pipeline.set("kafka.compression.type", codec).run_to_end();
        assert_eq!(pipeline.output.codec(0), codec);
        pipeline.history().assert_promises_kept();
    }
}

#[test]
fn a_key_goes_to_the_partition_that_the_java_client_gives_it() {
    // Every length that murmur2 treats apart, the empty key included.
    let keys: Vec<_> = (0..200)
        .map(|n| format!("{n}-abcdefgh")[..n % 10].to_owned())
        .collect();
    let mut pipeline = Pipeline::new(1);
    let (ours, javas) = (
        pipeline.add_topic("ours", 7, &[]),
        pipeline.add_topic("java", 7, &[]),
    );
    let mut java = Command::new("java");
    java.arg("-XX:TieredStopAtLevel=1")
        .arg("-cp")
        .arg(wasmill_cluster::classpath().unwrap());
    java.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/e2e/Placements.java"
    ));
    java.args([pipeline.kafka.bootstrap(), &javas.name])
        .args(&keys);
    wasmill_cluster::tools::output(&mut java).unwrap();

    pipeline
        .input
        .send(keys.iter().map(|key| Record::new(key.as_str(), "")));
    pipeline
        .set("output.topics", [ours.name.as_str()])
        .run_to_end();
    let placements = |topic: &Topic| -> BTreeMap<_, _> {
        assert_eq!(topic.written(), 200);
        topic
            .read()
            .into_iter()
            .map(|stored| (stored.record.key, stored.partition))
            .collect()
    };
    assert_eq!(placements(&ours), placements(&javas));
}

#[test]
fn aborted_input_is_never_seen_and_the_commit_passes_the_markers() {
    let pipeline = Pipeline::new(1);
    for (first, commit) in [(0, true), (2, false), (4, true), (6, false)] {
        let writer = pipeline
            .input
            .writer(&[("transactional.id", &pipeline.name)]);
        writer.transact(numbered(first..first + 2, 1), commit);
    }
    wasmill_e2e::wait_until("the last marker", || pipeline.input.written() == 12);
    pipeline.run_to_end();
    assert_eq!(pipeline.output.texts(), ["0", "1", "4", "5"]);
    assert_eq!(pipeline.committed_offset(0), Some(12));
}

#[test]
fn every_group_protocol_gets_the_records_through() {
    let protocols = [
        ("kafka.partition.assignment.strategy", "range"),
        ("kafka.group.protocol", "consumer"),
    ];
    for (setting, value) in protocols {
        let mut pipeline = Pipeline::new(3);
        pipeline.input.send(numbered(0..300, 30));
        pipeline.set(setting, value).run_to_end();
        pipeline.history().assert_promises_kept();
        assert!(pipeline.caught_up());
    }
}
