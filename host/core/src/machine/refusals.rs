//! Under exactly-once: finds the record whose message the broker refuses, and fails it alone.
//!
//! The broker refuses whole batches. Their records run again as suspects, and send their messages
//! alone. A refusal then names the culprit, which fails in the next assignment without a call. So
//! no later record of its lane ever builds on what it wrote.

use super::Core;
use super::outputs::Message;
use crate::assignment::Results;
use crate::assignment::lanes::{SlotId, State};
use crate::assignment::refusals::Refusal;
use crate::assignment::shipment::Cargo;
use crate::{Epoch, Fate, Payload};

impl<P: Payload> Core<P> {
    pub(super) fn note_refusal(&mut self, message: Message, failure: P::Failure) {
        if message.alone {
            return self.convict(message.epoch, message.slot, failure);
        }
        let assignment = self.assignment(message.epoch);
        let record = assignment.key_of(message.slot);
        assignment.refusals.suspect(record);
    }

    /// A call has written state, but its outputs cannot be written. Later calls of its lane may have
    /// seen that state, so the rest of the partition is committed and the partition starts again.
    pub(super) fn unwind(&mut self, epoch: Epoch, id: SlotId, failure: P::Failure) {
        let lanes = &mut self.assignment(epoch).lanes;
        lanes[id].state = State::Waiting;
        // Behind another such record, it has run on state that is void.
        let before = lanes.before(id);
        if before.is_none_or(|before| matches!(before.state, State::Shipping(_))) {
            self.convict(epoch, id, failure);
            self.redo(epoch, Results::Commit);
        }
    }

    pub(super) fn advance_refusals(&mut self) {
        for epoch in self.epochs_where(|a| !a.refused_heads.is_empty()) {
            while let Some(id) = self.assignment(epoch).refused_heads.pop() {
                if !self.assignment(epoch).is_sealed() {
                    self.fail_refused(epoch, id);
                }
            }
        }
    }

    fn convict(&mut self, epoch: Epoch, id: SlotId, failure: P::Failure) {
        let assignment = self.assignment(epoch);
        let slot = &assignment.lanes[id];
        let of_dead_letter = matches!(
            &slot.state,
            State::Shipping(shipment) if matches!(shipment.cargo, Cargo::DeadLetter(_))
        );
        let refusal = Refusal {
            failure,
            attempts: slot.attempts_spent.saturating_add((!of_dead_letter).into()),
            of_dead_letter,
        };
        let record = assignment.key_of(id);
        assignment.refusals.convict(record, refusal);
    }

    fn fail_refused(&mut self, epoch: Epoch, id: SlotId) {
        let assignment = self.assignment(epoch);
        let refusal = assignment.refusals.of(assignment.key_of(id)).cloned();
        let refusal = refusal.expect("it is kept until the record is committed");
        assignment.lanes[id].attempts_spent = refusal.attempts;
        match refusal.of_dead_letter {
            true => self.seal_fate(epoch, id, refusal.failure, Fate::DeadLetterRefused),
            false => self.give_up(epoch, id, refusal.failure),
        }
    }
}
