//! Exactly-once: messages go out in transactions, each of which commits the ledgers with them.
//!
//! A transaction takes whole shipments, in the order in which they were staged. When it closes it
//! takes no more, so once its messages are acknowledged the ledgers name exactly their records.
//! Calls know nothing of this: what they stage meanwhile waits for the next transaction.
//!
//! Whatever goes wrong, there is one remedy. The producer is replaced, which fences the old one
//! and settles its transaction one way or the other. Each assignment that had a part in it ends,
//! and its partition starts again from whichever commit the broker then holds.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use slab::Slab;

use super::Core;
use super::outputs::Message;
use crate::assignment::{Assignment, Results};
use crate::status::Finished;
use crate::{Action, CommitError, Delivery, Epoch, Notice, Partition, Payload, Ticket};

/// How long a spoilt transaction waits to hear which message was refused. The client fails the
/// messages that it has not sent first.
const INQUEST: Duration = Duration::from_secs(1);
/// The most shipments in a transaction whose messages travel alone, which is slow.
const MOST_ALONE: usize = 256;
/// Partitions wait longer to start again after each abort in a row, as that repeats calls.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct Transaction {
    phase: Phase,
    /// Whether its messages travel alone. Those of the other kind wait for the next.
    alone: bool,
    /// Messages that have not been polled: the batched ones, and those that travel alone.
    staged: [VecDeque<Ticket>; 2],
    shipments: usize,
    pub unanswered: usize,
    /// How many shipments may travel alone in one transaction. A refusal cuts it to one, so that
    /// good records between bad ones get committed.
    allowance: usize,
    /// What the open commit will add to the counters.
    finished: Vec<Finished>,
    /// The pause that the next abort brings, and when the last one's is over.
    pause: Duration,
    resume_at: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Waits for the producer after an abort, whose outcome is open until then.
    Settling,
    Opening,
    Open,
    /// Waits for acknowledgements.
    Closing,
    Committing,
    /// A message has failed. It aborts at this time at the latest.
    Spoilt(Instant),
}

impl Transaction {
    pub fn new(now: Instant) -> Self {
        Self {
            phase: Phase::Opening,
            alone: false,
            staged: Default::default(),
            shipments: 0,
            unanswered: 0,
            allowance: 1,
            finished: Vec::new(),
            pause: Duration::ZERO,
            resume_at: now,
        }
    }

    #[inline]
    pub fn staged(&mut self, alone: bool) -> &mut VecDeque<Ticket> {
        &mut self.staged[usize::from(alone)]
    }

    /// The next message that belongs in it.
    #[inline]
    pub fn take_next(&mut self, messages: &Slab<Message>) -> Option<Ticket> {
        let joins = self.phase == Phase::Open && !self.is_full();
        if !self.is_within_shipment(messages) {
            if !joins || self.staged(self.alone).is_empty() {
                return None;
            }
            self.shipments += 1;
        }
        self.unanswered += 1;
        self.staged(self.alone).pop_front()
    }

    #[inline]
    fn is_within_shipment(&self, messages: &Slab<Message>) -> bool {
        let next = self.staged[usize::from(self.alone)].front();
        next.is_some_and(|ticket| messages[ticket.0].index > 0)
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.alone && self.shipments >= self.allowance
    }

    fn other_kind_waits(&self) -> bool {
        !self.staged[usize::from(!self.alone)].is_empty()
    }

    /// Whether it can do no more, while messages wait for the next.
    fn is_in_the_way(&self) -> bool {
        let own_kind_waits = !self.staged[usize::from(self.alone)].is_empty();
        self.unanswered == 0 && (self.is_full() || (self.other_kind_waits() && !own_kind_waits))
    }
}

