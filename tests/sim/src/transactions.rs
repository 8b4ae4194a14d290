//! The transaction coordinator. Nothing in a transaction is stored until it commits.

use std::collections::BTreeMap;
use std::time::Duration;

use wasmill_core::{Commit, CommitError, Partition};
use wasmill_guarantees::{Disruption, Event};

use crate::counters::Write;
use crate::journal::trace;
use crate::member::Input;
use crate::plan::Fault;
use crate::records::Handle;
use crate::world::{MemberId, MemberStep, Step, World};

const TIMEOUT: Duration = Duration::from_secs(10);

/// One client of a member, which has an id for its batched messages and one for those that go alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Writer {
    pub member: MemberId,
    pub alone: bool,
    pub producer: u32,
}

/// By transactional id.
pub type Transactions = BTreeMap<(MemberId, bool), Transaction>;

#[derive(Default)]
pub struct Transaction {
    /// Only the latest client with the id may write, and none once the broker has timed it out.
    producer: Option<u32>,
    deadline: Option<Duration>,
    messages: Vec<(Handle, Event)>,
    writes: Vec<Write>,
    commits: Vec<(Partition, Commit)>,
}

/// These reach the broker even if their member has died.
pub enum TransactionStep {
    AddCommits {
        generation: u32,
        commits: Vec<(Partition, Commit)>,
        writes: Vec<Write>,
    },
    End,
    Expire,
}

impl World {
    pub fn writer(&self, member: MemberId) -> Writer {
        let producer = &self.members[member].producer;
        Writer {
            member,
            alone: producer.alone,
            producer: producer.serial,
        }
    }

    pub fn begin(&mut self, member: MemberId, alone: bool) {
        self.members[member].producer.alone = alone;
        let (writer, mut delay) = (self.writer(member), self.coordinator_delay());
        // A new client has to connect first, and until then the old one is not fenced.
        let last = self.transactions.get(&(member, alone));
        if last.is_some_and(|last| last.producer != Some(writer.producer)) {
            delay += self.up_to(300);
        }
        self.after(delay, Step::Of(member, MemberStep::Begin(writer)));
    }

    /// A new client fences the last one with its id, and aborts what that left open.
    pub fn take_begin(&mut self, writer: Writer) {
        let Writer { member, alone, .. } = writer;
        if self.members[member].producer.serial != writer.producer {
            return;
        }
        let transaction = self.transactions.entry((member, alone)).or_default();
        if transaction.producer != Some(writer.producer) {
            *transaction = Transaction::of(writer);
        }
        self.send(member, MemberStep::Arrive(Input::Begun(writer.producer)));
    }

    pub fn is_fenced(&self, writer: Writer) -> bool {
        let transaction = self.transactions.get(&(writer.member, writer.alone));
        transaction.is_none_or(|transaction| transaction.producer != Some(writer.producer))
    }

    /// Whether a commit for the partition may yet be stored.
    pub fn is_unstable(&self, partition: &Partition) -> bool {
        let mut pending = self.transactions.values().flat_map(|t| &t.commits);
        pending.any(|(other, _)| other == partition)
    }

    pub fn add_message(&mut self, writer: Writer, record: Handle, event: Event) {
        self.open(writer).messages.push((record, event));
    }

    pub fn commit_transaction(&mut self, member: MemberId, commits: Vec<(Partition, Commit)>) {
        let step = TransactionStep::AddCommits {
            generation: self.members[member].client.generation,
            writes: self.take_writes(member, &commits),
            commits,
        };
        if !self.spoils(Fault::BrokenProducer, 10) {
            return self.ask_coordinator(self.writer(member), step);
        }
        // The member gives up, but cannot stop the thread that is about to commit.
        self.journal.disrupt(Disruption::Replay, "abandoned commit");
        self.arrive(member, Input::BrokenProducer);
        let delay = self.up_to(300);
        self.after(delay, Step::Transaction(self.writer(member), step));
    }

