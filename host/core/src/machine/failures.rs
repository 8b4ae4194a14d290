//! What follows a failed call: a retry, a hold, or the end that `on-failure` names.

use std::cmp::Reverse;
use std::time::Duration;

use super::Core;
use crate::assignment::lanes::{SlotId, State};
use crate::assignment::shipment::Shipment;
use crate::hold::{Hold, RecordRef};
use crate::{Epoch, Fate, Notice, OnFailure, Payload, Remedy};

/// The longest delay that a handler or a service can ask for.
const LONGEST_DELAY: Duration = Duration::from_secs(24 * 60 * 60);

impl<P: Payload> Core<P> {
    pub(super) fn fail(&mut self, epoch: Epoch, id: SlotId, failure: P::Failure, remedy: Remedy) {
        let retry = self.config.retry;
        let record = self.record_ref(epoch, id);
        self.assignment(epoch).note_failure(record.offset, &failure);
        if self.condemned.remove(&record) {
            self.assignment(epoch).lanes[id].attempts_spent += 1;
            return self.seal_fate(epoch, id, failure, Fate::DeadLetter);
        }
        let (Remedy::Retry(delay) | Remedy::Wait(delay)) = remedy else {
            self.assignment(epoch).lanes[id].attempts_spent += 1;
            return self.give_up(epoch, id, failure);
        };
        let counts = matches!(remedy, Remedy::Retry(_));
        let spends = counts && self.hold.probing().is_none();
        let slot = &mut self.assignment(epoch).lanes[id];
        let is_first = counts && !std::mem::replace(&mut slot.has_failed, true);
        slot.attempts_spent = slot.attempts_spent.saturating_add(spends.into());
        if is_first && let Some(streak) = self.hold.first_failure(record, &retry, self.now) {
            self.begin_hold(streak);
        }

        let slot = &mut self.assignment(epoch).lanes[id];
        let spent = slot.attempts_spent;
        if !spends || retry.attempts.is_none_or(|attempts| spent < attempts) {
            slot.state = State::Backoff;
            self.counters.retries += 1;
            let delay = delay.unwrap_or_else(|| self.backoff(spent));
            self.set_timer(record, delay.min(LONGEST_DELAY));
        } else if is_first && retry.hold_after.is_some() {
            // With a single attempt, an outage's first records would be gone before it is noticed.
            slot.state = State::Reprieved(Box::new(failure));
            self.set_timer(record, retry.backoff);
        } else {
            self.give_up(epoch, id, failure);
        }
    }

    pub(super) fn give_up(&mut self, epoch: Epoch, id: SlotId, failure: P::Failure) {
        let fate = match self.config.retry.on_failure {
            OnFailure::DeadLetter => Fate::DeadLetter,
            OnFailure::BlockKey => Fate::BlockedKey,
            OnFailure::Stop => Fate::PipelineStopped,
        };
        self.seal_fate(epoch, id, failure, fate);
    }

    pub(super) fn seal_fate(&mut self, epoch: Epoch, id: SlotId, failure: P::Failure, fate: Fate) {
        let assignment = self.assignment(epoch);
        assignment.note_failure(assignment.lanes[id].offset, &failure);
        let slot = &mut assignment.lanes[id];
        let refused = std::mem::replace(&mut slot.state, State::Blocked);
        let mut letter = Shipment::dead_letter(failure.clone(), slot.bytes);
        let notice = Notice::GaveUp {
            offset: slot.offset,
            attempts: slot.attempts_spent,
            partition: assignment.partition.clone(),
            failure,
            fate,
        };
        self.report(notice);
        if let State::Shipping(refused) = &refused {
            self.outbox.bytes -= refused.bytes;
            letter.replace(refused);
        }
        if fate == Fate::DeadLetter {
            return self.ship(epoch, id, letter);
        }
        if let Some(after) = self.assignment(epoch).lanes.after(id) {
            self.move_lane(epoch, after);
        }
        if fate == Fate::PipelineStopped {
            self.shut_down();
        }
    }

