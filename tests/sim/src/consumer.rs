//! A member's consumer: its view of the group, and its fetching.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use wasmill_core::{
    CommitError, Epoch, Fetched, LaneKey, Offset, OffsetMap, Partition, Position, Rebalance, Start,
    TopicId,
};
use wasmill_guarantees::{Event, Ordering};

use crate::group::Partitions;
use crate::journal::trace;
use crate::log::{Entry, Log};
use crate::member::Input;
use crate::plan::pick;
use crate::records::Handle;
use crate::world::{MemberId, MemberStep, Step, World};

const MOST_PREFETCHED: usize = 64;

#[derive(Default)]
pub struct Client {
    /// Tells it from the clients that the member had before.
    pub serial: u32,
    pub generation: u32,
    owned: Partitions,
    /// What it waits to have released, and since when.
    pub revoked: Option<(Partitions, Duration)>,
    /// The grant that it waits to have accepted.
    granted: VecDeque<Partitions>,
    expelled: bool,
    /// When the last news from the coordinator arrives. Nothing overtakes it.
    last_news: Duration,
    pub committing: bool,
    /// It fetches nothing, and says nothing of that.
    pub wedged: bool,
    pub streams: BTreeMap<usize, Stream>,
    prefetched: VecDeque<(usize, Item)>,
    fetch_is_due: bool,
}

#[derive(Debug)]
pub enum News {
    Granted(Partitions, u32),
    Revoked(Partitions, u32),
    Expelled,
    Committed(Vec<(Partition, CommitError)>),
}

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
enum Item {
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

fn named(partitions: &Partitions) -> Vec<Partition> {
    partitions
        .iter()
        .map(|&index| Partition::new("input", index as i32))
        .collect()
}

fn numbered(partitions: &[Partition]) -> Partitions {
    partitions
        .iter()
        .map(|partition| partition.index as usize)
        .collect()
}

impl World {
    pub fn tell(&mut self, member: MemberId, delay: Duration, news: News) {
        let client = &mut self.members[member].client;
        client.last_news = client.last_news.max(self.now + delay);
        let (delay, input) = (
            client.last_news - self.now,
            Input::News(client.serial, news),
        );
        self.after(delay, Step::Of(member, MemberStep::Arrive(input)));
    }

    pub fn take_news(&mut self, member: MemberId, news: News) {
        // What was asked for before this news is not to be judged by it.
        self.act(member);
        trace!(self, "m{member} {news:?}");
        let client = &mut self.members[member].client;
        // What the group has taken without waiting for an answer is no longer the member's.
        let mut gone = client
            .revoked
            .as_ref()
            .map(|(all, _)| all.clone())
            .unwrap_or_default();
        let rebalance = match news {
            News::Committed(failed) => {
                client.committing = false;
                return self.members[member].core.handle_commit(&failed);
            }
            News::Granted(partitions, generation) => {
                client.generation = generation;
                client.owned.extend(&partitions);
                gone.retain(|partition| !client.owned.contains(partition));
                let rebalance = Rebalance::Granted(named(&partitions));
                client.granted.push_back(partitions);
                rebalance
            }
            News::Revoked(partitions, generation) => {
                self.journal.reached.insert("revoke");
                client.generation = generation;
                client
                    .owned
                    .retain(|partition| !partitions.contains(partition));
                client
                    .revoked
                    .get_or_insert((Partitions::new(), self.now))
                    .0
                    .extend(&partitions);
                Rebalance::Revoked(named(&partitions))
            }
            // The client does not notice while it waits for a revoke to be answered.
            News::Expelled if client.revoked.is_some() => return client.expelled = true,
            News::Expelled if client.owned.is_empty() => return self.join(member),
            News::Expelled => {
                self.journal.reached.insert("lost partitions");
                client.expelled = true;
                gone = std::mem::take(&mut client.owned);
                client.revoked = Some((gone.clone(), self.now));
                Rebalance::Lost(named(&gone))
            }
        };
        self.members[member].core.handle_rebalance(rebalance);
        self.disown(member, &gone);
        // The client goes no further until a grant is answered.
        self.act(member);
    }

    pub fn accept(&mut self, member: MemberId, partitions: &[Partition]) {
        let client = &mut self.members[member].client;
        if client.granted.pop_front() != Some(numbered(partitions)) || client.revoked.is_some() {
            self.journal.find(format!(
                "m{member} wedged its client by accepting {partitions:?}"
            ));
        }
    }

    pub fn release(&mut self, member: MemberId, partitions: &[Partition]) {
        let client = &mut self.members[member].client;
        let revoked = client.revoked.take();
        let Some((mut gone, since)) = revoked.filter(|(all, _)| *all == numbered(partitions))
        else {
            return self
                .journal
                .find(format!("m{member} released {partitions:?} unasked"));
        };
        gone.retain(|partition| !client.owned.contains(partition));
        let (generation, expelled) = (client.generation, std::mem::take(&mut client.expelled));
        self.measure_departure(member, "milliseconds to release", since);
        self.disown(member, &gone);
        self.released(member, generation);
        if expelled {
            self.tell(member, Duration::ZERO, News::Expelled);
        }
        self.fetch_soon(member);
    }

    /// Closes the member's client, and readies the next.
    pub fn close_client(&mut self, member: MemberId) {
        self.disown(member, &(0..self.plan.partitions).collect());
        let client = &mut self.members[member].client;
        *client = Client {
            serial: client.serial + 1,
            ..Client::default()
        };
    }

    fn disown(&mut self, member: MemberId, partitions: &Partitions) {
        for &partition in partitions {
            self.halt(member, partition);
            self.members[member].client.streams.remove(&partition);
            let (member, partition) = (member as u32, partition as i32);
            self.journal.note(Event::Released { member, partition });
        }
    }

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

    fn fetch_soon(&mut self, member: MemberId) {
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
