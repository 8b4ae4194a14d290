//! The state of one assignment: a table in memory over a file.

mod table;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::Result;
use wasmill_core::{Offset, Partition};
use wasmill_record::{State, Values, now_ms};

use self::table::Table;
use crate::batch::Batch;
use crate::disk::{Checkpoint, Disk, Lease};
use crate::{Origin, lock};

pub struct Shard {
    pub changelog: Partition,
    /// Why its file cannot be read, once a call has found that.
    pub failure: OnceLock<String>,
    pub origin: Origin,
    disk: Arc<Disk>,
    lease: Lease,
    inner: Mutex<Inner>,
    /// Copies of the table's sizes, which the driver reads without waiting.
    key_bytes: AtomicUsize,
    write_bytes: AtomicUsize,
    /// Of all the pipeline's shards.
    total_bytes: Arc<AtomicI64>,
}

struct Inner {
    table: Table,
    /// What the file's will be once all that is committed has been saved.
    checkpoint: Checkpoint,
    /// This shard's part of the total, until it is retired.
    bytes: Option<i64>,
}

impl Shard {
    /// The file must be up to date with the changelog.
    pub fn new(
        changelog: Partition,
        origin: Origin,
        (disk, lease): (Arc<Disk>, Lease),
        checkpoint: Checkpoint,
        total_bytes: Arc<AtomicI64>,
    ) -> Self {
        let bytes = disk.saved().bytes as i64;
        total_bytes.fetch_add(bytes, Relaxed);
        Self {
            inner: Mutex::new(Inner {
                table: Table::default(),
                checkpoint,
                bytes: Some(bytes),
            }),
            failure: OnceLock::new(),
            key_bytes: AtomicUsize::new(0),
            write_bytes: AtomicUsize::new(0),
            changelog,
            origin,
            disk,
            lease,
            total_bytes,
        }
    }

    /// The memory that its keys take.
    pub fn key_bytes(&self) -> usize {
        self.key_bytes.load(Relaxed)
    }

    /// The memory that its unsaved writes take.
    pub fn write_bytes(&self) -> usize {
        self.write_bytes.load(Relaxed)
    }

    /// What counts against the quota.
    pub fn bytes(&self) -> u64 {
        lock(&self.inner).bytes.unwrap_or(0).max(0) as u64
    }

    /// The changes for a transaction, one for each key.
    pub fn cut(&self, is_done: impl Fn(Offset) -> bool) -> Vec<(Arc<[u8]>, Values)> {
        self.with(|inner| inner.table.cut(is_done))
    }

    /// All that was cut is committed, and the changelog holds it below `next`.
    pub fn commit(&self, next: Offset) {
        self.with(|inner| {
            inner.table.commit();
            inner.checkpoint = Checkpoint {
                next: next.max(inner.checkpoint.next),
                as_of_ms: now_ms(),
                origin: self.origin,
                ..inner.checkpoint
            };
        });
    }

    /// Writes what has been committed to the file.
    pub fn save(&self) -> Result<()> {
        let (writes, checkpoint) =
            self.with(|inner| (inner.table.take_committed(), inner.checkpoint));
        if writes.is_empty() {
            return Ok(());
        }
        let (mut batch, mut buffer) = (Batch::default(), Vec::new());
        for (key, write) in &writes {
            batch.push(key, self.origin.encode(&write.values, &mut buffer));
        }
        self.disk.save(self.lease, batch, checkpoint)?;
        self.with(|inner| (writes.iter()).for_each(|(_, write)| inner.table.release(write)));
        Ok(())
    }

    /// Stages the removal of saved values that have expired, until that has taken about `budget`
    /// bytes of memory. Returns how much it took. It must not overlap with a save.
    pub fn expire(&self, now_ms: u64, budget: usize) -> Result<usize> {
        let saved = self.disk.saved();
        let mut spent = 0;
        saved.expired(now_ms, |key| {
            let found = saved.get(key, |entry| {
                (entry.size_with(key), entry.values_for(self.origin))
            })?;
            let (size, values) = found.unwrap_or_default();
            let left = values.unexpired(|| now_ms);
            self.with(|inner| {
                // A key with a newer write has its turn when that is saved.
                if !inner.table.is_pinned(key) {
                    spent += table::most_memory(key, &left);
                    self.grow(inner, left.size_with(key) as i64 - size as i64);
                    inner.table.stage(None, key, left);
                }
            });
            Ok(spent < budget)
        })?;
        Ok(spent)
    }

    pub fn evict_to(&self, bytes: usize) {
        self.with(|inner| inner.table.evict_to(bytes));
    }

    /// Its assignment is over, so it no longer counts against the quota.
    pub fn retire(&self) {
        let bytes = lock(&self.inner).bytes.take();
        self.total_bytes.fetch_sub(bytes.unwrap_or(0), Relaxed);
    }

    fn grow(&self, inner: &mut Inner, growth: i64) {
        if let Some(bytes) = inner.bytes.as_mut().filter(|_| growth != 0) {
            *bytes += growth;
            self.total_bytes.fetch_add(growth, Relaxed);
        }
    }

    fn with<T>(&self, change: impl FnOnce(&mut Inner) -> T) -> T {
        let mut inner = lock(&self.inner);
        let result = change(&mut inner);
        self.key_bytes.store(inner.table.key_bytes, Relaxed);
        self.write_bytes.store(inner.table.write_bytes, Relaxed);
        result
    }
}

impl State for Shard {
    fn read(&self, key: &[u8]) -> Result<Values, String> {
        if let Some(values) = lock(&self.inner).table.get(key) {
            return Ok(values);
        }
        // Not under the lock, which the driver needs. Only an expiry can change the key meanwhile.
        let saved = (self.disk.saved()).get(key, |entry| entry.values_for(self.origin));
        let failed = |error| self.failure.get_or_init(|| format!("{error:#}")).clone();
        let values = saved.map_err(failed)?.unwrap_or_default();
        Ok(self.with(|inner| inner.table.load(key, values)))
    }

    fn write(&self, offset: Offset, key: &[u8], values: Values, growth: i64) {
        self.with(|inner| {
            self.grow(inner, growth);
            inner.table.stage(Some(offset), key, values);
        });
    }

    fn total_bytes(&self) -> u64 {
        self.total_bytes.load(Relaxed).max(0) as u64
    }
}

impl Drop for Shard {
    fn drop(&mut self) {
        self.retire();
    }
}

impl fmt::Debug for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the state in {}", self.changelog)
    }
}
