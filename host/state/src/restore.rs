//! The thread that brings files up to date with their changelogs.
//!
//! All partitions are read at once, through one client, and each is handed over as it ends. So
//! neither a long changelog nor one behind an open transaction holds up another.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};
use std::{mem, thread};

use anyhow::{Context, Result, ensure};
use tracing::{error, info, warn};
use wasmill_core::{Epoch, Offset, Partition, TopicId};
use wasmill_kafka::{Read, Reader, Refusal};
use wasmill_record::now_ms;

use crate::batch::Batch;
use crate::changelog::Layout;
use crate::disk::{Checkpoint, Disk, Lease};
use crate::shard::Shard;
use crate::store::{Phase, Shared};
use crate::{Entry, Event, Origin, Standing, lock};

const RETRY: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(100);
const REPORT_INTERVAL: Duration = Duration::from_secs(5);
const MAX_BATCH_BYTES: usize = 1 << 30;

pub struct Request {
    pub epoch: Epoch,
    pub input: Partition,
    pub changelog: Partition,
    /// The input's.
    pub topic: TopicId,
    pub has_commit: bool,
}

pub enum Message {
    Restore(Request),
    Opened(Request, Arc<Disk>),
}

/// A restore whose offsets are known.
struct Job {
    request: Request,
    origin: Origin,
    disk: Arc<Disk>,
    lease: Lease,
    /// What to say if the disk fails.
    failure: String,
    offsets: Range<Offset>,
    /// What the file's will be once `batch` is saved.
    checkpoint: Checkpoint,
    batch: Batch,
    records: u64,
    began: Instant,
    began_ms: u64,
    reported: Instant,
}

struct Restorer<'a> {
    shared: &'a Arc<Shared>,
    /// Those whose offsets the broker has yet to tell.
    opened: Vec<(Request, Arc<Disk>)>,
    ask_at: Instant,
    jobs: Vec<Job>,
    /// With the assignment of each partition that it was opened for.
    reader: Option<(Reader, Vec<Epoch>)>,
}

pub fn run(shared: &Arc<Shared>, inbox: Receiver<Message>, replies: Sender<Message>) -> Result<()> {
    let mut restorer = Restorer {
        shared,
        opened: Vec::new(),
        ask_at: Instant::now(),
        jobs: Vec::new(),
        reader: None,
    };
    while !shared.closing.load(Relaxed) {
        for message in inbox.try_iter() {
            match message {
                Message::Restore(request) => open(shared, request, replies.clone())?,
                Message::Opened(request, disk) => restorer.opened.push((request, disk)),
            }
        }
        restorer.turn()?;
    }
    // So that a restore that is stopped need not begin again.
    restorer.jobs.iter_mut().try_for_each(Job::save)
}

/// On a thread of its own, because verifying a large file takes seconds.
fn open(shared: &Arc<Shared>, request: Request, replies: Sender<Message>) -> Result<()> {
    let restorer = thread::current();
    let opening = shared.spawn("open", move |shared| {
        let disk = shared.config.folder.open(&request.changelog)?;
        _ = replies.send(Message::Opened(request, disk));
        restorer.unpark();
        Ok(())
    });
    opening.map(drop)
}

