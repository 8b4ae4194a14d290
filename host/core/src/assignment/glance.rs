//! What an operator asks of a partition: which record holds it back, why, and how much is left.

use std::ops::Range;

use super::Assignment;
use super::lanes::{Slot, State};
use crate::{Offset, Oldest, Payload, Phase};

/// A failure may take more memory than its record, and only the oldest record's is ever shown.
const MOST_FAILURES: usize = 64;

impl<P: Payload> Assignment<P> {
    /// Keeps it until the record is finished, or enough older ones have failed.
    pub fn note_failure(&mut self, offset: Offset, failure: &P::Failure) {
        self.failures.insert(offset, failure.clone());
        if self.failures.len() > MOST_FAILURES {
            self.failures.pop_last();
        }
    }

    pub fn last_failure(&self, offset: Offset) -> Option<&P::Failure> {
        self.failures.get(&offset)
    }

    pub fn oldest(&self) -> Option<Oldest<P>> {
        let started = |slot: &Slot<P>| Oldest {
            record: slot.record.clone(),
            attempts: slot.attempts_spent,
            phase: match slot.state {
                State::Waiting | State::Refused => Phase::Waiting,
                State::Running(_) => Phase::Running,
                State::Backoff | State::Reprieved(_) => Phase::Retrying,
                State::Shipping(_) => Phase::Writing,
                State::Blocked => Phase::Blocked,
            },
            failure: self.failures.get(&slot.offset).cloned(),
        };
        let queued = || {
            Some(Oldest {
                record: self.queue.front()?.record.clone(),
                attempts: 0,
                phase: Phase::Queued,
                failure: None,
            })
        };
        self.oldest_started().map(started).or_else(queued)
    }

    /// The ranges that are done above the oldest unfinished record, and how many offsets are left
    /// to do in the whole log, once its end is known.
    pub fn progress(&self) -> (Vec<Range<Offset>>, Option<u64>) {
        let lowest = (self.oldest_started().map(|slot| slot.offset))
            .or(self.queue.front().map(|front| front.offset))
            .or(self.cursor.next());
        let mut done = self.ledger.done();
        if !self.claim.in_doubt() {
            let from = self.ledger.next().max(lowest.unwrap_or(0));
            self.claim.append_to(&mut done, from);
        }
        let finished: Offset = done.iter().map(|range| range.end - range.start).sum();
        let left = |(end, lowest): (Offset, Offset)| (end - lowest - finished).max(0) as u64;
        let backlog = self.log_end().zip(lowest).map(left);
        (done, backlog)
    }

    /// As last heard of, which may be some seconds ago.
    pub fn log_end(&self) -> Option<Offset> {
        let known = self.reported_end?;
        Some(known.max(self.cursor.next().unwrap_or(0)))
    }

    fn oldest_started(&self) -> Option<&Slot<P>> {
        self.lanes.iter().min_by_key(|slot| slot.offset)
    }
}
