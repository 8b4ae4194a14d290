//! How a member's consumer reads its partitions.

use std::collections::VecDeque;

use wasmill_core::{Epoch, Fetched, LaneKey, Offset, OffsetMap, Position, Start, TopicId};
use wasmill_guarantees::{Event, Ordering};

use crate::journal::trace;
use crate::log::{Entry, Log};
use crate::plan::pick;
use crate::records::Handle;
use crate::world::{MemberId, MemberStep, World};

const MOST_PREFETCHED: usize = 64;

/// One assignment's reading of its partition.
pub struct Stream {
    pub epoch: Epoch,
    /// The topic that the assignment takes itself to be reading.
    topic: TopicId,
    /// The stored map that it began with, and the fetched records which that calls done.
    map: OffsetMap,
    pub claimed: VecDeque<Handle>,
    active: bool,
    position: Option<Position>,
    at_end: bool,
}

#[derive(Clone, Copy)]
pub enum Item {
    Record {
        entry: Entry,
        topic: TopicId,
        log_end: Offset,
    },
    EndOfLog(Offset),
    Refused(Option<Offset>),
}

impl Stream {
    pub fn new(epoch: Epoch, start: &Start) -> Self {
        let commit = start.commit.as_ref();
        let map = commit.and_then(|c| OffsetMap::decode(&c.metadata, c.position.offset).ok());
        Self {
            epoch,
            topic: start.topic,
            map: map
                .filter(|map| !map.topic.contradicts(start.topic))
                .unwrap_or_default(),
            claimed: VecDeque::new(),
            active: false,
            position: None,
            at_end: false,
        }
    }

    fn claims(&self, entry: Entry) -> bool {
        let OffsetMap {
            done, leader_epoch, ..
        } = &self.map;
        leader_epoch.is_none_or(|newest| entry.leader_epoch <= newest)
            && done.iter().any(|done| done.contains(&entry.offset))
    }

    pub fn forget_map(&mut self) {
        self.map.done.clear();
        self.claimed.clear();
    }

    fn read(&mut self, log: &Log, most: usize) -> Vec<Item> {
        let from = *self.position.get_or_insert(Position::at(log.offsets.start));
        let diverges_at = log
            .end_of_epoch(from.leader_epoch)
            .filter(|end| *end < from.offset);
        if diverges_at.is_some() || from.offset < log.offsets.start || from.offset > log.offsets.end
        {
            self.active = false;
            return vec![Item::Refused(diverges_at)];
        }
        let (topic, log_end) = (log.topic, log.offsets.end);
        let (rest, mut position, mut items) = (log.from(from.offset), from, Vec::new());
        for &entry in rest.iter().take(most) {
            items.push(Item::Record {
                entry,
                topic,
                log_end,
            });
            position.offset = entry.offset + 1;
            position.leader_epoch = Some(entry.leader_epoch);
        }
        let was_at_end = std::mem::replace(&mut self.at_end, rest.len() <= most);
        if self.at_end && !(was_at_end && from.offset == log_end) {
            if position.offset < log_end {
                position = Position::at(log_end);
            }
            items.push(Item::EndOfLog(log_end));
        }
        self.position = Some(position);
        items
    }
}

impl World {
    pub fn seek(&mut self, member: MemberId, epoch: Epoch, partition: usize, to: Option<Position>) {
        self.halt(member, partition);
        let this = &mut self.members[member];
        if let Some(start) = this.starts.remove(&epoch) {
            this.client
                .streams
                .insert(partition, Stream::new(epoch, &start));
            if self.group.has_granted(member, partition) {
                self.readers[partition] = Some(member);
            }
            let (member, partition, epoch) = (member as u32, partition as i32, epoch.0);
            self.journal.note(Event::Granted {
                member,
                partition,
                epoch,
            });
        }
        let stream = this.client.streams.get_mut(&partition);
        let Some(stream) = stream.filter(|stream| stream.epoch == epoch) else {
            return self
                .journal
                .find(format!("m{member} fetches in stale {epoch:?}"));
        };
        (stream.active, stream.position, stream.at_end) = (true, to, false);
        self.fetch_soon(member);
    }

