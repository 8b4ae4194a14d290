//! A member's producer, and the broker's answers to it.

use std::collections::{BTreeMap, VecDeque};

use wasmill_core::{Content, Delivery, Ticket};
use wasmill_guarantees::{CallEnd, Disruption, Event};

use crate::journal::trace;
use crate::member::Input;
use crate::plan::{Fault, pick};
use crate::records::{Flaw, Handle, Simulated};
use crate::world::{MemberId, MemberStep, Step, World};

/// Logs 0 and 1 take outputs.
pub const DEAD_LETTERS: u32 = 2;

/// A queue to one log. Order holds within a line, and not between lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    producer: u32,
    log: u32,
    alone: bool,
}

#[derive(Default)]
pub struct Producer {
    /// Tells it from the producers that were purged.
    pub serial: u32,
    /// Whether its transaction is for messages that travel alone.
    pub alone: bool,
    lines: BTreeMap<Line, VecDeque<Message>>,
}

struct Message {
    ticket: Ticket,
    record: Handle,
    /// `None` for a dead letter.
    index: Option<u32>,
}

impl World {
    pub fn send_outputs(&mut self, member: MemberId) {
        while let Some(outgoing) = self.members[member].core.poll_send() {
            let (ticket, record, alone) = (outgoing.ticket, *outgoing.record, outgoing.alone);
            let index = match outgoing.content {
                Content::Output { index, .. } => Some(index as u32),
                Content::DeadLetter { .. } => None,
            };
            let producer = &mut self.members[member].producer;
            if self.plan.config.is_transactional() && alone != producer.alone {
                self.journal
                    .find(format!("m{member} sends outside of its transaction"));
            }
            let line = Line {
                producer: producer.serial,
                log: index.map_or(DEAD_LETTERS, |index| {
                    u32::from((record.serial as u32 + index).is_multiple_of(4))
                }),
                alone,
            };
            let queue = producer.lines.entry(line).or_default();
            queue.push_back(Message {
                ticket,
                record,
                index,
            });
            if queue.len() == 1 {
                self.send(member, MemberStep::Flush(line));
            }
            trace!(
                self,
                "m{member} sends #{} {index:?} on {line:?}", record.serial
            );
        }
    }

    pub fn purge(&mut self, member: MemberId) {
        let producer = &mut self.members[member].producer;
        producer.serial += 1;
        producer.lines.clear();
        self.journal.reached.insert("purge");
    }

    /// The line's next batch reaches the broker.
    pub fn flush(&mut self, member: MemberId, line: Line) {
        let (log, until) = self.unavailable;
        if log == line.log && self.now < until {
            return self.after(until - self.now, Step::Of(member, MemberStep::Flush(line)));
        }
        let Some(queue) = self.members[member].producer.lines.get_mut(&line) else {
            return;
        };
        let most = if line.alone {
            1
        } else {
            pick(&mut self.rng, [2, 100])
        };
        let batch: Vec<Message> = queue.drain(..most.min(queue.len())).collect();
        if !queue.is_empty() {
            self.send(member, MemberStep::Flush(line));
        }
        let fenced = self.plan.config.is_transactional() && self.is_fenced(self.writer(member));
        let refused = !fenced && batch.iter().any(|message| self.is_refused(message));
        let failed = fenced || (!refused && self.spoils(Fault::SendTrouble, 5));
        // A failure may be no more than a lost answer.
        let stored = !fenced && !refused && (!failed || self.rng.bool());
        if refused || failed {
            self.journal
                .disrupt(Disruption::FailedWrite, "failed write");
            self.journal
                .disrupt(Disruption::Replay, "batch not acknowledged");
        }
        let mut answers = Vec::new();
        for message in batch {
            trace!(
                self,
                "m{member} #{} {:?} stored: {stored}", message.record.serial, message.index
            );
            if stored {
                self.store(member, &message, line.log);
            } else if refused && line.alone {
                self.journal.reached.insert("refusal of one message");
                self.note_call_end(member, message.record, CallEnd::Failed);
            }
            let delivery: Delivery<Simulated> = match (refused, failed) {
                (true, _) => Delivery::Refused(()),
                (_, true) => Delivery::Failed,
                _ => Delivery::Acknowledged,
            };
            answers.push((message.ticket, delivery));
        }
        self.send(
            member,
            MemberStep::Arrive(Input::Deliveries(line.producer, answers)),
        );
    }

    fn is_refused(&self, message: &Message) -> bool {
        let record = &self.records[message.record.serial];
        message.index.map_or(record.undeliverable, |index| {
            matches!(record.flaw, Some(Flaw::Refused { .. })) && index + 1 == record.outputs
        })
    }

    fn store(&mut self, member: MemberId, message: &Message, log: u32) {
        let record = &self.records[message.record.serial];
        let (id, partition) = (record.id(), record.partition);
        // A message counts as sent for as long as the producer could have dropped it.
        self.note_sent(member, partition, Some(message.record.epoch));
        self.note_if_late(member, partition);
        let event = match message.index {
            Some(index) => Event::Output {
                id,
                index,
                log,
                forwarded: None,
            },
            None => Event::DeadLetter { id, stored: None },
        };
        match self.plan.config.is_transactional() {
            true => self.add_message(self.writer(member), message.record, event),
            false => self.journal.note_about(message.record, event),
        }
    }
}