impl Restorer<'_> {
    fn turn(&mut self) -> Result<()> {
        let shared = self.shared;
        let is_owned = |request: &Request| lock(&shared.owned).contains_key(&request.epoch);
        self.opened.retain(|(request, _)| is_owned(request));
        for mut job in self.jobs.extract_if(.., |job| !is_owned(&job.request)) {
            job.save()?;
        }
        if !self.opened.is_empty() && Instant::now() >= self.ask_at {
            self.plan()?;
        }
        if self.jobs.is_empty() {
            self.reader = None;
            match self.opened.is_empty() {
                true => thread::park(),
                false => thread::park_timeout(POLL),
            }
            return Ok(());
        }
        if let Err(error) = self.read() {
            if error.is::<wasmill_kafka::Denied>() {
                return Err(error);
            }
            self.reader = None;
            self.trouble(&error);
            // The log may have changed under them, so they are planned anew.
            for mut job in mem::take(&mut self.jobs) {
                job.save()?;
                self.opened.push((job.request, job.disk));
            }
        }
        for job in (self.jobs).extract_if(.., |job| job.checkpoint.next >= job.offsets.end) {
            job.finish(shared)?;
        }
        self.jobs.iter_mut().for_each(|job| job.report(shared));
        let held: usize = self.jobs.iter().map(|job| job.batch.size()).sum();
        let largest = self.jobs.iter_mut().max_by_key(|job| job.batch.size());
        let full = held >= shared.cache_bytes().min(MAX_BATCH_BYTES);
        largest.filter(|_| full).map_or(Ok(()), Job::save)
    }

    /// Turns into jobs those of `opened` that the broker answers for.
    fn plan(&mut self) -> Result<()> {
        let shared = self.shared;
        let changelogs = &shared.config.changelogs;
        let mut layouts = BTreeMap::new();
        for (Request { input, .. }, _) in &self.opened {
            (layouts.entry(input.topic.clone())).or_insert_with(|| changelogs.layout(&input.topic));
        }
        let mut known = BTreeMap::new();
        for (topic, layout) in layouts {
            match layout {
                Ok(layout) => _ = known.insert(topic, layout),
                Err(error) if error.is::<Refusal>() => return Err(error),
                Err(error) => self.trouble(&error),
            }
        }
        let asked = self.opened.iter().map(|(request, _)| request);
        let asked = asked.filter(|request| known.contains_key(&request.input.topic));
        let asked: Vec<_> = asked.map(|request| request.changelog.clone()).collect();
        let began_ms = now_ms();
        let logs = changelogs.admin.extents(&asked);
        let logs = logs.inspect_err(|error| self.trouble(error));
        let logs = logs.unwrap_or_default();

        for (request, disk) in mem::take(&mut self.opened) {
            let Some(log) = logs.get(&request.changelog).cloned() else {
                self.ask_at = Instant::now() + RETRY;
                self.opened.push((request, disk));
                continue;
            };
            // An assignment that has ended must not take the lease from its successor.
            if !lock(&self.shared.owned).contains_key(&request.epoch) {
                continue;
            }
            let layout = known[&request.input.topic];
            let job = Job::new(self.shared, request, disk, layout, log, began_ms)?;
            if job.offsets.is_empty() {
                job.finish(self.shared)?;
            } else {
                self.jobs.push(job);
                self.reader = None;
            }
        }
        Ok(())
    }

    fn read(&mut self) -> Result<()> {
        let changelogs = &self.shared.config.changelogs;
        let (reader, epochs) = match &mut self.reader {
            Some(reader) => reader,
            none => {
                let rest = |job: &Job| {
                    let changelog = job.request.changelog.clone();
                    (changelog, job.checkpoint.next..job.offsets.end)
                };
                let ranges = self.jobs.iter().map(rest).collect();
                let reader = Reader::open(&changelogs.settings, &changelogs.group, ranges)?;
                let epochs = self.jobs.iter().map(|job| job.request.epoch);
                none.insert((reader, epochs.collect()))
            }
        };
        let mut jobs: BTreeMap<_, _> = (self.jobs.iter_mut())
            .map(|job| (job.request.epoch, job))
            .collect();
        let mut jobs: Vec<_> = epochs.iter().map(|epoch| jobs.remove(epoch)).collect();
        let trouble = reader.poll(POLL, |index, read| {
            jobs[index].iter_mut().for_each(|job| job.take(read));
        })?;
        if let Some(text) = trouble {
            (self.shared.report)(Event::Trouble(format!("cannot restore state: {text}")));
        }
        Ok(())
    }

    fn trouble(&mut self, error: &anyhow::Error) {
        self.ask_at = Instant::now() + RETRY;
        (self.shared.report)(Event::Trouble(format!("cannot restore state: {error:#}")));
    }
}

impl Job {
    fn new(
        shared: &Shared,
        request: Request,
        mut disk: Arc<Disk>,
        layout: Layout,
        log: Range<Offset>,
        began_ms: u64,
    ) -> Result<Self> {
        let mut lease = disk.lease();
        let found = disk.saved().checkpoint;
        if let Some(reason) = found.and_then(|found| distrust(found, layout, &log, began_ms)) {
            disk = shared.config.folder.discard(&request.changelog, reason)?;
            lease = disk.lease();
        }
        let checkpoint = disk.saved().checkpoint.unwrap_or(Checkpoint {
            changelog: layout.shape.id,
            next: log.start,
            as_of_ms: began_ms,
            origin: Origin::default(),
        });
        Ok(Self {
            origin: Origin::new(request.topic, layout.shape.partitions),
            offsets: checkpoint.next..log.end,
            batch: Batch::default(),
            records: 0,
            failure: shared.config.folder.failure(&request.changelog),
            began: Instant::now(),
            reported: Instant::now(),
            request,
            disk,
            lease,
            checkpoint,
            began_ms,
        })
    }

