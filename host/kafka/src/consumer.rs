//! The member of the consumer group. It does what the core asks, and decides nothing.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rdkafka::bindings::RD_KAFKA_OFFSET_BEGINNING;
use rdkafka::consumer::Consumer as _;
use tracing::debug;
use wasmill_core::{Commit, CommitError, Epoch, Offset, Partition, Position, Rebalance};
use wasmill_record::{Record, RecordBuilder};

use crate::ffi::{Client, Code, Entry, Error, Event, List, Queue};
use crate::follow_up::FollowUp;
use crate::settings::consumer_client;
use crate::{Settings, Subscription, log};

/// Dropping one leaves the group, which can take as long as a session if the broker is away.
pub struct Consumer {
    assigned: BTreeMap<Partition, Assigned>,
    /// Taken off `fetches` in a batch, and not yet polled.
    batch: VecDeque<(Epoch, Fetch)>,
    builder: RecordBuilder,
    subscription: Subscription,
    /// The protocol of the last grant. The client forgets it when it drops out of the group.
    incremental: bool,
    revoke_open: bool,
    is_classic: bool,
    follow_up: FollowUp,
    /// The partitions of the open commit.
    committing: Vec<Partition>,
    /// Raised outside of `poll_event`, for it to return.
    pending: VecDeque<GroupEvent>,
    fetches: Queue,
    events: Queue,
    commits: Queue,
    log: Queue,
    client: Client,
}

struct Assigned {
    state: State,
    /// librdkafka stops a partition's fetcher for good when the broker refuses its position. Only
    /// assigning the partition again starts it.
    stopped: bool,
    /// The client has moved on to a new topic of the same name, and kept its offset.
    recreated: bool,
    _forwarding: Queue,
}

#[derive(Clone, Copy)]
enum State {
    Halted,
    /// To fetch from here once the client can seek. `None` is the log's start.
    Seeking(Epoch, Option<Position>),
    Fetching(Epoch, Option<Position>),
}

pub enum Fetch {
    Record {
        record: Record,
        leader_epoch: Option<i32>,
    },
    EndOfLog(Offset),
    PositionRefused {
        diverges_at: Option<Offset>,
    },
}

pub enum GroupEvent {
    Rebalance(Rebalance),
    /// The answer to a commit: the partitions that failed, and the broker's words for it.
    Committed(Vec<(Partition, CommitError)>, Option<String>),
    /// Something that the client will try to overcome.
    Trouble(String),
}

impl Consumer {
    pub fn join(settings: &Settings, group: &str, subscription: Subscription) -> Result<Self> {
        let client = consumer_client(&settings.member(group))?;
        let consumer = Self {
            assigned: BTreeMap::new(),
            batch: VecDeque::new(),
            builder: RecordBuilder::default(),
            subscription,
            incremental: false,
            revoke_open: false,
            is_classic: !settings.uses_consumer_protocol(),
            follow_up: FollowUp::default(),
            committing: Vec::new(),
            pending: VecDeque::new(),
            fetches: Queue::new(&client).waking_this_thread(),
            events: Queue::events(&client).waking_this_thread(),
            commits: Queue::new(&client).waking_this_thread(),
            log: Queue::log(&client),
            client,
        };
        let terms = consumer
            .subscription
            .terms(settings.uses_consumer_protocol());
        let terms: Vec<&str> = terms.iter().map(String::as_str).collect();
        consumer
            .client
            .as_consumer()
            .subscribe(&terms)
            .context("cannot subscribe to the input topics")?;
        Ok(consumer)
    }

    /// Must be called well within `max.poll.interval.ms`, and takes no records, so back-pressure
    /// never costs the membership. An error is one that the client cannot overcome.
    pub fn poll_event(&mut self) -> Result<Option<GroupEvent>> {
        self.read_log();
        while self.pending.is_empty() {
            let next_commit = || self.commits.poll(Duration::ZERO);
            let (code, entries) = match self.events.poll(Duration::ZERO).or_else(next_commit) {
                None => break,
                Some(Event::Rebalance(code, entries)) => (code, entries),
                Some(Event::Committed(result, entries)) => {
                    let sent = std::mem::take(&mut self.committing);
                    return Ok(Some(commit_answer(sent, result, &entries)));
                }
                Some(Event::Error(error)) => return trouble(&self.client, error).map(Some),
                // The log has a queue of its own, and only chatter comes before that is set up.
                Some(Event::Log { .. } | Event::Deliveries(_) | Event::Other) => continue,
            };
            let partitions = entries.into_iter().map(|entry| entry.partition);
            let partitions = partitions
                .filter(|p| !self.subscription.excludes(&p.topic))
                .collect();
            self.take_rebalance(code, partitions)?;
        }
        Ok(self.pending.pop_front())
    }

