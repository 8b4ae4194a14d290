//! Apache Kafka's own command-line tools, under the names that its download gives them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::tools::{cached, output};
use crate::{KAFKA_VERSION, classpath};

const SCRIPTS: &[(&str, &str)] = &[
    ("kafka-topics.sh", "TopicCommand"),
    ("kafka-console-producer.sh", "ConsoleProducer"),
    ("kafka-console-consumer.sh", "consumer.ConsoleConsumer"),
];

/// A folder for the `PATH`.
pub fn scripts() -> Result<PathBuf> {
    let broker = classpath()?;
    cached(&format!("kafka-{KAFKA_VERSION}-scripts"), |dir| {
        output(Command::new("mvn").current_dir(dir).args([
            "--batch-mode",
            "--quiet",
            "org.apache.maven.plugins:maven-dependency-plugin:2.8:copy",
            "-DoutputDirectory=.",
            &format!("-Dartifact=org.apache.kafka:kafka-tools:{KAFKA_VERSION}"),
        ]))
        .context("cannot fetch Apache Kafka's tools, which needs Maven")?;
        let java = format!(
            "java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp '{}:{}/*'",
            broker.display(),
            dir.display()
        );
        for (name, class) in SCRIPTS {
            let text = format!("#!/bin/sh\nexec {java} org.apache.kafka.tools.{class} \"$@\"\n");
            fs::write(dir.join(name), text)?;
            fs::set_permissions(dir.join(name), Permissions::from_mode(0o755))?;
        }
        Ok(())
    })
}
