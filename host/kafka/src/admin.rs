//! Questions for the cluster. Each blocks until it is answered or times out.

mod access;
mod reach;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rdkafka::bindings::{RD_KAFKA_OFFSET_BEGINNING, RD_KAFKA_OFFSET_END, RD_KAFKA_OFFSET_INVALID};
use rdkafka::metadata::MetadataPartition;
use wasmill_core::{Commit, Log, Offset, Partition, Position, TopicId};

use crate::client::consumer_client;
use crate::ffi::{Client, Code, Event, List, LogEnd, Queue};
use crate::{Denied, Settings};
pub use access::{Group, Member, Rights};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(5);
/// How long the broker that was asked last is waited for, before another is. Commits of state wait too.
const CONTACT_TIMEOUT: Duration = Duration::from_secs(1);

/// A client that knows the group but is no member. Having its own connections, it can judge
/// whether the member is stuck.
pub struct Admin {
    events: Queue,
    client: Client,
    settings: Settings,
    last_trouble: Mutex<Option<String>>,
    /// No broker has answered it yet, so a failure to connect may lie in its settings.
    is_new: AtomicBool,
    /// The broker that is asked about topics, until it fails to answer.
    contact: Mutex<Option<i32>>,
}

pub struct Cluster {
    /// One of the live brokers. Left to itself, librdkafka sends admin requests to the controller,
    /// which the embedded broker lacks.
    pub contact: i32,
    /// Every topic that this login may describe.
    pub topics: BTreeMap<String, Vec<PartitionHealth>>,
}

pub struct PartitionHealth {
    pub index: i32,
    pub has_leader: bool,
    pub replicas: usize,
    pub in_sync: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct TopicShape {
    pub id: TopicId,
    pub partitions: usize,
}

impl Admin {
    pub fn new(settings: &Settings, group: &str) -> Result<Self> {
        Ok(Self::on(consumer_client(&settings.admin(group))?, settings))
    }

    /// For questions about topics alone, from a login that may have no right to any group.
    pub fn groupless(settings: &Settings) -> Result<Self> {
        Ok(Self::on(consumer_client(&settings.plain())?, settings))
    }

    fn on(client: Client, settings: &Settings) -> Self {
        Self {
            events: Queue::events(&client),
            client,
            settings: settings.clone(),
            last_trouble: Mutex::default(),
            is_new: true.into(),
            contact: Mutex::default(),
        }
    }

    pub fn cluster(&self) -> Result<Cluster> {
        let metadata = self.metadata()?;
        let health = |partition: &MetadataPartition| PartitionHealth {
            index: partition.id(),
            has_leader: partition.leader() >= 0,
            replicas: partition.replicas().len(),
            in_sync: partition.isr().len(),
        };
        let topics = metadata.topics().iter();
        // A broker that has died stays on the list for a while, but this one has just answered.
        let answered = (metadata.brokers().iter()).find(|b| b.id() == metadata.orig_broker_id());
        let contact = (answered.or_else(|| fastrand::choice(metadata.brokers())))
            .context("the cluster lists no live broker")?
            .id();
        *lock(&self.contact) = Some(contact);
        Ok(Cluster {
            contact,
            topics: topics
                .map(|t| {
                    (
                        t.name().to_owned(),
                        t.partitions().iter().map(health).collect(),
                    )
                })
                .collect(),
        })
    }

    /// The group's stored commits. A partition that the coordinator did not answer for is left out.
    pub fn commits(&self, partitions: &[Partition]) -> Result<BTreeMap<Partition, Option<Commit>>> {
        if partitions.is_empty() {
            return Ok(BTreeMap::new());
        }
        let list = List::at(partitions, 0);
        let read = self.client.read_commits(&list, TIMEOUT);
        if (read.as_ref()).is_err_and(|error| error.code == Code::GroupAuthorizationFailed) {
            bail!(Denied::Group);
        }
        read.context("cannot read the group's commits")?;
        let answered = list
            .entries()
            .into_iter()
            .filter(|entry| entry.result.is_ok());
        Ok(answered
            .map(|entry| {
                let commit = Commit {
                    position: entry.position,
                    metadata: entry.metadata,
                };
                (
                    entry.partition,
                    Some(commit).filter(|commit| commit.position.offset >= 0),
                )
            })
            .collect())
    }