    #[inline]
    pub fn poll_fetch(&mut self) -> Result<Option<(Epoch, Fetch)>> {
        while self.batch.is_empty() && self.take_batch()? {}
        Ok(self.batch.pop_front())
    }

    /// The high watermark that came with the last fetch for this assignment.
    pub fn log_end(&self, epoch: Epoch) -> Option<Offset> {
        let (partition, _) = self
            .assigned
            .iter()
            .find(|(_, a)| a.fetching() == Some(epoch))?;
        self.client.cached_log_end(partition)
    }

    /// Answers a grant, with every partition halted.
    pub fn accept(&mut self, partitions: &[Partition]) -> Result<()> {
        self.incremental = self.client.is_incremental();
        let mut new = Vec::new();
        for partition in partitions {
            if !self.assigned.contains_key(partition) {
                let assigned = Assigned {
                    state: State::Halted,
                    stopped: false,
                    recreated: false,
                    _forwarding: self.fetches.take_over(partition),
                };
                self.assigned.insert(partition.clone(), assigned);
                new.push(partition.clone());
            }
        }
        self.assign(&new)
            .context("cannot accept the granted partitions")
    }

    /// Answers every open revoke.
    pub fn release(&mut self, partitions: &[Partition]) -> Result<()> {
        self.revoke_open = false;
        self.unassign(partitions)?;
        if let Some(granted) = self.follow_up.take() {
            // Answered here, as a client cannot close with a grant open.
            self.accept(&granted)?;
            self.pending
                .push_back(GroupEvent::Rebalance(Rebalance::Granted(granted)));
            std::thread::current().unpark();
        }
        Ok(())
    }

    fn take_rebalance(&mut self, code: Code, partitions: Vec<Partition>) -> Result<()> {
        let rebalance = if code == Code::AssignPartitions {
            self.follow_up
                .pass(partitions, self.revoke_open)
                .map(Rebalance::Granted)
        } else if self.client.assignment_lost() {
            self.follow_up.note_taken(&partitions, false);
            Some(Rebalance::Lost(partitions))
        } else {
            if self.incremental && self.is_classic {
                self.unassign(&partitions)?;
                self.follow_up.note_taken(&partitions, true);
            }
            Some(Rebalance::Revoked(partitions))
        };
        self.revoke_open |= code != Code::AssignPartitions;
        self.pending.extend(rebalance.map(GroupEvent::Rebalance));
        Ok(())
    }

    fn unassign(&mut self, partitions: &[Partition]) -> Result<()> {
        let held: Vec<_> = partitions
            .iter()
            .filter(|p| self.assigned.contains_key(p))
            .collect();
        let released = match self.incremental {
            true => self
                .client
                .remove_assigned(&List::at(held.iter().copied(), 0)),
            false => self.client.assign(None),
        };
        for partition in held {
            self.set_state(partition, State::Halted);
            self.assigned.remove(partition);
        }
        released.context("cannot release the revoked partitions")
    }

    /// Takes effect at the next [`Consumer::seek`].
    pub fn fetch(&mut self, epoch: Epoch, partition: &Partition, from: Option<Position>) {
        self.set_state(partition, State::Seeking(epoch, from));
    }

    pub fn halt(&mut self, partition: &Partition) -> Result<()> {
        self.set_state(partition, State::Halted);
        Ok(self.client.pause(&List::at([partition], 0))?)
    }

