//! Which hosts serve a tenant now, and what each said last.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;
use wasmill_kafka::{Feed, Item};
use wasmill_record::Record;

use crate::records::{self, Report, SILENCE};

pub struct Hosts {
    feed: Feed,
    /// With the time at which each host counts as gone.
    reports: BTreeMap<String, (Report, Instant)>,
}

impl Hosts {
    /// Reads the reports that are stored from the feed's start on.
    pub async fn read(feed: Feed) -> Result<Self> {
        let mut hosts = Self {
            feed,
            reports: BTreeMap::new(),
        };
        let mut last = BTreeMap::new();
        while let Some(record) = hosts.feed.next_stored().await? {
            last.insert(record.key().map(Vec::from), record);
        }
        for record in last.values() {
            let age = wasmill_record::timestamp() - record.timestamp().unwrap_or_default();
            hosts.take(record, Duration::from_millis(age.max(0) as u64));
        }
        Ok(hosts)
    }

    pub fn live(&self) -> impl Iterator<Item = &Report> {
        let now = Instant::now();
        let heard = self.reports.values().filter(move |(_, gone)| now < *gone);
        heard.map(|(report, _)| report).filter(|r| !r.leaving)
    }

    /// Waits for a report. Cancelling this loses nothing.
    pub async fn hear(&mut self) {
        loop {
            if let Item::Record(record) = self.feed.next().await {
                // It has only just come, whatever this machine's clock makes of its timestamp.
                return self.take(&record, Duration::ZERO);
            }
        }
    }

    fn take(&mut self, record: &Record, age: Duration) {
        match records::decode::<Report>(record.value().unwrap_or_default()) {
            Ok(report) => {
                let gone = Instant::now() + SILENCE.saturating_sub(age);
                self.reports.insert(report.host.clone(), (report, gone));
            }
            Err(error) => tracing::warn!("a host's report is ignored: {error:#}"),
        }
    }
}
