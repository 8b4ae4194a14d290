//! Ends assignments: drain, interrupt, wait for the broker, commit. Each step has a deadline.

use std::time::Duration;

use super::Core;
use crate::assignment::lanes::State;
use crate::assignment::{Departure, Fetching, Results};
use crate::{Action, Epoch, Notice, Payload, StopCause};

/// How long after the interrupt outputs may still be acknowledged.
const OUTPUT_DEADLINE: Duration = Duration::from_secs(3);
/// How long after the interrupt a partition is given up, committed or not.
pub const DEPARTURE_DEADLINE: Duration = Duration::from_secs(8);

impl<P: Payload> Core<P> {
    /// Begins to end an assignment, or hastens its end. Only results to be committed get a drain.
    pub(super) fn depart(&mut self, epoch: Epoch, cause: StopCause, mut results: Results) {
        // What was not committed is aborted, so there is nothing to inherit.
        if self.transaction.is_some() && results == Results::Bequeath {
            results = Results::Drop;
        }
        let drain = if results == Results::Commit {
            self.config.drain
        } else {
            Duration::ZERO
        };
        let mut interrupt_at = self.now + drain;
        self.stop_runs(Some(epoch), cause, interrupt_at);
        self.halt(epoch, Fetching::Over);
        // This may be in the midst of an advance that has passed stops and departures already.
        self.wake_at = Some(self.now);
        let assignment = self.assignment(epoch);
        let mut sealed = false;
        if let Some(earlier) = assignment.departure {
            interrupt_at = interrupt_at.min(earlier.interrupt_at);
            results = results.max(earlier.results);
            sealed = earlier.sealed;
        }
        assignment.departure = Some(Departure {
            interrupt_at,
            results,
            sealed,
        });
        if results == Results::Drop {
            self.seal(epoch);
        }
    }

    /// Ends an assignment with no commit.
    pub(super) fn abandon(&mut self, epoch: Epoch) {
        self.depart(epoch, StopCause::Abort, Results::Drop);
    }

    pub(super) fn advance_departures(&mut self) {
        for epoch in self.epochs_where(|a| a.departure.is_some()) {
            let assignment = self.assignment(epoch);
            let Some(Departure {
                interrupt_at,
                sealed,
                ..
            }) = assignment.departure
            else {
                continue;
            };
            let quiet = assignment.runs == 0 && assignment.messages == 0;
            if !sealed && !quiet && !self.is_due(interrupt_at + OUTPUT_DEADLINE) {
                continue;
            }
            self.seal(epoch);

            let map_limit = self.commits.map_limit;
            let in_flight = self.commits.covers(epoch);
            let assignment = self.assignment(epoch);
            let busy = assignment.runs > 0 || in_flight;
            let owes = assignment.owed_commit(map_limit).is_some();
            if (busy || owes) && !self.is_due(interrupt_at + DEPARTURE_DEADLINE) {
                continue;
            }
            if owes {
                let partition = self.assignment(epoch).partition.clone();
                self.report(Notice::Uncommitted(partition));
            }
            if in_flight && self.transaction.is_none() {
                // The client may still send that commit, under a generation in which the partition
                // is another member's. Only leaving the group rules that out.
                self.rejoin();
            }
            self.remove(epoch);
        }
    }

    /// Makes the ledger final. Messages still queued must not land after the next owner's.
    fn seal(&mut self, epoch: Epoch) {
        let assignment = self.assignment(epoch);
        let departure = assignment.departure.as_mut().expect("it is departing");
        let was_sealed = std::mem::replace(&mut departure.sealed, true);
        let has_messages = assignment.messages > 0;
        if self.transaction.is_some() {
            self.withdraw(epoch);
        } else if has_messages && !was_sealed {
            self.purge();
        }
    }

    /// Tells the driver, once, that the assignment's uncommitted state is void.
    pub(super) fn forget(&mut self, epoch: Epoch) {
        if !std::mem::replace(&mut self.assignment(epoch).forgotten, true) && self.config.stateful {
            self.actions.push_back(Action::Forget(epoch));
        }
    }

    fn remove(&mut self, epoch: Epoch) {
        if self.assignment(epoch).in_transaction {
            self.abort_transaction();
        }
        self.forget(epoch);
        let runs = self.runs.open.iter().filter(|(_, run)| run.epoch == epoch);
        for id in runs.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.close_run(id);
        }
        self.report_findings();
        let mut assignment = self.assignments.remove(&epoch).expect("the epoch is live");
        let bequeaths = assignment
            .departure
            .is_some_and(|end| end.results == Results::Bequeath)
            && self.group.starting.contains_key(&assignment.partition)
            // Its heir must find the refused map, to replace it.
            && !assignment.retracting;
        let checkpoint = assignment.checkpoint().filter(|_| bequeaths);
        // A record that is out of attempts takes its last one again, to learn why it fails.
        let most = self
            .config
            .retry
            .attempts
            .map_or(u32::MAX, |all| all.saturating_sub(1));
        for slot in assignment.lanes.iter() {
            if let State::Shipping(shipment) = &slot.state {
                self.outbox.bytes -= shipment.bytes;
            }
            if slot.attempts_spent > 0 {
                let record = (slot.offset, assignment.cursor.epoch_at(slot.offset));
                assignment
                    .attempts
                    .insert(record, slot.attempts_spent.min(most));
            }
        }
        let unconfirmed = assignment.unconfirmed.into_iter().map(Some);
        let legacy = self.group.legacies.entry(assignment.partition).or_default();
        legacy.topic = assignment.topic;
        legacy.attempts = assignment.attempts;
        legacy.refusals = assignment.refusals;
        legacy.own_commits = unconfirmed.chain([assignment.stored]).collect();
        legacy.uncommitted = checkpoint;
    }
}