    /// Starts the fetches that were asked for. Returns whether some must be tried again shortly,
    /// because the client has not started their fetchers yet.
    pub fn seek(&mut self) -> Result<bool> {
        let is_seeking = |a: &Assigned| matches!(a.state, State::Seeking(..));
        // While a revoke is open, any change of the assignment would count as its answer.
        if self.revoke_open || !self.assigned.values().any(is_seeking) {
            return Ok(false);
        }
        self.restart_stopped()?;
        // Never seek to the log's end, not even in passing. If anything overtakes the lookup,
        // librdkafka repeats it later and jumps there, and the records between would count as a gap.
        let start = Position::at(RD_KAFKA_OFFSET_BEGINNING.into());
        let mut targets = BTreeMap::new();
        for (partition, assigned) in &self.assigned {
            if let State::Seeking(_, from) = assigned.state {
                targets.insert(partition.clone(), from.unwrap_or(start));
            }
        }
        let list =
            |targets: &BTreeMap<_, _>| List::new(targets.iter().map(|(p, &to)| (p, to, &[][..])));
        let started = self.seek_each(&list(&targets))?;
        if !started.is_empty() {
            // Stopping a fetcher undoes its forwarding, and one that takes a seek is past that.
            for partition in &started {
                self.fetches.take_over(partition);
            }
            self.client.resume(&List::at(&started, 0))?;
            // Only a change of a fetcher's state wakes the thread that fetches, before its next
            // turn within a second. Resuming is none, but a seek to an offset above 0 is.
            targets.retain(|partition, to| to.offset > 0 && started.contains(partition));
            if !targets.is_empty() {
                self.seek_each(&list(&targets))?;
            }
        }
        for partition in started {
            if let State::Seeking(epoch, from) = self.assigned[&partition].state {
                self.set_state(&partition, State::Fetching(epoch, from));
            }
        }
        Ok(self.assigned.values().any(is_seeking))
    }

    /// The answer comes through [`Consumer::poll_event`].
    pub fn commit(&mut self, commits: &[(Partition, Commit)]) {
        let partitions = commits
            .iter()
            .map(|(partition, _)| partition.clone())
            .collect();
        let list = List::new(
            commits
                .iter()
                .map(|(p, commit)| (p, commit.position, &commit.metadata[..])),
        );
        match self.client.commit(&list, &self.commits) {
            Ok(()) => self.committing = partitions,
            Err(error) => {
                self.pending
                    .push_back(commit_answer(partitions, Err(error), &[]));
                std::thread::current().unpark();
            }
        }
    }

    fn set_state(&mut self, partition: &Partition, state: State) {
        if let Some(assigned) = self.assigned.get_mut(partition) {
            if let Some(old) = assigned.fetching() {
                self.batch.retain(|(epoch, _)| *epoch != old);
            }
            assigned.state = state;
        }
    }

    /// Assigns partitions, paused, at an offset that makes the client look nothing up.
    fn assign(&mut self, partitions: &[Partition]) -> Result<(), Error> {
        if self.incremental {
            let list = List::at(partitions, 0);
            self.client.pause(&list)?;
            return self.client.add_assigned(&list);
        }
        // An eager assignment is replaced whole, so all that were fetching must find their place again.
        for assigned in self.assigned.values_mut() {
            if let State::Fetching(epoch, next) = assigned.state {
                assigned.state = State::Seeking(epoch, next);
            }
        }
        let list = List::at(self.assigned.keys(), 0);
        self.client.pause(&list)?;
        self.client.assign(Some(&list))
    }

    fn restart_stopped(&mut self) -> Result<(), Error> {
        let mut stopped = Vec::new();
        for (partition, assigned) in &mut self.assigned {
            if matches!(assigned.state, State::Seeking(..)) && std::mem::take(&mut assigned.stopped)
            {
                stopped.push(partition.clone());
            }
        }
        if stopped.is_empty() {
            return Ok(());
        }
        if self.incremental {
            self.client.remove_assigned(&List::at(&stopped, 0))?;
        }
        self.assign(&stopped)
    }

    /// Returns the partitions that took the seek.
    fn seek_each(&self, list: &List) -> Result<Vec<Partition>, Error> {
        self.client.seek(list)?;
        let moved = list
            .entries()
            .into_iter()
            .filter(|entry| entry.result.is_ok());
        Ok(moved.map(|entry| entry.partition).collect())
    }

