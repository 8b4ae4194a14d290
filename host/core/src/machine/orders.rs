//! What an operator can ask of stuck records, and of a hold.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::Core;
use crate::assignment::lanes::{Lanes, SlotId, State};
use crate::{Epoch, Fate, Notice, Offset, Partition, Payload};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Call it now. One that has had its last attempt gets them all back.
    Retry,
    DeadLetter,
}

/// A stuck record that an order has reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Steered {
    pub partition: Partition,
    pub offset: Offset,
    /// Its call goes on. If that fails, it becomes a dead letter if it was ordered to.
    pub running: bool,
}

impl<P: Payload> Core<P> {
    /// Applies the order to each record that is meant, has failed, and holds up its lane. `unknown`
    /// goes in the dead letter of one whose last failure is not kept.
    pub fn steer(
        &mut self,
        order: Order,
        unknown: &P::Failure,
        is_meant: impl Fn(&Partition, Offset, &P::Record) -> bool,
    ) -> Vec<Steered> {
        let (mut steered, mut chosen) = (Vec::new(), BTreeSet::new());
        let staying = (self.assignments.iter()).filter(|(_, a)| a.departure.is_none());
        for (&epoch, assignment) in staying {
            let (partition, lanes) = (&assignment.partition, &assignment.lanes);
            for id in lanes.ids().filter(|&id| is_stuck(lanes, id)) {
                let slot = &lanes[id];
                if is_meant(partition, slot.offset, &slot.record) {
                    chosen.insert(self.record_ref(epoch, id));
                    steered.push(Steered {
                        partition: partition.clone(),
                        offset: slot.offset,
                        running: matches!(slot.state, State::Running(_)),
                    });
                }
            }
        }
        // Or an old backoff would cut a later one short.
        self.timers
            .retain(|Reverse((_, record))| !chosen.contains(record));
        self.condemned
            .retain(|record| self.assignments.contains_key(&record.epoch));
        for record in chosen {
            let (epoch, id) = (record.epoch, record.slot);
            let slot = &self.assignments[&epoch].lanes[id];
            match (order, matches!(slot.state, State::Running(_))) {
                (Order::Retry, true) => _ = self.condemned.remove(&record),
                (Order::Retry, false) => self.retry_now(epoch, id),
                (Order::DeadLetter, true) => _ = self.condemned.insert(record),
                (Order::DeadLetter, false) => {
                    let failure = self.assignments[&epoch].last_failure(record.offset);
                    let failure = failure.unwrap_or(unknown).clone();
                    self.seal_fate(epoch, id, failure, Fate::DeadLetter);
                }
            }
        }
        steered.sort_by(|a, b| (&a.partition, a.offset).cmp(&(&b.partition, b.offset)));
        steered
    }

    /// Lets failures spend attempts again. Returns whether there was a hold.
    pub fn end_hold(&mut self) -> bool {
        let was_holding = self.hold.probing().is_some() && self.hold.success();
        if was_holding {
            self.report(Notice::HoldEnded);
        }
        was_holding
    }

    fn retry_now(&mut self, epoch: Epoch, id: SlotId) {
        let assignment = self.assignment(epoch);
        let slot = &mut assignment.lanes[id];
        if let State::Blocked | State::Reprieved(_) =
            std::mem::replace(&mut slot.state, State::Waiting)
        {
            slot.attempts_spent = 0;
            let offset = slot.offset;
            assignment.refusals.retain(|other| other != offset);
        }
        assignment.lanes.offer(id, None);
    }
}

fn is_stuck<P: Payload>(lanes: &Lanes<P>, id: SlotId) -> bool {
    let is_shipping = |state: &State<P>| matches!(state, State::Shipping(_));
    if (lanes.before(id)).is_some_and(|before| !is_shipping(&before.state)) {
        return false;
    }
    match lanes[id].state {
        State::Backoff | State::Reprieved(_) => true,
        State::Waiting | State::Running(_) => lanes[id].has_failed,
        // A later record whose outputs are still out has yet to be set back. Were this one to move
        // first, that one would count as done, and the older value would win.
        State::Blocked => std::iter::successors(lanes.after(id), |&id| lanes.after(id))
            .all(|later| !is_shipping(&lanes[later].state)),
        State::Refused | State::Shipping(_) => false,
    }
}