    pub(super) fn record_ref(&self, epoch: Epoch, slot: SlotId) -> RecordRef {
        let offset = self.assignments[&epoch].lanes[slot].offset;
        RecordRef {
            epoch,
            slot,
            offset,
        }
    }

    pub(super) fn set_timer(&mut self, record: RecordRef, delay: Duration) {
        self.timers.push(Reverse((self.now + delay, record)));
    }

    pub(super) fn fire_timers(&mut self) {
        while let Some(&Reverse((at, record))) = self.timers.peek()
            && at <= self.now
        {
            self.timers.pop();
            let RecordRef {
                epoch,
                slot: id,
                offset,
            } = record;
            let assignment = self.assignments.get_mut(&epoch).filter(|a| !a.is_sealed());
            let Some(lanes) = assignment.map(|assignment| &mut assignment.lanes) else {
                continue;
            };
            let Some(slot) = lanes.find(id, offset) else {
                continue;
            };
            match std::mem::replace(&mut slot.state, State::Waiting) {
                State::Reprieved(failure) => self.give_up(epoch, id, *failure),
                State::Backoff => lanes.offer(id, None),
                resting => {
                    slot.state = resting;
                    self.end_rest(epoch, id);
                }
            }
        }
    }

    /// One record to try during a hold. An untried one says most about whether this is an outage,
    /// and a random one gets past a cluster of bad records soonest.
    pub(super) fn pick_probe(&mut self) -> Option<(Epoch, Vec<SlotId>)> {
        let next_probe = self.hold.probing()?.next_probe;
        if !self.is_due(next_probe) {
            return None;
        }
        let limit = self.commits.map_limit;
        let (mut untried, mut tried) = (Vec::new(), Vec::new());
        for (&epoch, assignment) in &mut self.assignments {
            if assignment.departure.is_some() {
                continue;
            }
            while let Some(id) = assignment.admit(limit) {
                assignment.lanes.offer(id, None);
            }
            for id in assignment.lanes.startable() {
                let has_failed = assignment.lanes[id].has_failed;
                if has_failed { &mut tried } else { &mut untried }.push((epoch, id));
            }
        }
        let Hold::On(probing) = &mut self.hold else {
            return None;
        };
        probing.schedule(&self.config.retry, self.now);
        let next_probe = probing.next_probe;
        // While every record runs or backs off, nothing new is known.
        let needs_operator =
            untried.is_empty() && (!tried.is_empty() || probing.status.needs_operator);
        if !std::mem::replace(&mut probing.status.needs_operator, needs_operator) && needs_operator
        {
            self.report(Notice::HoldNeedsOperator);
        }
        self.is_due(next_probe);
        let retries = untried.is_empty() || (self.probes_failed_first && !tried.is_empty());
        let (epoch, id) = self.rng.choice(if retries { tried } else { untried })?;
        Some((epoch, vec![id]))
    }

    fn begin_hold(&mut self, streak: Vec<RecordRef>) {
        self.counters.holds += 1;
        self.report(Notice::Holding);
        for record in streak {
            let assignment = self.assignments.get_mut(&record.epoch);
            let Some(slot) = assignment.and_then(|a| a.lanes.find(record.slot, record.offset))
            else {
                continue;
            };
            match slot.state {
                State::Shipping(_) | State::Blocked => continue,
                State::Reprieved(_) => slot.state = State::Backoff,
                _ => {}
            }
            slot.attempts_spent = 0;
        }
    }

    /// Within a fifth either way, so that records which failed together do not return together.
    fn backoff(&mut self, failures: u32) -> Duration {
        let retry = &self.config.retry;
        let jittered = retry
            .backoff_after(failures)
            .mul_f64(0.8 + 0.4 * self.rng.f64());
        jittered.min(retry.max_backoff)
    }
}