    fn take_batch(&mut self) -> Result<bool> {
        let mut errors = Vec::new();
        // Sorted by partition. Records come in stretches, so the search is rare.
        let mut assigned: Vec<(&Partition, &mut Assigned)> = self.assigned.iter_mut().collect();
        let mut source = None;
        let mut index: Option<usize> = None;
        let any = self.fetches.take_batch(|message| {
            if source.replace(message.source()) != Some(message.source()) {
                let partition = message.partition();
                index = assigned
                    .binary_search_by(|(p, _)| Some(*p).cmp(&partition.as_ref()))
                    .ok();
            }
            let Some((_, assigned)) = index.map(|index| &mut assigned[index]) else {
                return;
            };
            let fetch = match message.record(&mut self.builder) {
                Ok(record) => Fetch::Record {
                    record,
                    leader_epoch: message.leader_epoch(),
                },
                Err(error) if error.code == Code::PartitionEOF => Fetch::EndOfLog(message.offset()),
                Err(error) if error.code == Code::AutoOffsetReset => {
                    debug!(%error, "position refused");
                    assigned.stopped = true;
                    Fetch::PositionRefused {
                        diverges_at: divergence(&error.text),
                    }
                }
                Err(error) => return errors.push(error),
            };
            if let State::Fetching(epoch, next) = &mut assigned.state {
                if let Fetch::Record {
                    record,
                    leader_epoch,
                } = &fetch
                {
                    *next = Some(Position {
                        offset: record.offset() + 1,
                        leader_epoch: *leader_epoch,
                    });
                }
                self.batch.push_back((*epoch, fetch));
            }
        });
        self.refuse_recreated();
        for error in errors {
            self.pending.push_back(trouble(&self.client, error)?);
        }
        Ok(any)
    }

    /// Puts a refusal ahead of whatever was fetched from a new topic at an old one's offset. The
    /// client logs the change before it makes such a fetch.
    fn refuse_recreated(&mut self) {
        self.read_log();
        for assigned in self.assigned.values_mut() {
            if let Some(epoch) = assigned.fetching()
                && std::mem::take(&mut assigned.recreated)
            {
                self.batch
                    .push_front((epoch, Fetch::PositionRefused { diverges_at: None }));
            }
        }
    }

    fn read_log(&mut self) {
        while let Some(event) = self.log.poll(Duration::ZERO) {
            if let Event::Log {
                level,
                facility,
                text,
            } = event
            {
                log::forward(level, &facility, &text);
                if let Some(topic) = log::recreated_topic(&text) {
                    for (partition, assigned) in &mut self.assigned {
                        assigned.recreated |= &*partition.topic == topic;
                    }
                }
            }
        }
    }
}

impl Assigned {
    fn fetching(&self) -> Option<Epoch> {
        match self.state {
            State::Seeking(epoch, _) | State::Fetching(epoch, _) => Some(epoch),
            State::Halted => None,
        }
    }
}

/// Where a truncated log diverges. librdkafka tells this only in its error's text.
fn divergence(text: &str) -> Option<Offset> {
    let (_, rest) = text.split_once("truncation detected")?;
    let (_, rest) = rest.split_once("broker end offset is ")?;
    rest.split(' ').next()?.parse().ok()
}

fn trouble(client: &Client, error: Error) -> Result<GroupEvent> {
    if let Some(fatal) = client.fatal_error() {
        bail!("the consumer cannot go on: {fatal}");
    }
    match error.code {
        Code::GroupAuthorizationFailed
        | Code::InconsistentGroupProtocol
        | Code::InvalidSessionTimeout => {
            bail!("cannot join the consumer group: {error}")
        }
        // The client goes on with the next batch, and the skipped records would count as a gap.
        Code::BadMessage | Code::BadCompression | Code::NotImplemented => {
            bail!(
                "the input holds a batch that cannot be read, and going on would lose it: {error}"
            )
        }
        _ => Ok(GroupEvent::Trouble(error.text)),
    }
}

/// The client reports an error for the whole commit only if no partition got through.
fn commit_answer(sent: Vec<Partition>, result: Result<(), Error>, entries: &[Entry]) -> GroupEvent {
    let own = entries
        .iter()
        .filter_map(|entry| Some((&entry.partition, entry.result.as_ref().err()?)));
    let own: BTreeMap<_, _> = own.collect();
    let mut reason = None;
    let failed = sent.into_iter().filter_map(|partition| {
        let error = own.get(&partition).copied().or(result.as_ref().err())?;
        reason = Some(error.text.clone());
        let kind = match error.code {
            Code::OffsetMetadataTooLarge => CommitError::MetadataTooLarge,
            Code::UnknownMemberId
            | Code::IllegalGeneration
            | Code::AssignmentLost
            | Code::FencedInstanceId => CommitError::Fenced,
            _ => CommitError::Other,
        };
        Some((partition, kind))
    });
    let failed = failed.collect();
    GroupEvent::Committed(failed, reason)
}
