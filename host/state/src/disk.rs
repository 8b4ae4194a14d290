//! The file that caches one partition of a changelog. It holds only what has been committed.

use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow};
use redb::{Database, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition};
use wasmill_core::{Offset, TopicId};

use crate::batch::Batch;
use crate::{Entry, Origin, Unreadable, lock};

/// Enough for the inner pages of a few million keys. Leaves are left to the system's page cache.
const PAGE_CACHE: usize = 2 << 20;

type Bytes = &'static [u8];
type Row = ([u8; 16], i64, u64, u64, u32, u64);

/// Its name is the version of the whole layout: a file without it is of another release.
const CHECKPOINT: TableDefinition<(), Row> = TableDefinition::new("checkpoint-1");
/// The changelog's own bytes, by key.
const ENTRIES: TableDefinition<Bytes, Bytes> = TableDefinition::new("entries");
/// Each entry that can expire, by the time at which its first value does.
const EXPIRIES: TableDefinition<(u64, Bytes), ()> = TableDefinition::new("expiries");
/// The keys of the entries that this release cannot decode.
const UNREADABLE: TableDefinition<Bytes, ()> = TableDefinition::new("unreadable");

/// How far a file has followed its changelog.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checkpoint {
    pub changelog: TopicId,
    /// Every committed record below this is in the file.
    pub next: Offset,
    /// Whatever the file lacks was written after this time.
    pub as_of_ms: u64,
    /// Of the last entry.
    pub origin: Origin,
}

/// The right to write a file, which lasts until the next is given out. So nothing that an ended
/// assignment still saves can land among its successor's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease(u64);

pub struct Disk {
    /// Held while writing.
    lease: Mutex<Lease>,
    saved: Mutex<Arc<Saved>>,
    database: Database,
}

/// The file as its last save left it.
pub struct Saved {
    /// None in a new file.
    pub checkpoint: Option<Checkpoint>,
    /// What its entries count as against quotas.
    pub bytes: u64,
    entries: ReadOnlyTable<Bytes, Bytes>,
    expiries: ReadOnlyTable<(u64, Bytes), ()>,
    unreadable: ReadOnlyTable<Bytes, ()>,
}

impl Disk {
    /// Replaces whatever is at `path`. Who still has the old file open writes to nothing.
    pub fn create(path: &Path) -> Result<Self> {
        _ = std::fs::remove_file(path);
        let database = Database::builder()
            .set_cache_size(PAGE_CACHE)
            .create(path)?;
        let transaction = database.begin_write()?;
        transaction.open_table(CHECKPOINT)?;
        transaction.open_table(ENTRIES)?;
        transaction.open_table(EXPIRIES)?;
        transaction.open_table(UNREADABLE)?;
        transaction.commit()?;
        Self::of(database)
    }

    /// Reads the whole file, to verify the checksum of every page.
    pub fn open(path: &Path) -> Result<Self> {
        let mut builder = Database::builder();
        builder.set_cache_size(PAGE_CACHE);
        Self::of(builder.set_check_integrity_on_open(true).open(path)?)
    }

    fn of(database: Database) -> Result<Self> {
        Ok(Self {
            lease: Mutex::new(Lease(0)),
            saved: Mutex::new(Saved::read(&database)?),
            database,
        })
    }

    /// Waits for a save that is under way.
    pub fn lease(&self) -> Lease {
        let mut lease = lock(&self.lease);
        lease.0 += 1;
        *lease
    }

    pub fn saved(&self) -> Arc<Saved> {
        lock(&self.saved).clone()
    }

    /// Writes the batch and its checkpoint, both or neither. Does nothing if the lease has ended.
    pub fn save(&self, lease: Lease, mut batch: Batch, checkpoint: Checkpoint) -> Result<()> {
        let current = lock(&self.lease);
        if *current != lease {
            return Ok(());
        }
        let mut bytes = self.saved().bytes;
        let transaction = self.database.begin_write()?;
        {
            let mut entries = transaction.open_table(ENTRIES)?;
            let mut expiries = transaction.open_table(EXPIRIES)?;
            let mut unreadable = transaction.open_table(UNREADABLE)?;
            for (key, new) in batch.latest() {
                let old = match new {
                    Some(new) => entries.insert(key, new)?,
                    None => entries.remove(key)?,
                };
                match old.as_ref().map(|old| Entry::decode(old.value())) {
                    Some(Ok(old)) => {
                        bytes -= old.size_with(key);
                        if let Some(at) = old.first_expiry() {
                            expiries.remove((at, key))?;
                        }
                    }
                    Some(Err(_)) => _ = unreadable.remove(key)?,
                    None => {}
                }
                match new.map(Entry::decode) {
                    Some(Ok(new)) => {
                        bytes += new.size_with(key);
                        if let Some(at) = new.first_expiry() {
                            expiries.insert((at, key), ())?;
                        }
                    }
                    Some(Err(_)) => _ = unreadable.insert(key, ())?,
                    None => {}
                }
            }
            let Checkpoint {
                changelog: TopicId(id),
                next,
                as_of_ms,
                origin: Origin { topic, partitions },
            } = checkpoint;
            let row = (id, next, as_of_ms, topic, partitions, bytes);
            transaction.open_table(CHECKPOINT)?.insert((), row)?;
        }
        transaction.commit()?;
        *lock(&self.saved) = Saved::read(&self.database)?;
        Ok(())
    }
}

impl Saved {
    fn read(database: &Database) -> Result<Arc<Self>> {
        let transaction = database.begin_read()?;
        let table = transaction.open_table(CHECKPOINT);
        let table = table.context("it is of another release")?;
        let row = table.get(())?.map(|row| row.value());
        let checkpoint = |(id, next, as_of_ms, topic, partitions, _): Row| Checkpoint {
            changelog: TopicId(id),
            next,
            as_of_ms,
            origin: Origin { topic, partitions },
        };
        Ok(Arc::new(Self {
            checkpoint: row.map(checkpoint),
            bytes: row.map_or(0, |(.., bytes)| bytes),
            entries: transaction.open_table(ENTRIES)?,
            expiries: transaction.open_table(EXPIRIES)?,
            unreadable: transaction.open_table(UNREADABLE)?,
        }))
    }

    pub fn get<T>(&self, key: &[u8], read: impl FnOnce(Entry) -> T) -> Result<Option<T>> {
        let Some(bytes) = self.entries.get(key)? else {
            return Ok(None);
        };
        let entry = Entry::decode(bytes.value()).context("an entry cannot be read")?;
        Ok(Some(read(entry)))
    }

    /// Shows `each` the keys that have a value which has expired, for as long as it returns true.
    pub fn expired(&self, now_ms: u64, mut each: impl FnMut(&[u8]) -> Result<bool>) -> Result<()> {
        for row in self.expiries.iter()? {
            let (row, _) = row?;
            let (at, key) = row.value();
            if at > now_ms || !each(key)? {
                break;
            }
        }
        Ok(())
    }

    /// The first key whose entry cannot be read, and why.
    pub fn unreadable(&self) -> Result<Option<(Vec<u8>, Unreadable)>> {
        let Some((key, _)) = self.unreadable.first()? else {
            return Ok(None);
        };
        let entry = self.entries.get(key.value())?;
        let reason = entry.and_then(|entry| Entry::decode(entry.value()).err());
        let reason = reason.ok_or_else(|| anyhow!("its tables disagree"))?;
        Ok(Some((key.value().into(), reason)))
    }
}
