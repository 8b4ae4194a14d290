//! The messages of one record, from staging until the broker has acknowledged them all.
//!
//! A shipment normally goes out whole, as soon as it is staged. After a failure its lane turns
//! *careful*: only the head sends, one message at a time and in a batch of its own. That restores
//! the lane's order, and tells a refused message from the others of its batch.

use std::ops::Range;

use crate::{Effects, Payload};

pub struct Shipment<P: Payload> {
    pub cargo: Cargo<P>,
    pub bytes: usize,
    pub count: u32,
    /// The first message that is still to be sent, or sent again.
    unsent: u32,
    unanswered: u32,
    pub careful: bool,
    /// Some message of this lane has landed after this shipment's may have. Unless these are sent
    /// again, the older value would win.
    overtaken: bool,
    /// It has sent carefully, so it overtakes whatever the lane's later records sent before.
    resent: bool,
    /// It waits for a timer before it sends again.
    pub resting: bool,
}

pub enum Cargo<P: Payload> {
    Outputs(P::Outputs),
    DeadLetter(Box<P::Failure>),
}

impl<P: Payload> Shipment<P> {
    pub fn outputs(effects: Effects<P>) -> Self {
        Self {
            careful: effects.doubtful,
            ..Self::new(
                Cargo::Outputs(effects.outputs),
                effects.count,
                effects.bytes,
            )
        }
    }

    pub fn dead_letter(failure: P::Failure, bytes: usize) -> Self {
        Self::new(Cargo::DeadLetter(Box::new(failure)), 1, bytes)
    }

    fn new(cargo: Cargo<P>, count: u32, bytes: usize) -> Self {
        Self {
            cargo,
            bytes,
            count,
            unsent: 0,
            unanswered: 0,
            careful: false,
            overtaken: false,
            resent: false,
            resting: false,
        }
    }

    /// A dead letter may yet be refused, which blocks its key, so the next record waits for it.
    pub fn lets_next_start(&self) -> bool {
        !self.careful && matches!(self.cargo, Cargo::Outputs(_))
    }

    /// Takes the messages that are to go out now.
    pub fn take_unsent(&mut self, at_head: bool) -> Range<u32> {
        let mut end = self.count;
        if self.careful {
            if !at_head || self.unanswered > 0 || self.resting {
                return 0..0;
            }
            if std::mem::take(&mut self.overtaken) {
                self.unsent = 0;
                self.resent = true;
            }
            end = end.min(self.unsent + 1);
        }
        let messages = self.unsent..end;
        self.unsent = end;
        self.unanswered += messages.len() as u32;
        messages
    }

    /// As [`Shipment::take_unsent`], but all or none, as they must share a transaction.
    pub fn take_whole(&mut self, at_head: bool) -> Range<u32> {
        if self.careful && !at_head {
            return 0..0;
        }
        let messages = std::mem::replace(&mut self.unsent, self.count)..self.count;
        self.unanswered += messages.len() as u32;
        messages
    }

    pub fn acknowledge(&mut self, alone: bool) {
        self.unanswered -= 1;
        self.resent |= alone;
    }

    pub fn fail(&mut self, index: u32) {
        self.unanswered -= 1;
        self.unsent = self.unsent.min(index);
        self.careful = true;
    }

    pub fn is_answered(&self) -> bool {
        self.unanswered == 0
    }

    pub fn is_delivered(&self) -> bool {
        self.is_answered() && self.unsent == self.count && !self.overtaken
    }

    /// Takes over from the shipment before it in the lane.
    pub fn follow(&mut self, before: &Self) {
        if before.resent {
            self.overtaken = true;
            self.careful = true;
        }
    }

    /// Takes the place of a shipment of the same record that was refused.
    pub fn replace(&mut self, refused: &Self) {
        self.careful = true;
        self.resent = refused.resent;
    }
}
