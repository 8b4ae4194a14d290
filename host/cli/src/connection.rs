//! The flags of every command that talks to Kafka.

use std::path::{Path, PathBuf};

use anyhow::Result;
use wasmill_runtime::Manifest;
use wasmill_runtime::manifest::Properties;

#[derive(Clone, clap::Args)]
pub struct Connection {
    /// Kafka's bootstrap servers, over any that a file names
    #[arg(long, value_name = "HOST:PORT")]
    brokers: Option<String>,
    /// A Kafka client properties file, in Java's or librdkafka's spelling, over [kafka]
    #[arg(long, value_name = "FILE", alias = "command-config")]
    kafka_properties: Option<PathBuf>,
}

impl Connection {
    pub fn is_given(&self) -> bool {
        self.brokers.is_some() || self.kafka_properties.is_some()
    }

    /// The flags as a `[kafka]` table, whose paths start at the working directory.
    pub fn table(&self) -> Properties {
        let file = self.kafka_properties.as_ref();
        let file = file.map(|path| (Properties::FILE.into(), path.display().to_string()));
        let brokers = self.brokers.clone();
        let brokers = brokers.map(|brokers| ("bootstrap.servers".into(), brokers));
        Properties(file.into_iter().chain(brokers).collect())
    }

    pub fn apply(&self, mut manifest: Manifest) -> Result<Manifest> {
        manifest.overlay_kafka(self.table(), Path::new(""))?;
        Ok(manifest)
    }
}
