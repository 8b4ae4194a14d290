//! Membership of the consumer group: grants, revokes, aborts, and leaving.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::Core;
use crate::assignment::checkpoint::Legacy;
use crate::assignment::{Assignment, Fetching, Results};
use crate::{
    Action, Epoch, MapRefusal, Notice, Offset, Partition, Payload, Position, Rebalance, Start,
    StopCause,
};

const LOOK_UP_AGAIN: Duration = Duration::from_secs(1);

pub struct Group<F> {
    pub membership: Membership,
    /// Granted partitions whose stored commits are not known yet.
    pub starting: BTreeMap<Partition, Starting>,
    /// The partitions of the revokes that have not been answered.
    parked: Option<BTreeSet<Partition>>,
    pub legacies: BTreeMap<Partition, Legacy<F>>,
    next_epoch: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Membership {
    #[default]
    Joining,
    Joined,
    /// Ending every assignment, to join again with a fresh client.
    Rejoining,
    ShuttingDown,
}

pub struct Starting {
    epoch: Epoch,
    asked_at: Option<Instant>,
}

impl<F> Default for Group<F> {
    fn default() -> Self {
        Self {
            membership: Membership::default(),
            starting: BTreeMap::new(),
            parked: None,
            legacies: BTreeMap::new(),
            next_epoch: 0,
        }
    }
}

impl<F> Group<F> {
    pub fn is_releasing(&self) -> bool {
        self.parked.is_some()
    }

    fn is_leaving(&self) -> bool {
        matches!(
            self.membership,
            Membership::Rejoining | Membership::ShuttingDown
        )
    }

    fn start(&mut self, partition: Partition) {
        if !self.is_leaving() {
            let epoch = Epoch(self.next_epoch);
            self.next_epoch += 1;
            self.starting.insert(
                partition,
                Starting {
                    epoch,
                    asked_at: None,
                },
            );
        }
    }
}

impl<P: Payload> Core<P> {
    pub fn handle_rebalance(&mut self, rebalance: Rebalance) {
        match rebalance {
            Rebalance::Granted(partitions) => self.grant(partitions),
            Rebalance::Revoked(partitions) => {
                self.counters.revokes += 1;
                self.abort_parked(&[]);
                for epoch in self.park(partitions) {
                    self.depart(epoch, StopCause::Revoke, Results::Commit);
                }
            }
            Rebalance::Lost(partitions) => {
                self.counters.losses += 1;
                for epoch in self.park(partitions) {
                    self.depart(epoch, StopCause::Lost, Results::Drop);
                }
            }
        }
    }

    pub fn handle_start(&mut self, epoch: Epoch, partition: &Partition, start: Start) {
        if self
            .group
            .starting
            .get(partition)
            .is_none_or(|starting| starting.epoch != epoch)
        {
            return;
        }
        self.group.starting.remove(partition);
        let legacy = self.group.legacies.remove(partition).unwrap_or_default();
        let mut resumption = legacy.resume(&start);
        let refusal = resumption.refusal.take();
        if let Some(predecessor) = resumption.written_by {
            self.report(Notice::TakingOver(partition.clone(), predecessor));
        }
        self.assignments
            .insert(epoch, Assignment::new(partition.clone(), start, resumption));
        let stateful = self.config.stateful;
        let assignment = self.assignment(epoch);
        let from = match refusal {
            // The client may remember where the earlier topic's log started.
            Some(MapRefusal::OtherTopic) => Some(Position::at(0)),
            _ => assignment.cursor.next_position(),
        };
        if stateful {
            assignment.fetching = Fetching::Restoring(from);
            let restore = Action::Restore(epoch, partition.clone(), assignment.topic);
            self.actions.push_back(restore);
        } else {
            self.fetch_from(epoch, from);
        }
        if let Some(refusal) = refusal {
            self.refuse_map(epoch, 0, refusal);
        }
    }

    /// The answer to [`Action::Restore`].
    pub fn handle_restored(&mut self, epoch: Epoch) {
        let fetching = self.assignments.get(&epoch).map(|a| a.fetching);
        if let Some(Fetching::Restoring(from)) = fetching {
            self.fetch_from(epoch, from);
        }
    }

    /// Drains and commits every partition. The pipeline is over once [`Core::has_shut_down`].
    pub fn shut_down(&mut self) {
        self.leave(Membership::ShuttingDown, StopCause::Shutdown);
    }

    /// As [`Core::shut_down`] with no drain, for when the broker would refuse what the calls make.
    pub fn shut_down_at_once(&mut self) {
        self.config.drain = std::time::Duration::ZERO;
        self.shut_down();
    }

    pub fn is_shutting_down(&self) -> bool {
        self.group.membership == Membership::ShuttingDown
    }

    pub fn has_shut_down(&self) -> bool {
        self.is_shutting_down() && self.assignments.is_empty()
    }

    /// Drains and commits every partition, then asks for a fresh client.
    pub fn rejoin(&mut self) {
        if !self.group.is_leaving() {
            self.leave(Membership::Rejoining, StopCause::Abort);
        }
    }

