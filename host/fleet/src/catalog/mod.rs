//! What a control topic says.
//!
//! Everything here follows from the last record of each key and the order of those records. That
//! is what compaction keeps, so a host that starts today agrees with one that has read it all.

mod garbage;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use wasmill_core::Offset;
use wasmill_record::Record;

use crate::records::{Bad, Committed, Control, Release, Version};

/// The most that one tenant's control records may take of a host's memory.
const MAX_BYTES: usize = 32 << 20;
/// Charged for each record, for what holding it costs.
const OVERHEAD_BYTES: usize = 512;

#[derive(Default)]
pub struct Catalog {
    records: BTreeMap<String, Held>,
    bytes: usize,
    read_to: Offset,
}

struct Held {
    record: Control,
    offset: Offset,
    time_ms: i64,
    bytes: usize,
}

/// One pipeline since it was created, or its deletion.
#[derive(Default)]
pub struct Timeline {
    /// Oldest first, and never empty.
    pub versions: Vec<Entry>,
    pub paused: bool,
    pub(crate) committed: BTreeSet<Committed>,
}

pub struct Entry {
    pub version: Arc<Version>,
    pub time_ms: i64,
    pub worked: bool,
    pub bad: Option<Bad>,
}

impl Catalog {
    /// A record that is refused changes nothing.
    pub fn apply(&mut self, record: &Record) -> Result<()> {
        let offset = record.offset();
        self.read_to = offset + 1;
        self.take(record)
            .with_context(|| format!("the control record at offset {offset} is refused"))
    }

    fn take(&mut self, record: &Record) -> Result<()> {
        let key = record.key().context("it has no key")?;
        let name = str::from_utf8(key).context("its key is not text")?;
        let others = self.bytes - self.records.get(name).map_or(0, |held| held.bytes);
        let Some(value) = record.value() else {
            self.records.remove(name);
            self.bytes = others;
            return Ok(());
        };
        let held = Held {
            record: Control::decode(key, value)?,
            offset: record.offset(),
            time_ms: record.timestamp().unwrap_or_default(),
            bytes: record.size() + OVERHEAD_BYTES,
        };
        ensure!(
            others + held.bytes <= MAX_BYTES,
            "the tenant's control records would pass their limit of {} MiB: delete pipelines",
            MAX_BYTES >> 20
        );
        self.bytes = others + held.bytes;
        self.records.insert(name.to_owned(), held);
        Ok(())
    }

    /// The offset after the last record.
    pub fn read_to(&self) -> Offset {
        self.read_to
    }

    /// By name, deleted ones included.
    pub fn pipelines(&self) -> BTreeMap<String, Timeline> {
        let mut in_order: Vec<&Held> = self.records.values().collect();
        in_order.sort_unstable_by_key(|held| held.offset);
        let mut pipelines = BTreeMap::<String, Timeline>::new();
        for held in &in_order {
            if let Control::Version(version) = &held.record {
                let timeline = pipelines.entry(version.pipeline.clone()).or_default();
                timeline.offer(version, held.time_ms);
            }
        }
        for Held { record, .. } in in_order {
            if let Some(timeline) = record.pipeline().and_then(|name| pipelines.get_mut(name)) {
                timeline.note(record);
            }
        }
        pipelines
    }
}

impl Timeline {
    fn offer(&mut self, version: &Version, time_ms: i64) {
        if let Some(Entry { version: last, .. }) = self.versions.last() {
            if version.number <= last.number {
                return;
            }
            if version.since != last.since || version.release.is_none() {
                self.versions.clear();
            }
        }
        self.versions.push(Entry {
            version: Arc::new(version.clone()),
            time_ms,
            worked: false,
            bad: None,
        });
    }

    fn note(&mut self, record: &Control) {
        let since = self.newest().since;
        let numbered = |number| move |entry: &&mut Entry| entry.version.number == number;
        let entries = self.versions.iter_mut();
        match record {
            Control::Worked(worked) => {
                (entries.filter(numbered(worked.number))).for_each(|entry| entry.worked = true);
            }
            Control::Bad(bad) => {
                (entries.filter(numbered(bad.number))).for_each(|e| e.bad = Some(bad.clone()));
            }
            Control::Paused(paused) => self.paused |= paused.since == since,
            Control::Committed(committed) if committed.since == since => {
                self.committed.insert(committed.clone());
            }
            _ => {}
        }
    }

    pub fn newest(&self) -> &Version {
        &self.versions.last().expect("it is never empty").version
    }

    pub fn is_deleted(&self) -> bool {
        self.newest().release.is_none()
    }

    /// The version that is to run.
    pub fn current(&self) -> Option<&Entry> {
        self.good().next()
    }

    /// The newest good version that has worked on any host.
    pub(crate) fn last_worked(&self) -> Option<&Entry> {
        self.good().find(|entry| entry.worked)
    }

    /// The versions that could run, newest first.
    pub fn good(&self) -> impl Iterator<Item = &Entry> {
        let is_good = |entry: &&Entry| entry.bad.is_none() && entry.release().is_some();
        self.versions.iter().rev().filter(is_good)
    }

    pub fn find(&self, number: u64) -> Option<&Entry> {
        let mut entries = self.versions.iter();
        entries.find(|entry| entry.version.number == number)
    }
}

impl Entry {
    pub fn release(&self) -> Option<&Release> {
        self.version.release.as_ref()
    }
}