    /// Commits for a group that has no member. The broker refuses it once one has joined.
    pub fn commit_first(&self, offsets: &BTreeMap<Partition, Offset>) -> Result<()> {
        let replies = Queue::new(&self.client);
        let list = List::new(
            offsets
                .iter()
                .map(|(p, offset)| (p, Position::at(*offset), &[][..])),
        );
        self.client.commit(&list, &replies)?;
        let Some(Event::Committed(result, entries)) = replies.poll(TIMEOUT) else {
            bail!("the broker did not answer");
        };
        result?;
        Ok(entries.into_iter().try_for_each(|entry| entry.result)?)
    }

    pub fn topic_ids(&self, partitions: &[Partition]) -> Result<BTreeMap<String, TopicId>> {
        let shapes = self.shapes(partitions.iter().map(|partition| &*partition.topic))?;
        Ok(shapes
            .into_iter()
            .map(|(name, shape)| (name, shape.id))
            .collect())
    }

    /// Describes those of the topics that exist.
    pub fn shapes<'a>(
        &self,
        topics: impl IntoIterator<Item = &'a str>,
    ) -> Result<BTreeMap<String, TopicShape>> {
        self.drain_events();
        let topics = BTreeSet::from_iter(topics);
        let known = *lock(&self.contact);
        let ask = |broker, timeout| (self.client).topic_shapes(broker, topics.clone(), timeout);
        if let Some(Ok(shapes)) = known.map(|contact| ask(contact, CONTACT_TIMEOUT)) {
            return Ok(shapes);
        }
        let shapes = ask(self.cluster()?.contact, TIMEOUT);
        shapes
            .inspect_err(|_| *lock(&self.contact) = None)
            .context("cannot describe the topics")
    }

    /// What each partition's log holds. One whose leader did not answer is left out.
    pub fn logs(&self, partitions: &[Partition]) -> Result<BTreeMap<Partition, Log>> {
        if partitions.is_empty() {
            return Ok(BTreeMap::new());
        }
        let starts = self.offsets(partitions, RD_KAFKA_OFFSET_BEGINNING.into())?;
        let ends = self.offsets(partitions, RD_KAFKA_OFFSET_END.into())?;
        // Last, so that offsets of a recreated topic never come with the old one's id.
        let ids = self.topic_ids(partitions)?;
        let log = |(partition, start): (Partition, Offset)| {
            let (topic, end) = (*ids.get(&*partition.topic)?, *ends.get(&partition)?);
            Some((
                partition,
                Log {
                    topic,
                    offsets: start..end,
                },
            ))
        };
        Ok(starts.into_iter().filter_map(log).collect())
    }

    /// Each log from its start to its high watermark, so with its open transactions. One whose
    /// leader did not answer is left out.
    pub fn extents(&self, partitions: &[Partition]) -> Result<BTreeMap<Partition, Range<Offset>>> {
        if partitions.is_empty() {
            return Ok(BTreeMap::new());
        }
        let starts = self.offsets(partitions, RD_KAFKA_OFFSET_BEGINNING.into())?;
        let ends = self.list(
            partitions,
            RD_KAFKA_OFFSET_END.into(),
            LogEnd::HighWatermark,
        )?;
        let extent = |(partition, end)| {
            let start = *starts.get(&partition)?;
            Some((partition, start..end))
        };
        Ok(ends.into_iter().filter_map(extent).collect())
    }

    /// The first offset at or after a time in milliseconds, or -1 where there is none.
    pub fn offsets(
        &self,
        partitions: &[Partition],
        time: i64,
    ) -> Result<BTreeMap<Partition, Offset>> {
        self.list(partitions, time, LogEnd::LastStable)
    }

    fn list(
        &self,
        partitions: &[Partition],
        time: i64,
        end: LogEnd,
    ) -> Result<BTreeMap<Partition, Offset>> {
        let entries = self
            .client
            .list_offsets(&List::at(partitions, time), end, TIMEOUT);
        let entries = entries
            .context("cannot ask the partitions' leaders for offsets")?
            .into_iter();
        // When the request to one leader fails, librdkafka leaves its partitions with no error.
        let unset = Offset::from(RD_KAFKA_OFFSET_INVALID);
        let answered =
            entries.filter(|entry| entry.result.is_ok() && entry.position.offset != unset);
        Ok(answered
            .map(|entry| (entry.partition, entry.position.offset))
            .collect())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under these locks")
}