    /// Ends an assignment and starts the partition again, within the same grant.
    pub(super) fn restart(&mut self, epoch: Epoch, truncated_at: Option<Offset>) {
        let partition = self.assignment(epoch).partition.clone();
        self.depart(epoch, StopCause::Abort, Results::Bequeath);
        self.group
            .legacies
            .entry(partition.clone())
            .or_default()
            .truncated_at = truncated_at;
        self.group.start(partition);
    }

    /// Ends an assignment. Unless it was ending anyway, the partition then starts again from
    /// whatever commit is stored.
    pub(super) fn redo(&mut self, epoch: Epoch, results: Results) {
        let assignment = &self.assignments[&epoch];
        // Of partitions that are lost together, the first to depart aborts the others' work.
        let is_parked = |parked: &BTreeSet<Partition>| parked.contains(&assignment.partition);
        if assignment.departure.is_none() && !self.group.parked.as_ref().is_some_and(is_parked) {
            let partition = assignment.partition.clone();
            self.group.start(partition);
        }
        self.depart(epoch, StopCause::Abort, results);
    }

    pub(super) fn advance_group(&mut self) {
        let may_look_up = self.is_settled();
        let lingers =
            |partition: &Partition| self.assignments.values().any(|a| a.partition == *partition);
        // An overdue commit must not meet a new generation, so the revoke waits until its client goes.
        let mut committing = self.commits.in_flight.iter();
        let held = !self.assignments.is_empty()
            && committing.any(|(epoch, ..)| !self.assignments.contains_key(epoch));
        if let Some(parked) = self
            .group
            .parked
            .take_if(|parked| !held && !parked.iter().any(lingers))
        {
            self.actions
                .push_back(Action::Release(parked.into_iter().collect()));
        }
        // The last assignment must be gone, with its calls and its commit, before the next starts.
        let mut questions = Vec::new();
        let mut ask_again_at = None;
        for (partition, starting) in &mut self.group.starting {
            let due = starting
                .asked_at
                .is_none_or(|at| at + LOOK_UP_AGAIN <= self.now);
            if due && may_look_up && !lingers(partition) {
                starting.asked_at = Some(self.now);
                questions.push((starting.epoch, partition.clone()));
            }
            ask_again_at = ask_again_at.into_iter().chain(starting.asked_at).min();
        }
        if !questions.is_empty() {
            self.actions.push_back(Action::LookUp(questions));
        }
        if let Some(asked_at) = ask_again_at {
            self.is_due(asked_at + LOOK_UP_AGAIN);
        }
        if self.group.membership == Membership::Rejoining && self.assignments.is_empty() {
            self.group.membership = Membership::Joining;
            self.commits.in_flight.clear();
            self.actions.push_back(Action::Rejoin);
        }
    }

    fn grant(&mut self, partitions: Vec<Partition>) {
        self.counters.grants += 1;
        if self.group.membership == Membership::Joining {
            self.group.membership = Membership::Joined;
        }
        self.abort_parked(&partitions);
        // The client wedges unless the old revoke is answered before the grant.
        if let Some(parked) = self.group.parked.take() {
            self.actions
                .push_back(Action::Release(parked.into_iter().collect()));
        }
        for epoch in self.epochs_where(|a| partitions.contains(&a.partition)) {
            self.depart(epoch, StopCause::Abort, Results::Bequeath);
        }
        for partition in &partitions {
            self.group.start(partition.clone());
        }
        let Group {
            legacies, starting, ..
        } = &mut self.group;
        legacies.retain(|partition, _| starting.contains_key(partition));
        self.stalled
            .retain(|partition| starting.contains_key(partition));
        self.actions.push_back(Action::Accept(partitions));
    }

    /// The group has moved on without waiting for the parked revoke, so others may be running its
    /// partitions by now, all but those that are `granted` to this member again.
    fn abort_parked(&mut self, granted: &[Partition]) {
        let Some(parked) = self.group.parked.clone() else {
            return;
        };
        for epoch in self.epochs_where(|a| parked.contains(&a.partition)) {
            let ours = granted.contains(&self.assignment(epoch).partition);
            let results = if ours {
                Results::Bequeath
            } else {
                Results::Drop
            };
            self.depart(epoch, StopCause::Abort, results);
        }
        self.counters.aborts += 1;
        self.report(Notice::RebalanceAborted(parked.into_iter().collect()));
    }

    /// Adds to the parked partitions, and returns the assignments among all of those.
    fn park(&mut self, partitions: Vec<Partition>) -> Vec<Epoch> {
        let mut parked = self.group.parked.take().unwrap_or_default();
        parked.extend(partitions);
        self.group
            .starting
            .retain(|partition, _| !parked.contains(partition));
        // Another member may run these next, and write over what was finished here uncommitted.
        for (partition, legacy) in &mut self.group.legacies {
            legacy.uncommitted.take_if(|_| parked.contains(partition));
        }
        let epochs = self.epochs_where(|a| parked.contains(&a.partition));
        self.group.parked = Some(parked);
        epochs
    }

    fn leave(&mut self, membership: Membership, cause: StopCause) {
        self.group.membership = membership;
        self.group.starting.clear();
        for legacy in self.group.legacies.values_mut() {
            legacy.uncommitted = None;
        }
        for epoch in self.epochs_where(|_| true) {
            self.depart(epoch, cause, Results::Commit);
        }
    }
}
