//! Fetches Apache Kafka through Maven, once per user.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::Options;
use crate::tools::{cached, output};

pub const KAFKA_VERSION: &str = "4.4.0";
/// The oldest that the docs claim.
pub const OLDEST_KAFKA_VERSION: &str = "3.0.0";

/// The Java class path of the broker and the Java client.
pub fn classpath() -> Result<PathBuf> {
    classpath_of(KAFKA_VERSION)
}

pub fn classpath_of(version: &str) -> Result<PathBuf> {
    let dir = cached(&format!("kafka-{version}"), |dir| {
        eprintln!("Fetching Apache Kafka {version} into {}", dir.display());
        fs::write(dir.join("pom.xml"), include_str!("pom.xml"))?;
        output(Command::new("mvn").current_dir(dir).args([
            "--batch-mode",
            "--quiet",
            "org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies",
            "-DoutputDirectory=libs",
            &format!("-Dkafka.version={version}"),
        ]))
        .context("cannot fetch Apache Kafka, which needs Maven and Java 17 or later")?;
        Ok(())
    })?;
    Ok(dir.join("libs/*"))
}

/// An archive of the classes that a broker loads as it starts, which every later broker maps
/// instead of parsing and verifying them again. A JVM that cannot use the archive ignores it.
pub(crate) fn class_archive() -> Result<PathBuf> {
    const FILE: &str = "broker.jsa";
    let dir = cached(&format!("kafka-{KAFKA_VERSION}-classes"), |dir| {
        let record = format!("-XX:ArchiveClassesAtExit={}", dir.join(FILE).display());
        Options::default().start_on_free_ports(&record)?.stop(1)
    })?;
    Ok(dir.join(FILE))
}
