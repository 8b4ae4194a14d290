//! Takes fetched records in, within the input budget.
//!
//! All partitions arrive through one queue. When one has no room, intake simply waits, which costs
//! nothing. Only if that lasts is the partition halted to let the others by, because halting throws
//! away what was prefetched for it.

use std::time::{Duration, Instant};

use super::Core;
use crate::assignment::{Assignment, Fetching};
use crate::{Action, Epoch, Fetched, MapRefusal, Notice, Offset, Payload, Position};

/// Charged for each record's place in the core, so that tiny records cannot exceed the budget.
const RECORD_OVERHEAD: usize = 200;
/// How long a full partition may keep others waiting while there is other work to do, and when
/// there is none.
const PATIENCE: Duration = Duration::from_secs(1);
const IDLE_PATIENCE: Duration = Duration::from_millis(50);
const TRIM_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Intake {
    /// Of every assignment, as of the last advance and the records since.
    pub bytes: usize,
    /// The partition that intake waits for, and since when.
    pub waiting_for: Option<(Epoch, Instant)>,
    next_trim: Option<Instant>,
}

impl<P: Payload> Core<P> {
    /// Whether to offer more records now.
    #[inline]
    pub fn wants_records(&self) -> bool {
        self.intake.waiting_for.is_none()
    }

    /// `log_end` is the high watermark that came with the fetch, if that is known.
    pub fn handle_record(
        &mut self,
        epoch: Epoch,
        mut fetched: Fetched<P>,
        log_end: impl FnOnce() -> Option<Offset>,
    ) {
        let (offset, leader_epoch) = (fetched.offset, fetched.leader_epoch);
        let share = self.share();
        let Some(assignment) = self.assignments.get_mut(&epoch) else {
            return;
        };
        // The client fetches some records again after it has paused for a rebalance.
        if assignment.fetching != Fetching::On || Some(offset) < assignment.cursor.next() {
            return;
        }
        if assignment.until.is_some_and(|until| offset >= until) {
            return self.handle_end_of_log(epoch, offset, log_end);
        }
        fetched.bytes += RECORD_OVERHEAD;
        assignment.bytes += fetched.bytes;
        self.intake.bytes += fetched.bytes;
        assignment.queue.push_back(fetched);
        assignment.cursor.pass_record(offset, leader_epoch);
        if share.is_exceeded(assignment.bytes, self.intake.bytes) {
            self.intake.waiting_for = Some((epoch, self.now));
        }
        let rewritten = assignment.claim.is_contradicted_by(offset, leader_epoch);
        if !assignment.fetched_any || assignment.claim.in_doubt() {
            self.fetch_answered(epoch, log_end());
        }
        if rewritten {
            let assignment = self.assignment(epoch);
            // A map that the log end does not bear out is no evidence of what the log once held.
            let claim = &assignment.claim;
            if let Some(end) = claim.end().filter(|_| !claim.in_doubt()) {
                let notice = Notice::Truncated(assignment.partition.clone(), offset..end);
                self.report(notice);
            }
            self.refuse_map(epoch, offset, MapRefusal::Rewritten(offset));
        }
    }

    /// The log has no record from the last one fetched up to `offset`.
    pub fn handle_end_of_log(
        &mut self,
        epoch: Epoch,
        offset: Offset,
        log_end: impl FnOnce() -> Option<Offset>,
    ) {
        if let Some(assignment) = self.assignments.get_mut(&epoch)
            && assignment.fetching == Fetching::On
        {
            assignment.cursor.pass_to(offset);
            self.fetch_answered(epoch, log_end());
        }
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        self.assignments.values().map(|a| a.bytes).sum()
    }

