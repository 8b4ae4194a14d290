//! Taking over the group of another program, and handing it back.

mod parallel_consumer;
mod plain;
mod streams;

use std::path::Path;
use std::process::Command;

use wasmill_cluster::drivers::{built, compile_java};
use wasmill_e2e::Pipeline;

/// Runs `PROFILEMember.java` on the jars that the benchmarks use for that peer.
fn member(profile: &str, pipeline: &Pipeline) -> Command {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let source = format!("{profile}Member.java");
    let sources = [
        package.join("../bench/peers/jvm/pom.xml"),
        package.join("tests/e2e/moving").join(&source),
    ];
    let compile = |dir: &Path| compile_java(dir, profile, &[&source]);
    let dir = built("moving", &sources, compile).unwrap().join(profile);
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp"])
        .arg(format!("{0}:{0}/*", dir.display()))
        .arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
        .arg(format!("{profile}Member"))
        .arg(pipeline.kafka.bootstrap());
    java
}

/// The values that a member has printed, in ascending order.
fn printed(stdout: &str) -> Vec<u64> {
    let mut numbers: Vec<_> = stdout.lines().map(|line| line.parse().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

/// Requires that wasmill will not join, says why, and leaves no trace.
#[track_caller]
fn assert_kept_out(pipeline: &Pipeline) {
    let parts = ["live members", "Kafka Streams", "Stop them all"];
    pipeline.start().wait().assert_error(&parts);
    assert_eq!(pipeline.output.written(), 0);
}
