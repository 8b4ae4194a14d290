//! Commits each partition's progress, one request at a time so that none overtakes another.

use std::time::{Duration, Instant};

use super::Core;
use crate::assignment::{Assignment, MapLimit, Results};
use crate::{Action, Commit, CommitError, Config, Epoch, Notice, Partition, Payload};

/// The pause before a failed commit that a stop or a revoke waits for is sent again.
const RETRY: Duration = Duration::from_millis(100);
/// How many commits of unknown fate are remembered. Forgetting one only repeats work after an abort.
const UNCONFIRMED: usize = 4;

pub struct Commits {
    /// The configured limit, or a lower one that the broker has taught.
    pub map_limit: MapLimit,
    pub in_flight: Vec<(Epoch, Partition, Commit)>,
    /// Whether a revoke was open when that was sent.
    sent_while_releasing: bool,
    pub next_routine: Instant,
    next_urgent: Instant,
}

impl Commits {
    pub fn new(config: &Config, now: Instant) -> Self {
        Self {
            map_limit: MapLimit {
                bytes: config.map_limit,
                exact: config.is_transactional(),
            },
            in_flight: Vec::new(),
            sent_while_releasing: false,
            next_routine: now + config.commit_interval,
            next_urgent: now,
        }
    }

    pub fn covers(&self, epoch: Epoch) -> bool {
        self.in_flight.iter().any(|(other, ..)| *other == epoch)
    }
}

impl<P: Payload> Core<P> {
    /// The answer to the open commit: the partitions that failed. All others are stored.
    pub fn handle_commit(&mut self, failed: &[(Partition, CommitError)]) {
        if self.transaction.is_some() {
            return self.end_transaction(failed);
        }
        if failed.is_empty() {
            self.counters.commits += 1;
        } else {
            self.counters.failed_commits += 1;
            self.commits.next_urgent = self.now + RETRY;
        }
        for (epoch, partition, commit) in std::mem::take(&mut self.commits.in_flight) {
            let Some(assignment) = self.assignments.get_mut(&epoch) else {
                continue;
            };
            match failed.iter().find(|(other, _)| *other == partition) {
                None => assignment.confirm(commit),
                Some((_, CommitError::MetadataTooLarge)) => {
                    self.lower_map_limit(commit.metadata.len() / 2);
                }
                // The client would send it again under the group's new generation, and the broker
                // does not check who owns the partition. But a commit from before the revoke was
                // fenced only by the generation that brought the revoke.
                Some((_, CommitError::Fenced)) if self.commits.sent_while_releasing => {
                    if assignment
                        .departure
                        .is_some_and(|end| end.results == Results::Commit)
                    {
                        self.report(Notice::Uncommitted(partition));
                        self.abandon(epoch);
                    }
                }
                Some(_) => {}
            }
        }
    }

    /// Whether the group has a commit for the assignment's partition.
    pub fn has_commit(&self, epoch: Epoch) -> bool {
        (self.assignments.get(&epoch)).is_some_and(|assignment| assignment.stored.is_some())
    }

    /// Has the next commit include this assignment in any case. What else is written for it in that
    /// transaction then depends on the group's consent.
    pub fn owe_commit(&mut self, epoch: Epoch) {
        if let Some(assignment) = self.assignments.get_mut(&epoch) {
            assignment.commit_wanted = true;
        }
    }

    pub(super) fn advance_commits(&mut self) {
        if !self.commits.in_flight.is_empty() {
            return;
        }
        // An idle pipeline is not woken for each interval.
        let routine = !self.assignments.values().all(Assignment::is_idle)
            && self.is_due(self.commits.next_routine);
        if routine {
            self.start_interval();
        } else if !self.assignments.values().any(Assignment::awaits_commit)
            || !self.is_due(self.commits.next_urgent)
        {
            return;
        }
        self.commit(|assignment| routine || assignment.awaits_commit());
        if routine && self.commits.in_flight.is_empty() {
            (self.assignments.values_mut()).for_each(Assignment::note_paid_up);
        }
    }

    pub(super) fn start_interval(&mut self) {
        self.commits.next_routine = self.now + self.config.commit_interval;
        self.is_due(self.commits.next_routine);
        self.assignments
            .values_mut()
            .for_each(Assignment::measure_map);
    }

    /// Asks for a commit of whatever the `chosen` assignments owe.
    pub(super) fn commit(&mut self, chosen: impl Fn(&Assignment<P>) -> bool) {
        let mut request = Vec::new();
        for (&epoch, assignment) in &mut self.assignments {
            if chosen(assignment)
                && let Some(commit) = assignment.owed_commit(self.commits.map_limit)
            {
                if assignment.unconfirmed.len() == UNCONFIRMED {
                    assignment.unconfirmed.remove(0);
                }
                assignment.unconfirmed.push(commit.clone());
                assignment.commit_wanted = false;
                let partition = assignment.partition.clone();
                request.push((partition.clone(), commit.clone()));
                self.commits.in_flight.push((epoch, partition, commit));
            }
        }
        if !request.is_empty() {
            self.commits.sent_while_releasing = self.group.is_releasing();
            self.actions.push_back(Action::Commit(request));
        }
    }

    pub(super) fn lower_map_limit(&mut self, limit: usize) {
        self.commits.next_routine = self.now;
        if limit < self.commits.map_limit.bytes {
            self.commits.map_limit.bytes = limit;
            // The limit may now be too low for any map, and then nothing waits for room.
            for assignment in self.assignments.values_mut() {
                assignment.map_full = false;
            }
            self.report(Notice::MapLimitLowered(limit));
        }
    }
}