    pub(super) fn advance_intake(&mut self) {
        if self.intake.next_trim <= Some(self.now) {
            self.intake.next_trim = Some(self.now + TRIM_INTERVAL);
            self.assignments.values_mut().for_each(Assignment::trim);
        }
        self.intake.bytes = self.buffered_bytes();
        let (share, total) = (self.share(), self.intake.bytes);
        for epoch in self.epochs_where(|a| a.fetching == Fetching::On && a.is_at_end()) {
            self.halt(epoch, Fetching::Over);
        }
        // Half of its share is left to work on while the fetch is under way.
        let has_room = |a: &Assignment<P>| !share.is_exceeded(2 * a.bytes, total);
        for epoch in self.epochs_where(|a| a.fetching == Fetching::Full && has_room(a)) {
            self.fetch(epoch);
        }
        let Some((epoch, _)) = self.intake.waiting_for else {
            return;
        };
        let still_full = self.assignments.get(&epoch).is_some_and(|a| {
            // Waiting for a little more than bare room shows whether the partition moves at all.
            a.fetching == Fetching::On && share.is_exceeded(a.bytes + a.bytes / 16, total)
        });
        if still_full {
            if self.patience_ends().is_none_or(|end| end > self.now) {
                return;
            }
            self.halt(epoch, Fetching::Full);
        }
        self.intake.waiting_for = None;
    }

    /// When the full partition is halted, if it keeps others waiting. Handing out the last of the
    /// work brings that forward.
    pub(super) fn patience_ends(&self) -> Option<Instant> {
        let (full, since) = self.intake.waiting_for?;
        let mut others = self.assignments.iter().filter(|(epoch, _)| **epoch != full);
        others.find(|(_, a)| a.fetching == Fetching::On)?;
        let busy = self.assignments.values().any(Assignment::has_work);
        Some(since + if busy { PATIENCE } else { IDLE_PATIENCE })
    }

    pub(super) fn fetch(&mut self, epoch: Epoch) {
        let position = self.assignment(epoch).cursor.next_position();
        self.fetch_from(epoch, position);
    }

    pub(super) fn fetch_from(&mut self, epoch: Epoch, position: Option<Position>) {
        let assignment = self.assignment(epoch);
        assignment.fetching = Fetching::On;
        let action = Action::Fetch(epoch, assignment.partition.clone(), position);
        self.actions.push_back(action);
    }

    pub(super) fn halt(&mut self, epoch: Epoch, why: Fetching) {
        let assignment = self.assignment(epoch);
        if std::mem::replace(&mut assignment.fetching, why) == Fetching::On {
            let action = Action::Halt(assignment.partition.clone());
            self.actions.push_back(action);
        }
    }

    #[inline]
    fn share(&self) -> Share {
        Share {
            half: self.config.input_budget / 2,
            partitions: self.assignments.len(),
        }
    }
}

/// Half of the budget is reserved for the partitions in equal parts, so that stuck ones cannot
/// starve the rest. Of the other half, a partition may hold as much as is still free.
#[derive(Clone, Copy)]
struct Share {
    half: usize,
    partitions: usize,
}

impl Share {
    #[inline]
    fn is_exceeded(self, bytes: usize, total: usize) -> bool {
        // Partitions that filled up while there were fewer hold more than their part, which can
        // leave the others no more than a record each.
        let spent = total > 2 * self.half && bytes > 0;
        bytes + total > self.half && (bytes * self.partitions > self.half || spent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Config, Effects, Partition, Rebalance, RunEnd, Start, TopicId};

    struct Empty;

    impl Payload for Empty {
        type Record = ();
        type Outputs = ();
        type Failure = ();
    }

    #[test]
    fn the_room_of_records_that_are_gone_is_given_back() {
        let (now, epoch, partition) = (Instant::now(), Epoch(0), Partition::new("input", 0));
        let mut core = Core::<Empty>::new(Config::default(), 1, now);
        core.handle_rebalance(Rebalance::Granted(vec![partition.clone()]));
        let start = Start {
            topic: TopicId::default(),
            commit: None,
            until: None,
        };
        core.handle_start(epoch, &partition, start);
        for offset in 0..1_000 {
            let fetched = Fetched {
                offset,
                leader_epoch: None,
                lane: None,
                bytes: 0,
                record: (),
            };
            core.handle_record(epoch, fetched, || None);
        }
        while let Some(run) = core.poll_run() {
            let nothing = |_| {
                Ok(Effects {
                    outputs: (),
                    count: 0,
                    bytes: 0,
                    doubtful: false,
                })
            };
            let done = run.calls.iter().map(nothing).collect();
            core.handle_run_end(run.id, done, RunEnd::Complete { waited: false });
        }
        core.advance();
        let assignment = core.assignment(epoch);
        assert_eq!(
            (assignment.queue.capacity(), assignment.lanes.capacity()),
            (0, 0)
        );
    }
}