    pub fn take_transaction_step(&mut self, writer: Writer, step: TransactionStep) {
        match step {
            TransactionStep::AddCommits {
                generation,
                commits,
                writes,
            } => {
                if let Some(error) = self.judge_commits(writer, generation, &commits) {
                    return self.answer_commit(writer, Some(error));
                }
                let transaction = self.open(writer);
                (transaction.commits, transaction.writes) = (commits, writes);
                self.ask_coordinator(writer, TransactionStep::End);
            }
            TransactionStep::End if self.is_fenced(writer) => {
                self.journal.reached.insert("fenced commit");
                self.answer_commit(writer, Some(CommitError::Other));
            }
            TransactionStep::End => {
                self.end_transaction(writer);
                let is_lost = self.spoils(Fault::CommitTrouble, 8);
                if is_lost {
                    self.journal.reached.insert("commit of unknown outcome");
                }
                self.answer_commit(writer, is_lost.then_some(CommitError::Other));
            }
            TransactionStep::Expire => {
                let transaction = self.transactions.get_mut(&(writer.member, writer.alone));
                if let Some(expired) = transaction.filter(|t| t.deadline == Some(self.now)) {
                    *expired = Transaction::default();
                    trace!(self, "{writer:?} times out");
                    self.journal.reached.insert("expired transaction");
                }
            }
        }
    }

    fn judge_commits(
        &mut self,
        writer: Writer,
        generation: u32,
        commits: &[(Partition, Commit)],
    ) -> Option<CommitError> {
        let is_current = |(partition, _): &(Partition, Commit)| {
            self.accepts_transaction(writer.member, generation, partition.index as usize)
        };
        let limit = self.plan.broker_map_limit;
        if !commits.iter().all(is_current) {
            self.journal.reached.insert("commit of a stale generation");
            Some(CommitError::Fenced)
        } else if commits.iter().any(|(_, c)| c.metadata.len() > limit) {
            Some(CommitError::MetadataTooLarge)
        } else {
            let fails = self.is_fenced(writer) || self.spoils(Fault::CommitTrouble, 8);
            fails.then_some(CommitError::Other)
        }
    }

    fn end_transaction(&mut self, writer: Writer) {
        let ended = std::mem::replace(self.open(writer), Transaction::of(writer));
        trace!(self, "{writer:?} has committed");
        for (record, event) in ended.messages {
            self.journal.note_about(record, event);
        }
        for write in ended.writes {
            self.store_write(write);
        }
        for (partition, commit) in ended.commits {
            self.keep_commit(&partition, commit);
        }
        self.journal.note(Event::TransactionEnded);
    }

    fn answer_commit(&mut self, writer: Writer, error: Option<CommitError>) {
        let answer = MemberStep::Arrive(Input::TransactionEnded(writer.producer, error));
        let delay = self.coordinator_delay();
        self.after(delay, Step::Of(writer.member, answer));
    }

    fn ask_coordinator(&mut self, writer: Writer, step: TransactionStep) {
        let delay = self.coordinator_delay();
        self.after(delay, Step::Transaction(writer, step));
    }

    fn coordinator_delay(&mut self) -> Duration {
        match self.spoils(Fault::CommitTrouble, 20) {
            true => self.trouble(),
            false => self.latency(),
        }
    }

    /// The writer's transaction, whose time starts to run with the first thing in it.
    fn open(&mut self, writer: Writer) -> &mut Transaction {
        let id = (writer.member, writer.alone);
        if self.transactions[&id].deadline.is_none() {
            self.after(TIMEOUT, Step::Transaction(writer, TransactionStep::Expire));
        }
        let transaction = self.transactions.get_mut(&id).expect("it has begun");
        transaction.deadline.get_or_insert(self.now + TIMEOUT);
        transaction
    }
}

impl Transaction {
    fn of(writer: Writer) -> Self {
        Self {
            producer: Some(writer.producer),
            ..Self::default()
        }
    }
}
