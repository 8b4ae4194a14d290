//! The driver's handle on a pipeline's state. Nothing here waits for a broker or a disk.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};

use anyhow::{Context, Error, Result, anyhow};
use tracing::Span;
use wasmill_core::{Epoch, Offset, Partition, TopicId};
use wasmill_record::{State, Values};

use crate::restore::{self, Request};
use crate::shard::Shard;
use crate::{Changelogs, Folder, keeper, lock};

pub struct Config {
    pub changelogs: Arc<Changelogs>,
    pub folder: Folder,
    /// The memory for hot keys. With unsaved writes, up to twice this is in use.
    pub cache_bytes: usize,
}

/// What the store's threads tell the driver.
pub enum Event {
    /// The assignment's records may run.
    Restored(Epoch),
    /// The assignment has writes that belong to no record, and needs a commit for them.
    Expired(Epoch),
    /// [`Store::has_room`] may have changed.
    Room,
    /// Something that may pass.
    Trouble(String),
    /// One partition cannot run, for the reason that its [`Standing`] gives.
    Unreadable(String),
    /// The pipeline cannot go on.
    Failed(Error),
}

/// How one partition's state stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    /// In offsets of the changelog. Both are 0 until its end is known.
    Restoring {
        done: u64,
        total: u64,
    },
    Ready {
        bytes: u64,
    },
    Unreadable(String),
}

pub struct Store {
    shared: Arc<Shared>,
    requests: Sender<restore::Message>,
    restorer: Thread,
    keeper: Thread,
    /// Disconnects once the threads have ended and the files are closed.
    closed: Option<Receiver<()>>,
    /// The shards with writes in the open transaction, and the offset after the last acknowledged.
    sent: BTreeMap<Epoch, Offset>,
}

/// What one assignment adds to a transaction.
pub struct Cut {
    pub epoch: Epoch,
    shard: Arc<Shard>,
    changes: Vec<(Arc<[u8]>, Values)>,
}

pub(crate) struct Shared {
    pub config: Config,
    /// The most of `config.cache_bytes` that may be used now.
    cache_limit: AtomicUsize,
    pub owned: Mutex<BTreeMap<Epoch, Owned>>,
    /// Shards whose assignments are over, for the keeper to save.
    pub retired: Mutex<Vec<Arc<Shard>>>,
    pub total_bytes: Arc<AtomicI64>,
    pub wants_room: AtomicBool,
    pub closing: AtomicBool,
    pub report: Box<dyn Fn(Event) + Send + Sync>,
    /// Last, so that it outlives the files.
    _open: Sender<()>,
}

pub(crate) struct Owned {
    input: Partition,
    pub phase: Phase,
}

pub(crate) enum Phase {
    Waiting(Standing),
    Ready(Arc<Shard>),
}

impl Store {
    pub fn start(config: Config, report: impl Fn(Event) + Send + Sync + 'static) -> Result<Self> {
        let (open, closed) = mpsc::channel();
        let shared = Arc::new(Shared {
            config,
            cache_limit: AtomicUsize::new(usize::MAX),
            owned: Mutex::default(),
            retired: Mutex::default(),
            total_bytes: Arc::default(),
            wants_room: AtomicBool::new(false),
            closing: AtomicBool::new(false),
            report: Box::new(report),
            _open: open,
        });
        let (requests, inbox) = mpsc::channel();
        let replies = requests.clone();
        Ok(Self {
            restorer: shared.spawn("restore", |shared| restore::run(shared, inbox, replies))?,
            keeper: shared.spawn("keep", keeper::run)?,
            sent: BTreeMap::new(),
            shared,
            requests,
            closed: Some(closed),
        })
    }

    pub fn changelogs(&self) -> &Arc<Changelogs> {
        &self.shared.config.changelogs
    }

    /// Begins to bring an assignment's state up to date. Its stored commit must have been read
    /// first, so that the changelog holds all that the commit speaks for.
    pub fn restore(&self, epoch: Epoch, input: Partition, topic: TopicId, has_commit: bool) {
        let owned = Owned {
            input: input.clone(),
            phase: Phase::Waiting(Standing::Restoring { done: 0, total: 0 }),
        };
        lock(&self.shared.owned).insert(epoch, owned);
        let request = Request {
            epoch,
            changelog: self.changelogs().partition(&input),
            input,
            topic,
            has_commit,
        };
        _ = self.requests.send(restore::Message::Restore(request));
        self.restorer.unpark();
    }

    /// Ends an assignment, and with it every write that is not committed.
    pub fn forget(&mut self, epoch: Epoch) {
        self.sent.remove(&epoch);
        let owned = lock(&self.shared.owned).remove(&epoch);
        if let Some(Phase::Ready(shard)) = owned.map(|owned| owned.phase) {
            shard.retire();
            lock(&self.shared.retired).push(shard);
            self.keeper.unpark();
        }
    }

    /// For the calls of an assignment that is restored.
    pub fn state(&self, epoch: Epoch) -> Option<Arc<dyn State>> {
        Some(self.shard(epoch)?)
    }

