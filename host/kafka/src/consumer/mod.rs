//! The member of the consumer group. It does what the core asks, and decides nothing.

mod errors;
mod fetching;
mod follow_up;
mod joins;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rdkafka::consumer::Consumer as _;
use wasmill_core::{Commit, CommitError, Epoch, Offset, Partition, Position, Rebalance};
use wasmill_record::{Record, RecordBuilder};

use crate::client::consumer_client;
use crate::ffi::{Client, Code, Error, Event, Generation, List, Queue};
use crate::{Denied, Settings, Subscription};
pub(crate) use errors::commit_error;
use errors::{NO_KIP_848, commit_answer, commit_denial, trouble};
use follow_up::FollowUp;
use joins::Joins;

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
    /// The log has said that the broker lacks KIP-848.
    lacks_protocol: bool,
    follow_up: FollowUp,
    joins: Joins,
    /// The one that gave the partitions which the core takes to be ours.
    generation: Option<Arc<Generation>>,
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
    Denied(Denied),
}

impl Consumer {
    /// Only a transactional one knows its [generation](Consumer::generation).
    pub fn join(
        settings: &Settings,
        group: &str,
        subscription: Subscription,
        is_transactional: bool,
    ) -> Result<Self> {
        let client = consumer_client(&settings.member(group, is_transactional))?;
        let consumer = Self {
            assigned: BTreeMap::new(),
            batch: VecDeque::new(),
            builder: RecordBuilder::default(),
            subscription,
            incremental: false,
            revoke_open: false,
            is_classic: !settings.uses_consumer_protocol(),
            lacks_protocol: false,
            follow_up: FollowUp::default(),
            joins: Joins::default(),
            generation: None,
            committing: Vec::new(),
            pending: VecDeque::new(),
            fetches: Queue::new(&client).waking_this_thread(),
            events: Queue::events(&client).waking_this_thread(),
            commits: Queue::new(&client).waking_this_thread(),
            log: Queue::log(&client),
            client,
        };
        consumer
            .client
            .as_consumer()
            .subscribe(&consumer.subscription.terms())
            .context("cannot subscribe to the input topics")?;
        Ok(consumer)
    }

    /// Must be called well within `max.poll.interval.ms`, and takes no records, so back-pressure
    /// never costs the membership. An error is one that the client cannot overcome.
    pub fn poll_event(&mut self) -> Result<Option<GroupEvent>> {
        self.read_log();
        ensure!(!std::mem::take(&mut self.lacks_protocol), NO_KIP_848);
        while self.pending.is_empty() {
            let next_commit = || self.commits.poll(Duration::ZERO);
            let (code, entries) = match self.events.poll(Duration::ZERO).or_else(next_commit) {
                None => break,
                Some(Event::Rebalance(code, entries)) => (code, entries),
                Some(Event::Committed(result, entries)) => {
                    let sent = std::mem::take(&mut self.committing);
                    let denied = commit_denial(&result, &entries);
                    self.pending.extend(denied.map(GroupEvent::Denied));
                    self.pending
                        .push_back(commit_answer(sent, result, &entries));
                    break;
                }
                Some(Event::Error(error)) => return trouble(&self.client, error).map(Some),
                // The log has a queue of its own, and only chatter comes before that is set up.
                Some(Event::Log { .. } | Event::Deliveries(_) | Event::Other) => continue,
            };
            let partitions = entries.into_iter().map(|entry| entry.partition);
            // The group's leader, which may be any client, can grant any topic.
            let partitions = partitions
                .filter(|p| self.subscription.includes(&p.topic))
                .collect();
            self.take_rebalance(code, partitions)?;
        }
        Ok(self.pending.pop_front())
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

    /// What a transaction shows the group, to have its commits accepted.
    ///
    /// The broker asks only whether that is current, never whether the partitions are the member's.
    /// A classic client can join a new generation while a revoke drains, and an eager one at any
    /// time gives up everything by that. So the generation stays as it was when the step was taken.
    /// Otherwise a new one takes no partition away without a revoke.
    pub fn generation(&mut self) -> Option<Arc<Generation>> {
        if self.incremental && !self.revoke_open {
            self.note_generation();
        }
        self.generation.clone()
    }

    /// With none, the next transaction fails, and another rebalance is on its way.
    fn note_generation(&mut self) {
        let generation = self.client.generation();
        self.read_log();
        let is_known = |read: &Generation| !self.is_classic || self.joins.accounts_for(read.id());
        self.generation = generation.filter(is_known).map(Arc::new);
    }

    fn take_rebalance(&mut self, code: Code, partitions: Vec<Partition>) -> Result<()> {
        self.joins.note_seen();
        let rebalance = if code == Code::AssignPartitions {
            let granted = self.follow_up.pass(partitions, self.revoke_open);
            if granted.is_some() {
                self.note_generation();
            }
            granted.map(Rebalance::Granted)
        } else if self.client.assignment_lost() {
            self.generation = None;
            self.follow_up.note_taken(&partitions, false);
            Some(Rebalance::Lost(partitions))
        } else {
            // An eager revoke comes before the next generation, and any other with it.
            if self.incremental {
                self.note_generation();
            }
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

    /// The answer comes through [`Consumer::poll_event`].
    pub fn commit(&mut self, commits: &[(Partition, Commit)]) {
        let partitions = commits
            .iter()
            .map(|(partition, _)| partition.clone())
            .collect();
        let list = List::of_commits(commits);
        match self.client.commit(&list, &self.commits) {
            Ok(()) => self.committing = partitions,
            Err(error) => {
                self.pending
                    .push_back(commit_answer(partitions, Err(error), &[]));
                std::thread::current().unpark();
            }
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
}

impl Assigned {
    fn fetching(&self) -> Option<Epoch> {
        match self.state {
            State::Seeking(epoch, _) | State::Fetching(epoch, _) => Some(epoch),
            State::Halted => None,
        }
    }
}