impl<P: Payload> Core<P> {
    /// The answer to the last [`Action::Begin`].
    pub fn handle_begun(&mut self) {
        if self.outbox.purge_pending {
            return;
        }
        let transaction = self.transaction();
        // A culprit's dead letter is batched, and must get through before the next refusal.
        if transaction.phase == Phase::Settling && transaction.alone {
            return self.begin(Phase::Opening, false);
        }
        transaction.phase = Phase::Open;
        self.start_interval();
    }

    /// Whether the stored commits can be read: none of them may still change by this member's doing.
    pub(super) fn is_settled(&mut self) -> bool {
        match &self.transaction {
            Some(transaction) if transaction.phase == Phase::Settling => false,
            Some(transaction) => self.is_due(transaction.resume_at),
            None => true,
        }
    }

    pub(super) fn advance_transaction(&mut self) {
        let phase = self.transaction().phase;
        match phase {
            Phase::Open if self.is_time_to_close() => self.transaction().phase = Phase::Closing,
            Phase::Spoilt(end) if self.transaction().unanswered == 0 || self.is_due(end) => {
                self.abort_transaction();
            }
            _ => {}
        }
        let transaction = self.transaction.as_ref().expect("it is transactional");
        if transaction.phase == Phase::Closing
            && transaction.unanswered == 0
            && !transaction.is_within_shipment(&self.outbox.messages)
        {
            self.commit_transaction();
        }
    }

    /// One of its messages has failed, so it can never commit.
    pub(super) fn spoil_transaction(&mut self, message: Message, delivery: Delivery<P>) {
        let now = self.now;
        let transaction = self.transaction();
        if let Delivery::Refused(failure) = delivery {
            transaction.phase = Phase::Spoilt(now);
            transaction.allowance = 1;
            // Something has been learnt, so running again is no mere repeat.
            transaction.pause = Duration::ZERO;
            self.note_refusal(message, failure);
        } else if !matches!(transaction.phase, Phase::Spoilt(_)) {
            transaction.phase = Phase::Spoilt(now + INQUEST);
        }
    }

    /// Takes the broker's answer to the commit.
    pub(super) fn end_transaction(&mut self, failed: &[(Partition, CommitError)]) {
        if self.transaction().phase != Phase::Committing {
            return;
        } else if !failed.is_empty() {
            return self.fail_commit(failed);
        }
        self.counters.commits += 1;
        for (epoch, _, commit) in std::mem::take(&mut self.commits.in_flight) {
            let assignment = self.assignment(epoch);
            assignment.confirm(commit);
            assignment.in_transaction = false;
        }
        let transaction = self.transaction.as_mut().expect("it is transactional");
        for finished in transaction.finished.drain(..) {
            if finished.done + finished.dead_letters > 0 {
                transaction.pause = Duration::ZERO;
            }
            self.counters.add(finished);
        }
        if transaction.is_full() {
            transaction.allowance = MOST_ALONE.min(2 * transaction.allowance);
        }
        let alone = transaction.alone != transaction.other_kind_waits();
        self.actions.push_back(Action::Committed);
        self.begin(Phase::Opening, alone);
    }

    /// Takes back the messages of an assignment whose ledger is final. If the transaction holds
    /// one that its commit would not account for, the transaction must go too.
    pub(super) fn withdraw(&mut self, epoch: Epoch) {
        // A commit that is under way speaks for the generation in which the partition was ours.
        let is_committing = self.transaction().phase == Phase::Committing;
        let assignment = self.assignment(epoch);
        let is_dropped = assignment
            .departure
            .is_some_and(|end| end.results == Results::Drop);
        if assignment.in_transaction && !is_committing && (is_dropped || assignment.messages > 0) {
            self.abort_transaction();
        } else if assignment.messages > 0 {
            self.drop_messages(&[epoch]);
        }
    }