    fn take(&mut self, read: Read) {
        let Read::Record(record) = read else {
            self.checkpoint.next = self.offsets.end;
            return;
        };
        self.checkpoint.next = record.offset() + 1;
        self.records += 1;
        if let Some(Ok(entry)) = record.value().map(Entry::decode) {
            self.checkpoint.origin = entry.origin;
        }
        // A compacted topic takes no record without a key.
        if let Some(key) = record.key() {
            self.batch.push(key, record.value());
        }
    }

    fn save(&mut self) -> Result<()> {
        if self.batch.size() == 0 {
            return Ok(());
        }
        let saved = (self.disk).save(self.lease, mem::take(&mut self.batch), self.checkpoint);
        saved.with_context(|| self.failure.clone())
    }

    fn report(&mut self, shared: &Shared) {
        let Range { start, end } = self.offsets;
        let (done, total) = ((self.checkpoint.next - start) as u64, (end - start) as u64);
        self.stand(shared, Phase::Waiting(Standing::Restoring { done, total }));
        if self.reported.elapsed() >= REPORT_INTERVAL {
            self.reported = Instant::now();
            let (topic, partition) = (&*self.request.input.topic, self.request.input.index);
            info!(topic, partition, done, total, "restoring state");
        }
    }

    fn finish(mut self, shared: &Shared) -> Result<()> {
        self.checkpoint.as_of_ms = self.began_ms;
        self.save()?;
        let Request {
            input, changelog, ..
        } = &self.request;
        let (topic, partition) = (&*input.topic, input.index);
        let saved = self.disk.saved();
        if let Some((key, reason)) = saved.unreadable()? {
            let key = key[..key.len().min(100)].escape_ascii();
            let reason = format!(
                "{input} is stopped: the entry for the key \"{key}\" in {changelog} cannot be read, as {reason}. Run the release that wrote it, or write a tombstone for the key and restart"
            );
            error!(topic, partition, reason, "state unreadable");
            self.stand(shared, Phase::Waiting(Standing::Unreadable(reason.clone())));
            (shared.report)(Event::Unreadable(reason));
            return Ok(());
        }
        if saved.bytes > 0 {
            self.check_origin(shared)?;
        }
        let shard = Shard::new(
            changelog.clone(),
            self.origin,
            (self.disk.clone(), self.lease),
            self.checkpoint,
            shared.total_bytes.clone(),
        );
        let (from, records, bytes) = (self.offsets.start, self.records, saved.bytes);
        let millis = self.began.elapsed().as_millis() as u64;
        info!(
            topic,
            partition, from, records, bytes, millis, "state restored"
        );
        self.stand(shared, Phase::Ready(Arc::new(shard)));
        (shared.report)(Event::Restored(self.request.epoch));
        Ok(())
    }

    /// Holds the last entry against the input and the group as they are now.
    fn check_origin(&self, shared: &Shared) -> Result<()> {
        let input = &self.request.input;
        let (then, now) = (self.checkpoint.origin, self.origin);
        if then.contradicts(now) {
            let (topic, partition) = (&*input.topic, input.index);
            warn!(
                topic,
                partition, "state of an earlier topic of the same name is ignored"
            );
            return Ok(());
        }
        let changelogs = &shared.config.changelogs;
        ensure!(
            then.partitions == now.partitions,
            changelogs.repartitioned(&input.topic, now.partitions as _, then.partitions as _)
        );
        ensure!(self.request.has_commit, changelogs.uncommitted(input));
        Ok(())
    }

    fn stand(&self, shared: &Shared, phase: Phase) {
        if let Some(owned) = lock(&shared.owned).get_mut(&self.request.epoch) {
            owned.phase = phase;
        }
    }
}

/// Why a file cannot be brought up to date from its checkpoint, if it cannot.
fn distrust(
    checkpoint: Checkpoint,
    layout: Layout,
    log: &Range<Offset>,
    now_ms: u64,
) -> Option<&'static str> {
    // Half, for the restore's own time and for clocks that differ.
    let age = Duration::from_millis(now_ms.abs_diff(checkpoint.as_of_ms));
    if checkpoint.changelog != layout.shape.id || layout.shape.id == TopicId::default() {
        Some("it is not known to be of this changelog")
    } else if !(log.start..=log.end).contains(&checkpoint.next) {
        Some("the changelog no longer holds its offset")
    } else if age >= layout.tombstones_last / 2 {
        Some("the changelog may have dropped deletions that it has not seen")
    } else {
        None
    }
}
