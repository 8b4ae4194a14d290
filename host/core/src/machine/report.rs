//! Describes the pipeline's state, for status and for the end of a bounded job.

use super::Core;
use super::group::Membership;
use crate::assignment::lanes::State;
use crate::assignment::{Assignment, Fetching};
use crate::{Epoch, Finish, HoldStatus, Oldest, Partition, PartitionStatus, Payload, Status};

impl<P: Payload> Core<P> {
    /// Takes time by the records started and unfinished.
    pub fn status(&self) -> Status {
        let assigned = self
            .assignments
            .iter()
            .map(|(epoch, a)| self.describe(*epoch, a));
        let mut partitions: Vec<_> = assigned.collect();
        for partition in self.group.starting.keys() {
            if !partitions
                .iter()
                .any(|status| status.partition == *partition)
            {
                partitions.push(self.describe_unstarted(partition));
            }
        }
        partitions.sort_by(|a, b| a.partition.cmp(&b.partition));
        Status {
            joined: self.group.membership == Membership::Joined,
            paused: self.runs.paused,
            stopping: self.group.membership == Membership::ShuttingDown,
            stalled: !self.stalled.is_empty(),
            hold: self.hold(),
            calls_in_flight: self.runs.open.len(),
            outputs_in_flight: self.outbox.messages.len(),
            buffered_bytes: self.intake.bytes,
            output_bytes: self.outbox.bytes,
            outputs_full: self.outputs_full(),
            partitions,
        }
    }

    /// The oldest unfinished record of each partition that has one.
    pub fn oldest(&self) -> impl Iterator<Item = (&Partition, Oldest<P>)> {
        (self.assignments.values()).filter_map(|a| Some((&a.partition, a.oldest()?)))
    }

    /// Whether it is in its group, and holds no record.
    pub fn is_idle(&self) -> bool {
        self.group.membership == Membership::Joined && self.intake.bytes == 0
    }

    pub fn hold(&self) -> Option<HoldStatus> {
        self.hold.probing().map(|probing| probing.status)
    }

    /// How a bounded job stands, as far as this member's partitions go.
    pub fn finish(&mut self) -> Finish {
        let active = !self.runs.open.is_empty()
            || !self.outbox.messages.is_empty()
            || !self.commits.in_flight.is_empty()
            || !self.group.starting.is_empty()
            || self.runs.paused;
        if active {
            return Finish::Working;
        }
        let mut finish = Finish::Reached;
        for (epoch, assignment) in &mut self.assignments {
            let full = assignment.fetching == Fetching::Full
                || self
                    .intake
                    .waiting_for
                    .is_some_and(|(full, _)| full == *epoch);
            let moves = assignment.departure.is_some()
                || assignment.messages > 0
                || assignment.in_transaction
                || !assignment.refused_heads.is_empty()
                || assignment.owed_commit(self.commits.map_limit).is_some()
                || assignment.has_work()
                || assignment.may_have_map_room()
                || assignment.awaits_verdict()
                || !(full || assignment.is_at_end())
                || count(assignment, is_retrying) > 0;
            let blocked = count(assignment, is_blocked) > 0;
            if moves || (!blocked && (full || assignment.unfinished() > 0)) {
                return Finish::Working;
            } else if blocked {
                finish = Finish::Blocked;
            }
        }
        finish
    }

    fn describe(&self, epoch: Epoch, assignment: &Assignment<P>) -> PartitionStatus {
        let stored = assignment.stored.as_ref();
        let (done, backlog) = assignment.progress();
        PartitionStatus {
            log_end: assignment.log_end(),
            backlog,
            done,
            committed: stored.map(|commit| commit.position.offset),
            position: assignment.cursor.next(),
            unfinished: assignment.unfinished(),
            retrying: count(assignment, is_retrying),
            blocked: count(assignment, is_blocked),
            map_bytes: stored.map_or(0, |commit| commit.metadata.len()),
            map_full: assignment.map_full,
            buffer_full: assignment.fetching == Fetching::Full
                || self
                    .intake
                    .waiting_for
                    .is_some_and(|(full, _)| full == epoch),
            restoring: matches!(assignment.fetching, Fetching::Restoring(_)),
            ..self.describe_unstarted(&assignment.partition)
        }
    }

    fn describe_unstarted(&self, partition: &Partition) -> PartitionStatus {
        PartitionStatus {
            partition: partition.clone(),
            committed: None,
            position: None,
            log_end: None,
            backlog: None,
            done: Vec::new(),
            unfinished: 0,
            retrying: 0,
            blocked: 0,
            map_bytes: 0,
            map_full: false,
            buffer_full: false,
            restoring: false,
            stalled: self.stalled.contains(partition),
        }
    }
}

fn count<P: Payload>(assignment: &Assignment<P>, test: fn(&State<P>) -> bool) -> usize {
    assignment
        .lanes
        .iter()
        .filter(|slot| test(&slot.state))
        .count()
}

fn is_retrying<P: Payload>(state: &State<P>) -> bool {
    matches!(state, State::Backoff | State::Reprieved(_))
}

fn is_blocked<P: Payload>(state: &State<P>) -> bool {
    matches!(state, State::Blocked)
}
