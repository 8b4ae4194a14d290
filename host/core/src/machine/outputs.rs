//! Hands outputs and dead letters to the producer, and marks records done as the broker answers.

use std::collections::VecDeque;
use std::time::Duration;

use slab::Slab;

use super::Core;
use crate::assignment::lanes::{Lanes, SlotId, State};
use crate::assignment::shipment::{Cargo, Shipment};
use crate::{Action, Content, Delivery, Effects, Epoch, Fate, Outgoing, Payload, Ticket};

/// Charged for each message's place in the producer.
const MESSAGE_OVERHEAD: usize = 200;
/// The pause before a message that failed on its own is sent again.
const REST: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Outbox {
    /// Every unanswered message, by ticket.
    pub messages: Slab<Message>,
    /// Those that have not been polled yet, in order.
    pub unsent: VecDeque<Ticket>,
    /// Of every shipment.
    pub bytes: usize,
    /// The driver has yet to see an [`Action::Purge`], so its answers are for tickets that are void.
    pub purge_pending: bool,
}

#[derive(Clone, Copy)]
pub struct Message {
    pub epoch: Epoch,
    pub slot: SlotId,
    pub index: u32,
    pub alone: bool,
}

impl<P: Payload> Core<P> {
    /// The next message to produce. Messages must reach the producer in this order.
    pub fn poll_send(&mut self) -> Option<Outgoing<'_, P>> {
        let ticket = match &mut self.transaction {
            Some(transaction) => transaction.take_next(&self.outbox.messages),
            None => self.outbox.unsent.pop_front(),
        }?;
        let message = self.outbox.messages[ticket.0];
        let assignment = self.assignments.get_mut(&message.epoch);
        let assignment = assignment.expect("sealing takes its messages back");
        assignment.in_transaction = self.transaction.is_some();
        let slot = &assignment.lanes[message.slot];
        let State::Shipping(shipment) = &slot.state else {
            unreachable!("a shipment stays until its messages are answered");
        };
        let content = match &shipment.cargo {
            Cargo::Outputs(outputs) => Content::Output {
                outputs,
                index: message.index as usize,
            },
            Cargo::DeadLetter(failure) => Content::DeadLetter {
                failure: &**failure,
                attempts: slot.attempts_spent,
            },
        };
        Some(Outgoing {
            ticket,
            origin: &assignment.partition,
            record: &slot.record,
            content,
            alone: message.alone,
        })
    }

    /// The answer to a message that was polled since the last [`Action::Purge`].
    pub fn handle_delivery(&mut self, ticket: Ticket, delivery: Delivery<P>) {
        if self.outbox.purge_pending {
            return;
        }
        let message = self.outbox.messages.remove(ticket.0);
        let Message {
            epoch, slot: id, ..
        } = message;
        let assignment = self.assignments.get_mut(&epoch).expect("sealing purges");
        assignment.messages -= 1;
        let shipment = shipment(&mut assignment.lanes, id).expect("it stays until answered");
        if let Some(transaction) = &mut self.transaction {
            transaction.unanswered -= 1;
            let Delivery::Acknowledged = delivery else {
                return self.spoil_transaction(message, delivery);
            };
            // Nothing is sent twice, so nothing is overtaken.
            shipment.acknowledge(false);
            return self.move_lane(epoch, id);
        }
        match delivery {
            Delivery::Acknowledged => shipment.acknowledge(message.alone),
            Delivery::Refused(failure) if message.alone => {
                return match shipment.cargo {
                    Cargo::DeadLetter(_) => {
                        self.seal_fate(epoch, id, failure, Fate::DeadLetterRefused)
                    }
                    Cargo::Outputs(_) => {
                        assignment.lanes[id].attempts_spent += 1;
                        self.give_up(epoch, id, failure);
                    }
                };
            }
            Delivery::Failed if message.alone => {
                shipment.fail(message.index);
                shipment.resting = true;
                assignment.messages += 1;
                self.set_timer(self.record_ref(epoch, id), REST);
            }
            Delivery::Failed | Delivery::Refused(_) => {
                shipment.fail(message.index);
                make_later_careful(&mut assignment.lanes, id);
            }
        }
        self.move_lane(epoch, id);
    }

    /// Gives up on every message that the producers hold, and sends again those that still count.
    /// Under exactly-once, it aborts the transaction.
    pub fn purge(&mut self) {
        if self.transaction.is_some() {
            return self.abort_transaction();
        }
        self.ask_for_purge();
        self.outbox.unsent.clear();
        let purged: Vec<Message> = self.outbox.messages.drain().collect();
        for message in &purged {
            let assignment = self.assignment(message.epoch);
            assignment.messages -= 1;
            let lanes = &mut assignment.lanes;
            shipment(lanes, message.slot)
                .expect("it stays until answered")
                .fail(message.index);
            make_later_careful(lanes, message.slot);
        }
        for message in purged {
            if !self.assignment(message.epoch).is_sealed() {
                self.move_lane(message.epoch, message.slot);
            }
        }
    }

    /// Returns whether that was not asked for already.
    pub(super) fn ask_for_purge(&mut self) -> bool {
        let is_new = !std::mem::replace(&mut self.outbox.purge_pending, true);
        self.actions.extend(is_new.then_some(Action::Purge));
        is_new
    }

    /// Whether runs wait for outputs to be acknowledged.
    pub fn outputs_full(&self) -> bool {
        self.outbox.bytes >= self.config.output_budget
    }

    pub(super) fn ship_outputs(&mut self, epoch: Epoch, id: SlotId, mut effects: Effects<P>) {
        effects.bytes += effects.count as usize * MESSAGE_OVERHEAD;
        self.ship(epoch, id, Shipment::outputs(effects));
    }

    pub(super) fn ship(&mut self, epoch: Epoch, id: SlotId, mut shipment: Shipment<P>) {
        self.outbox.bytes += shipment.bytes;
        let assignment = self.assignment(epoch);
        shipment.careful |= assignment.is_suspect(id);
        let lanes = &mut assignment.lanes;
        shipment.careful |= lanes.before(id).is_some_and(|before| match &before.state {
            State::Shipping(before) => !before.lets_next_start(),
            _ => true,
        });
        lanes[id].state = State::Shipping(shipment);
        if let Some(after) = lanes.after(id) {
            lanes.offer(after, None);
        }
        self.move_lane(epoch, id);
    }

    pub(super) fn end_rest(&mut self, epoch: Epoch, id: SlotId) {
        let assignment = self.assignment(epoch);
        if let Some(shipment) = shipment(&mut assignment.lanes, id)
            && std::mem::take(&mut shipment.resting)
        {
            assignment.messages -= 1;
            self.move_lane(epoch, id);
        }
    }

    /// Sends what the record can send now. If it is done, goes on down its lane.
    pub(super) fn move_lane(&mut self, epoch: Epoch, mut id: SlotId) {
        let assignment = self.assignments.get_mut(&epoch).expect("the epoch is live");
        let before = assignment.lanes.before(id);
        if before.is_some_and(|before| !matches!(before.state, State::Shipping(_))) {
            self.outbox.bytes -= strand(&mut assignment.lanes, id);
            return;
        }
        loop {
            let at_head = assignment.lanes.before(id).is_none();
            let Some(current) = shipment(&mut assignment.lanes, id) else {
                return;
            };
            let alone = current.careful;
            let (indexes, unsent) = match &mut self.transaction {
                Some(transaction) => (current.take_whole(at_head), transaction.staged(alone)),
                None => (current.take_unsent(at_head), &mut self.outbox.unsent),
            };
            for index in indexes {
                let message = Message {
                    epoch,
                    slot: id,
                    index,
                    alone,
                };
                unsent.push_back(Ticket(self.outbox.messages.insert(message)));
                assignment.messages += 1;
            }
            if !at_head || !current.is_delivered() {
                return;
            }
            let (done, after) = assignment.finish(id);
            let State::Shipping(done) = done.state else {
                unreachable!("it was shipping a moment ago");
            };
            self.outbox.bytes -= done.bytes;
            match done.cargo {
                Cargo::DeadLetter(_) => assignment.finished.dead_letters += 1,
                Cargo::Outputs(_) => {
                    assignment.finished.done += 1;
                    assignment.finished.outputs += u64::from(done.count);
                }
            }
            let Some(after) = after else {
                return;
            };
            match shipment(&mut assignment.lanes, after) {
                Some(next) => next.follow(&done),
                None if !done.lets_next_start() => assignment.lanes.offer(after, None),
                None => {}
            }
            id = after;
        }
    }
}