    pub fn halt(&mut self, member: MemberId, partition: usize) {
        let client = &mut self.members[member].client;
        client.prefetched.retain(|(other, _)| *other != partition);
        if let Some(stream) = client.streams.get_mut(&partition) {
            stream.active = false;
        }
        self.fetch_soon(member);
    }

    pub fn wake_fetchers(&mut self) {
        for member in self.living() {
            self.fetch_soon(member);
        }
    }

    pub fn fetch_soon(&mut self, member: MemberId) {
        if !std::mem::replace(&mut self.members[member].client.fetch_is_due, true) {
            self.send(member, MemberStep::Fetch);
        }
    }

    pub fn fetch(&mut self, member: MemberId) {
        let client = &mut self.members[member].client;
        client.fetch_is_due = false;
        if client.wedged || client.revoked.is_some() || client.prefetched.len() >= MOST_PREFETCHED {
            return;
        }
        for (&partition, stream) in client
            .streams
            .iter_mut()
            .filter(|(_, stream)| stream.active)
        {
            let items = stream.read(&self.logs[partition], pick(&mut self.rng, [1, 8, 50]));
            // The client fetches some records twice around a rebalance.
            let again = items
                .first()
                .filter(|item| matches!(item, Item::Record { .. }));
            let again = again.filter(|_| self.rng.u8(..20) == 0);
            client
                .prefetched
                .extend(items.iter().chain(again).map(|item| (partition, *item)));
        }
        if !client.prefetched.is_empty() {
            self.rouse(member);
        }
    }

    pub fn has_records_to_take(&self, member: MemberId) -> bool {
        let this = &self.members[member];
        this.core.wants_records() && !this.client.prefetched.is_empty()
    }

    pub fn take_fetches(&mut self, member: MemberId) {
        while self.members[member].core.wants_records()
            && let Some((partition, item)) = self.members[member].client.prefetched.pop_front()
        {
            self.take_item(member, partition, item);
            self.fetch_soon(member);
        }
    }

    fn take_item(&mut self, member: MemberId, partition: usize, item: Item) {
        let epoch = self.members[member].client.streams[&partition].epoch;
        match item {
            Item::Record { entry, .. } => {
                trace!(
                    self,
                    "m{member} fetched {partition}@{} #{}", entry.offset, entry.serial
                )
            }
            Item::EndOfLog(end) => trace!(self, "m{member} is at the end, {partition}@{end}"),
            Item::Refused(end) => trace!(self, "m{member} is refused {partition}, {end:?}"),
        }
        let this = &mut self.members[member];
        // The watermark may be unknown, or come from a replica that lags.
        let mut watermark = |least: Offset, end: Offset| {
            let end = pick(&mut self.rng, [Some(end), Some(end), Some(least), None])?;
            let (member, partition) = (member as u32, partition as i32);
            self.journal.note(Event::LogEndSeen {
                member,
                partition,
                end,
            });
            Some(end)
        };
        match item {
            Item::Refused(diverges_at) => this.core.handle_position_refused(epoch, diverges_at),
            Item::EndOfLog(end) => this
                .core
                .handle_end_of_log(epoch, end, || watermark(end, end)),
            Item::Record {
                entry,
                topic,
                log_end,
            } => {
                let stream = this
                    .client
                    .streams
                    .get_mut(&partition)
                    .expect("it is fetching");
                let record = &self.records[entry.serial];
                let handle = Handle {
                    serial: entry.serial,
                    epoch,
                    premature: topic != stream.topic,
                };
                if stream.claims(entry) {
                    stream.claimed.push_back(handle);
                }
                let lane = match self.plan.ordering {
                    Ordering::Key => record.key.map(|key| LaneKey(key.into())),
                    Ordering::Partition => Some(LaneKey(0)),
                    Ordering::None => None,
                };
                let fetched = Fetched {
                    offset: entry.offset,
                    leader_epoch: Some(entry.leader_epoch),
                    lane,
                    bytes: record.bytes,
                    record: handle,
                };
                this.core
                    .handle_record(epoch, fetched, || watermark(entry.offset + 1, log_end));
            }
        }
    }
}
