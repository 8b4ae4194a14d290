//! The operator's orders for stuck records and holds, and what must follow from them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use wasmill_core::{Epoch, Order, Status};
use wasmill_guarantees::CallEnd;

use crate::journal::trace;
use crate::member::Input;
use crate::plan::{Fault, pick};
use crate::records::Handle;
use crate::world::{MemberId, MemberStep, Step, World};

/// A delay that outlasts the run, so that only an order ends it.
pub const ENDLESS: Duration = Duration::from_secs(3_600);

/// The records that a member was told to dead-letter, by epoch and serial.
pub type Condemned = BTreeMap<(Epoch, usize), Sentence>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sentence {
    /// It was running, and may still succeed.
    LastChance,
    NoMoreCalls,
}

impl World {
    /// An order that comes soon after a failure meets the record in each of its passing states.
    pub fn maybe_order(&mut self, member: MemberId) {
        if self.spoils(Fault::Orders, 4) {
            let order = pick(&mut self.rng, [Order::Retry, Order::DeadLetter]);
            let input = match pick(&mut self.rng, [0, 1, 1, 2, 3]) {
                0 => Input::EndHold,
                every => Input::Order(order, every),
            };
            let most = pick(&mut self.rng, [1, 20, 500]);
            let delay = self.up_to(most);
            self.after(delay, Step::Of(member, MemberStep::Arrive(input)));
        }
    }

    /// Frees what is stuck by orders alone, with no restart. If they do nothing, the run never ends.
    pub fn give_orders(&mut self, member: MemberId, status: &Status) {
        if (status.partitions.iter()).any(|owned| owned.blocked + owned.retrying > 0) {
            self.arrive(member, Input::Order(Order::Retry, 1));
        }
        if status.hold.is_some_and(|hold| hold.needs_operator) {
            self.arrive(member, Input::EndHold);
        }
    }

    /// The order is meant for the records whose serials are multiples of `every`.
    pub fn take_order(&mut self, member: MemberId, order: Order, every: usize) {
        let meant = RefCell::new(BTreeMap::new());
        let this = &mut self.members[member];
        let steered = this.core.steer(order, &(), |partition, offset, handle| {
            let is_meant = handle.serial.is_multiple_of(every);
            (meant.borrow_mut()).extend(is_meant.then(|| ((partition.clone(), offset), *handle)));
            is_meant
        });
        for record in steered {
            let handle = meant.borrow()[&(record.partition, record.offset)];
            let (sentence, what) = match (order, record.running) {
                (Order::Retry, false) => (None, "retry by order"),
                (Order::Retry, true) => (None, "retry ordered for a running record"),
                (Order::DeadLetter, false) => (Some(Sentence::NoMoreCalls), "dead letter by order"),
                (Order::DeadLetter, true) => (Some(Sentence::LastChance), "condemned call"),
            };
            trace!(self, "m{member} #{} {what}", handle.serial);
            self.journal.reached.insert(what);
            // A wait costs nothing by itself, but the operator may call it a failure.
            if sentence == Some(Sentence::NoMoreCalls) && self.records[handle.serial].was_throttled
            {
                self.note_call_end(member, handle, CallEnd::Failed);
            }
            let (condemned, key) = (&mut self.members[member].condemned, key(handle));
            match sentence {
                Some(sentence) => condemned.insert(key, sentence),
                None => condemned.remove(&key),
            };
        }
    }

    pub fn end_hold(&mut self, member: MemberId) {
        if self.members[member].core.end_hold() {
            self.journal.reached.insert("hold ended by order");
        }
    }

    pub fn note_failure(&mut self, member: MemberId, handle: Handle) {
        let sentence = self.members[member].condemned.entry(key(handle));
        sentence.and_modify(|sentence| *sentence = Sentence::NoMoreCalls);
    }

    pub fn check_sentence(&mut self, member: MemberId, handle: Handle) {
        if self.members[member].condemned.get(&key(handle)) == Some(&Sentence::NoMoreCalls) {
            let serial = handle.serial;
            (self.journal).find(format!("m{member} calls #{serial} against an order"));
        }
    }
}

fn key(handle: Handle) -> (Epoch, usize) {
    (handle.epoch, handle.serial)
}