    /// For a cache that shares a quota with others.
    pub fn limit_cache(&self, bytes: usize) {
        self.shared.cache_limit.store(bytes, Relaxed);
    }

    /// What counts against quotas.
    pub fn total_bytes(&self) -> u64 {
        self.shared.total_bytes.load(Relaxed).max(0) as u64
    }

    /// Whether more calls may start. If not, [`Event::Room`] follows.
    pub fn has_room(&self) -> bool {
        let (keys, writes) = self.shared.memory();
        let budget = self.shared.cache_bytes();
        let has_room = keys + writes <= 2 * budget;
        if keys > budget || keeper::is_pressed(writes, budget) {
            self.shared.wants_room.store(!has_room, Relaxed);
            self.keeper.unpark();
        }
        has_room
    }

    /// Takes a partition's changelog records for the transaction that is about to commit, if it
    /// has any: the last write of each key, among those of the records that are done.
    pub fn cut(&mut self, input: &Partition, is_done: impl Fn(Offset) -> bool) -> Option<Cut> {
        let (epoch, shard) = (lock(&self.shared.owned).iter())
            .find(|(_, owned)| owned.input == *input)
            .and_then(|(epoch, owned)| Some((*epoch, owned.shard()?.clone())))?;
        let changes = Some(shard.cut(is_done)).filter(|changes| !changes.is_empty())?;
        self.sent.entry(epoch).or_insert(0);
        Some(Cut {
            epoch,
            shard,
            changes,
        })
    }

    /// The changelog has taken a record of [`Store::cut`] at this offset.
    pub fn acknowledge(&mut self, epoch: Epoch, offset: Offset) {
        if let Some(next) = self.sent.get_mut(&epoch) {
            *next = (offset + 1).max(*next);
        }
    }

    /// All that was cut for the assignments that remain has been committed.
    pub fn commit(&mut self) {
        for (epoch, next) in std::mem::take(&mut self.sent) {
            self.shard(epoch).inspect(|shard| shard.commit(next));
        }
    }

    pub fn standings(&self) -> BTreeMap<Partition, Standing> {
        let standing = |owned: &Owned| match &owned.phase {
            Phase::Waiting(standing) => (owned.input.clone(), standing.clone()),
            Phase::Ready(shard) => {
                let bytes = shard.bytes();
                (owned.input.clone(), Standing::Ready { bytes })
            }
        };
        lock(&self.shared.owned).values().map(standing).collect()
    }

    /// Saves what is committed, so that the next start has little to replay. The receiver
    /// disconnects when that is over.
    pub fn close(mut self) -> Receiver<()> {
        self.closed.take().expect("only this takes it")
    }

    fn shard(&self, epoch: Epoch) -> Option<Arc<Shard>> {
        lock(&self.shared.owned).get(&epoch)?.shard().cloned()
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.shared.closing.store(true, Relaxed);
        self.restorer.unpark();
        self.keeper.unpark();
    }
}

impl Cut {
    pub fn changelog(&self) -> &Partition {
        &self.shard.changelog
    }

    /// Gives `send` each record's key and value.
    pub fn for_each(&self, mut send: impl FnMut(&[u8], Option<&[u8]>) -> Result<()>) -> Result<()> {
        let (origin, mut buffer) = (self.shard.origin, Vec::new());
        (self.changes.iter())
            .try_for_each(|(key, values)| send(key, origin.encode(values, &mut buffer)))
    }
}

impl Owned {
    pub fn shard(&self) -> Option<&Arc<Shard>> {
        match &self.phase {
            Phase::Ready(shard) => Some(shard),
            Phase::Waiting(_) => None,
        }
    }
}

impl Shared {
    pub fn cache_bytes(&self) -> usize {
        (self.config.cache_bytes).min(self.cache_limit.load(Relaxed))
    }

    /// The bytes that keys and that unsaved writes take.
    pub fn memory(&self) -> (usize, usize) {
        let owned = lock(&self.owned);
        let shards = owned.values().filter_map(Owned::shard);
        shards.fold((0, 0), |(keys, writes), shard| {
            (keys + shard.key_bytes(), writes + shard.write_bytes())
        })
    }

    /// If the work fails or panics, so does the pipeline.
    pub fn spawn(
        self: &Arc<Self>,
        name: &str,
        work: impl FnOnce(&Arc<Self>) -> Result<()> + Send + 'static,
    ) -> Result<Thread> {
        let (shared, span) = (self.clone(), Span::current());
        let builder = thread::Builder::new().name(format!("state-{name}"));
        let thread = builder.spawn(move || {
            let work = std::panic::AssertUnwindSafe(|| span.in_scope(|| work(&shared)));
            let result = std::panic::catch_unwind(work);
            if let Err(error) = result.unwrap_or_else(|_| Err(anyhow!("the state store panicked")))
            {
                (shared.report)(Event::Failed(error));
            }
        });
        let thread = thread.context("cannot start a thread for state")?;
        Ok(thread.thread().clone())
    }
}