    pub(super) fn abort_transaction(&mut self) {
        let void = self.epochs_where(|a| a.in_transaction);
        self.drop_messages(&void);
        self.commits.in_flight.clear();
        let now = self.now;
        let transaction = self.transaction();
        transaction.unanswered = 0;
        transaction.finished.clear();
        transaction.resume_at = now + transaction.pause;
        transaction.pause = (2 * transaction.pause).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        let alone = transaction.alone;
        if self.ask_for_purge() {
            self.begin(Phase::Settling, alone);
        }
        let mut partitions = Vec::new();
        for &epoch in &void {
            let assignment = self.assignment(epoch);
            assignment.in_transaction = false;
            partitions.push(assignment.partition.clone());
            self.forget(epoch);
            self.redo(epoch, Results::Drop);
        }
        if !partitions.is_empty() {
            self.counters.aborted_transactions += 1;
            self.report(Notice::TransactionAborted(partitions));
        }
    }

    fn is_time_to_close(&mut self) -> bool {
        let limit = self.commits.map_limit;
        // An idle pipeline is not woken for each interval.
        (!self.assignments.values().all(Assignment::is_idle)
            && self.is_due(self.commits.next_routine))
            || self.transaction().is_in_the_way()
            || (self.assignments.values_mut())
                .any(|a| a.awaits_commit() && a.owed_commit(limit).is_some())
    }

    fn commit_transaction(&mut self) {
        self.commit(|_| true);
        let transaction = self.transaction.as_mut().expect("it is transactional");
        for (epoch, ..) in &self.commits.in_flight {
            let assignment = self.assignments.get_mut(epoch).expect("it is committing");
            assignment.in_transaction = true;
            let finished = std::mem::take(&mut assignment.finished);
            transaction.finished.push(finished);
        }
        let is_accounted_for = |epoch: &Epoch| self.commits.covers(*epoch);
        assert!(
            self.epochs_where(|a| a.in_transaction)
                .iter()
                .all(is_accounted_for),
            "messages must not be committed without their records"
        );
        let has_commit = !self.commits.in_flight.is_empty();
        if !has_commit {
            (self.assignments.values_mut()).for_each(Assignment::note_paid_up);
        }
        let transaction = self.transaction();
        if has_commit {
            transaction.phase = Phase::Committing;
        } else if transaction.other_kind_waits() {
            let alone = !transaction.alone;
            self.begin(Phase::Opening, alone);
        } else {
            transaction.phase = Phase::Open;
            self.start_interval();
        }
    }

    fn fail_commit(&mut self, failed: &[(Partition, CommitError)]) {
        self.counters.failed_commits += 1;
        let lengths = self.commits.in_flight.iter();
        let longest = lengths.map(|(.., commit)| commit.metadata.len()).max();
        self.abort_transaction();
        let too_large = |(_, error): &(_, _)| *error == CommitError::MetadataTooLarge;
        if failed.iter().any(too_large) {
            // An inherited map can be longer than the limit, which must fall all the same.
            let limit = self.commits.map_limit.bytes;
            self.lower_map_limit(longest.unwrap_or(0).min(limit) / 2);
            // Records that have started were given room under the old limit.
            for epoch in self.epochs_where(|_| true) {
                self.redo(epoch, Results::Drop);
            }
        }
    }

    fn begin(&mut self, phase: Phase, alone: bool) {
        let transaction = self.transaction();
        (transaction.phase, transaction.alone) = (phase, alone);
        transaction.shipments = 0;
        self.actions.push_back(Action::Begin { alone });
    }

    fn drop_messages(&mut self, epochs: &[Epoch]) {
        let messages = &mut self.outbox.messages;
        messages.retain(|_, message| !epochs.contains(&message.epoch));
        let transaction = self.transaction.as_mut().expect("it is transactional");
        for staged in &mut transaction.staged {
            staged.retain(|ticket| messages.contains(ticket.0));
        }
        for &epoch in epochs {
            self.assignment(epoch).messages = 0;
        }
    }

    fn transaction(&mut self) -> &mut Transaction {
        self.transaction.as_mut().expect("it is transactional")
    }
}
