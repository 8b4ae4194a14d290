//! Kafka Streams and Parallel Consumer. A setting is an argument of the driver in `peers/jvm`, or
//! `jvm`, the flags of the JVM.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use wasmill_cluster::drivers::compile_java;

use super::{Stage, System, Tuning, built};
use crate::avro;
use crate::job::Job;

const SHARED: [&str; 2] = ["Orders.java", "Settings.java"];
const STREAMS: [&str; 2] = ["AvroOrders.java", "Streams.java"];
const JVM: (&str, &str) = ("jvm", "-XX:+UseParallelGC -Xms512m -Xmx512m");

pub static KAFKA_STREAMS: System = System {
    name: "kafka-streams",
    prepare: |_| build().map(drop),
    tuning: streams_tuning,
    command: streams,
    warm_up_windows: 15,
    keeps_order: true,
};

pub static PARALLEL_CONSUMER: System = System {
    name: "parallel-consumer",
    tuning: parallel_tuning,
    command: parallel,
    ..KAFKA_STREAMS
};

/// Safety and batching as librdkafka has them under wasmill, and room to read in bulk.
fn clients() -> Tuning {
    vec![
        JVM,
        ("consumer.auto.offset.reset", "earliest"),
        ("consumer.max.poll.records", "5000"),
        ("consumer.receive.buffer.bytes", "-1"),
        ("producer.acks", "all"),
        ("producer.enable.idempotence", "true"),
        ("producer.compression.type", "none"),
        ("producer.linger.ms", "5"),
        ("producer.batch.size", "1000000"),
        ("producer.send.buffer.bytes", "-1"),
    ]
}

fn streams_tuning(job: Job) -> Tuning {
    let mut tuning = clients();
    tuning.extend([
        ("streams.num.stream.threads", "1"),
        ("streams.buffered.records.per.partition", "10000"),
        ("streams.enable.metrics.push", "false"),
    ]);
    if job == Job::Count {
        tuning.extend([
            ("streams.processing.guarantee", "exactly_once_v2"),
            ("streams.commit.interval.ms", "100"),
            ("store", "rocksdb"),
            ("cache", "true"),
            ("streams.statestore.cache.max.bytes", "67108864"),
        ]);
    }
    tuning
}

fn parallel_tuning(job: Job) -> Tuning {
    let mut tuning = clients();
    tuning.extend([
        ("consumer.enable.auto.commit", "false"),
        ("buffer", "40000"),
    ]);
    // Each record of a batch waits by itself. Batches only spare the control thread.
    let (concurrency, batch) = match job {
        Job::Wait => ("32", "250"),
        Job::Http => ("16", "100"),
        _ => ("16", "500"),
    };
    tuning.extend([("concurrency", concurrency), ("batch", batch)]);
    tuning
}

fn streams(stage: Stage) -> Command {
    let pipeline = &stage.pipeline;
    let mut java = java(&stage, "Streams");
    java.arg(format!("streams.application.id={}", pipeline.name))
        .arg(format!(
            "streams.bootstrap.servers={}",
            pipeline.kafka.bootstrap()
        ))
        .arg(format!("schema={}", avro::SCHEMA))
        .arg(format!("streams.state.dir={}", pipeline.dir().display()));
    java
}

fn parallel(stage: Stage) -> Command {
    let mut java = java(&stage, "Parallel");
    for client in ["consumer", "producer"] {
        let brokers = stage.pipeline.kafka.bootstrap();
        java.arg(format!("{client}.bootstrap.servers={brokers}"));
    }
    java.arg(format!("consumer.group.id={}", stage.pipeline.name));
    java.args(stage.service.iter().map(|origin| format!("url={origin}/")));
    java
}

fn java(stage: &Stage, class: &str) -> Command {
    let (dir, pipeline) = (build().unwrap(), &stage.pipeline);
    let flags = stage.settings["jvm"].as_str().expect("`jvm` is text");
    let mut java = Command::new(stage.java);
    java.args(flags.split_whitespace())
        .args([
            "-XX:-UsePerfData",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
        ])
        // RocksDB unpacks its library there, and a killed JVM leaves it.
        .arg(format!("-Djava.io.tmpdir={}", pipeline.dir().display()))
        .arg("-cp")
        .arg(format!("{0}/{class}:{0}/{class}/*", dir.display()))
        .arg(class)
        .arg(format!("job={}", stage.case.job.name()))
        .arg(format!("input={}", pipeline.input.name))
        .arg(format!("output={}", pipeline.output.name))
        .args(stage.texts().map(|(name, value)| format!("{name}={value}")));
    java
}

/// Leaves each driver's classes and jars in a folder of its name.
pub fn build() -> Result<PathBuf> {
    let files = [&SHARED[..], &STREAMS, &["Parallel.java", "pom.xml"]].concat();
    built("jvm", &files, |dir| {
        compile_java(dir, "Parallel", &[&SHARED[..], &["Parallel.java"]].concat())?;
        compile_java(dir, "Streams", &[SHARED, STREAMS].concat())
    })
}