fn shipment<P: Payload>(lanes: &mut Lanes<P>, id: SlotId) -> Option<&mut Shipment<P>> {
    match &mut lanes[id].state {
        State::Shipping(shipment) => Some(shipment),
        _ => None,
    }
}

/// Drops the shipments from `id` on, behind a record that is blocked, and returns their bytes. They
/// can never be done, and would hold the output budget for good.
fn strand<P: Payload>(lanes: &mut Lanes<P>, id: SlotId) -> usize {
    let (mut bytes, mut next) = (0, Some(id));
    while let Some(id) = next
        && let Some(shipment) = shipment(lanes, id).filter(|shipment| shipment.is_answered())
    {
        bytes += shipment.bytes;
        // If an order frees the key, the record takes its last attempt again.
        let refund = u32::from(matches!(shipment.cargo, Cargo::DeadLetter(_)));
        lanes[id].attempts_spent = lanes[id].attempts_spent.saturating_sub(refund);
        lanes[id].state = State::Waiting;
        next = lanes.after(id);
    }
    bytes
}

/// Every shipment behind a careful one is careful, so the walk ends at the first that is.
fn make_later_careful<P: Payload>(lanes: &mut Lanes<P>, mut id: SlotId) {
    while let Some(after) = lanes.after(id)
        && let Some(shipment) = shipment(lanes, after)
        && !std::mem::replace(&mut shipment.careful, true)
    {
        id = after;
    }
}
