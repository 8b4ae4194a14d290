//! The embedded broker, set up for a pipeline that someone is watching.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use wasmill_kafka::{EmbeddedBroker, Tail};
use wasmill_record::Record;
use wasmill_runtime::Manifest;
use wasmill_runtime::manifest::{Attempts, HoldAfter, Retry, Start};

use crate::logging::printable;

const ATTEMPTS: NonZeroU32 = NonZeroU32::new(3).unwrap();

pub struct Playground {
    tails: Vec<Tail>,
    followed: BTreeSet<String>,
    created: BTreeSet<String>,
    /// Last, so that it outlives its clients.
    broker: EmbeddedBroker,
}

impl Playground {
    pub fn start() -> Result<Self> {
        Ok(Self {
            tails: Vec::new(),
            followed: BTreeSet::new(),
            created: BTreeSet::new(),
            broker: EmbeddedBroker::start()?,
        })
    }

    /// Lets other clients in, and says where.
    pub async fn open(&mut self, port: u16) -> Result<SocketAddr> {
        self.broker.open(port).await
    }

    /// Points the manifest at this broker alone, and creates its topics, which must be names.
    /// Failures soon become dead letters, since a watcher would wait in vain on a blocked key.
    pub fn adopt(&mut self, manifest: &mut Manifest) -> Result<()> {
        manifest.kafka.0 = self.broker.properties().into();
        manifest.feigns_transactions = true;
        manifest.input.start = Start::Earliest;
        manifest.processing.drain = Duration::from_secs(1);
        let attempts = manifest
            .retry
            .attempts
            .0
            .map_or(ATTEMPTS, |own| own.min(ATTEMPTS));
        manifest.retry = Retry {
            attempts: Attempts(Some(attempts)),
            hold_after: HoldAfter(None),
            ..Retry::default()
        };
        manifest.validate()?;

        let mut written = manifest.output.topics.clone();
        written.push(manifest.dead_letter_topic());
        for topic in manifest.input.topics.iter().chain(&written) {
            if self.created.insert(topic.clone()) {
                self.broker.create_topic(topic, 1)?;
            }
        }
        written.retain(|topic| self.followed.insert(topic.clone()));
        if !written.is_empty() {
            let topics: Vec<_> = written.iter().map(String::as_str).collect();
            self.tails.push(self.broker.tail(&topics)?);
        }
        Ok(())
    }

    pub fn write(&self, topic: &str, records: &[Record]) -> Result<()> {
        self.broker.write(topic, records)
    }

    /// The outputs and dead letters since the last call, with their topics.
    pub fn results(&mut self, patience: Duration) -> Vec<(Arc<str>, Record)> {
        let records = self.tails.iter_mut().flat_map(|tail| tail.poll(patience));
        records
            .map(|(partition, record)| (partition.topic, record))
            .collect()
    }
}

/// A record's value, then a line for each header.
pub fn describe(record: &Record) -> String {
    let headers = (record.headers())
        .map(|(name, value)| format!("\n    {}: {}", show(Some(name)), show(value)));
    show(record.value()) + &headers.collect::<String>()
}

pub fn show(bytes: Option<&[u8]>) -> String {
    match bytes.map(|bytes| str::from_utf8(bytes).map_err(|_| bytes)) {
        None => "(null)".into(),
        Some(Ok("")) => "(empty)".into(),
        Some(Ok(text)) => printable(text).replace('\n', "\n      "),
        Some(Err(bytes)) => format!("(base64) {}", BASE64_STANDARD.encode(bytes)),
    }
}
