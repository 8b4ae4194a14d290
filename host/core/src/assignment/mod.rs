//! One spell of owning one partition: its records, from fetched to done.

pub mod checkpoint;
mod claim;
mod cursor;
mod glance;
pub mod lanes;
mod ledger;
pub mod refusals;
pub mod shipment;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Instant;

use crate::offset_map::capacity_bits;
use crate::status::Finished;
use crate::{Commit, Fetched, Offset, OffsetMap, Partition, Payload, Position, Start, TopicId};
use checkpoint::{Attempts, Checkpoint, Resumption};
use claim::Claim;
use cursor::Cursor;
use lanes::{Lanes, Slot, SlotId, State};
use ledger::Ledger;
use refusals::{RecordKey, Refusals};

pub struct Assignment<P: Payload> {
    pub partition: Partition,
    pub topic: TopicId,
    pub until: Option<Offset>,
    pub fetching: Fetching,
    pub cursor: Cursor,
    /// Whether a fetch has been answered, which shows that the log holds the starting offset.
    pub fetched_any: bool,
    pub claim: Claim,
    /// The broker still stores a map that was refused. Nothing starts until a commit replaces it:
    /// a later owner could believe it, and skip the newer records of a key that has run again here.
    pub retracting: bool,
    /// Fetched records that have not entered the ledger, in offset order.
    pub queue: VecDeque<Fetched<P>>,
    ledger: Ledger,
    /// Where the last record that was started or skipped ends.
    records_end: Offset,
    pub lanes: Lanes<P>,
    /// Attempts that an earlier assignment spent on records that have not started in this one.
    pub attempts: Attempts,
    pub refusals: Refusals<P::Failure>,
    /// Records in [`State::Refused`] that have come to the head of their lanes.
    pub refused_heads: Vec<SlotId>,
    /// The last failures of the oldest records that have failed.
    failures: BTreeMap<Offset, P::Failure>,
    /// Where a broker last said that the log ends.
    pub reported_end: Option<Offset>,

    /// Of the queue and the lanes.
    pub bytes: usize,
    pub runs: usize,
    /// Messages that are with the producer or rest before they are sent again.
    pub messages: usize,
    pub map_full: bool,
    /// When the batch that is not yet full began to wait.
    pub gathering_since: Option<Instant>,

    /// What the broker is known to store.
    pub stored: Option<Commit>,
    /// Later commits that it may store: they were sent, and failed or are unanswered.
    pub unconfirmed: Vec<Commit>,
    pub departure: Option<Departure>,
    /// The open transaction holds a message or a commit of it, so an abort voids its ledger.
    pub in_transaction: bool,
    /// The next commit must include it, even if its progress has not changed.
    pub commit_wanted: bool,
    /// With the cursor here, it had nothing left to run or commit.
    idle_at: Option<Offset>,
    /// The driver has been told to drop its state.
    pub forgotten: bool,
    pub finished: Finished,

    /// Records were first seen waiting in the log at this time, with the cursor here.
    pub starved: Option<(Instant, Option<Offset>)>,
    /// The leader's word is needed, from a survey with at least this serial.
    pub needs_survey: Option<u64>,
    /// Found while starting records, and not yet reported.
    pub skipped: u64,
    pub missing: Vec<Range<Offset>>,
    /// Offsets below this have been reported lost already.
    pub lost_below: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fetching {
    /// To begin here, once its state is restored.
    Restoring(Option<Position>),
    On,
    /// Halted until its buffer has room.
    Full,
    /// The broker refused the position, and the leader must say why.
    Refused,
    /// Halted for good.
    Over,
}

/// How long an offset map may be, and what gives way when it would be longer.
#[derive(Clone, Copy)]
pub struct MapLimit {
    pub bytes: usize,
    /// No finished record may be left out, so with no room for a map they run one at a time.
    pub exact: bool,
}

/// How an assignment is ending.
#[derive(Clone, Copy, Debug)]
pub struct Departure {
    pub interrupt_at: Instant,
    pub results: Results,
    /// No result is taken and no message sent any more, so the ledger is final.
    pub sealed: bool,
}

/// What becomes of a departing assignment's results. Of two fates, the later one here stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Results {
    Commit,
    /// The partition is ours again, and its next assignment takes them over.
    Bequeath,
    /// Another member may own the partition already.
    Drop,
}

impl<P: Payload> Assignment<P> {
    pub fn new(partition: Partition, start: Start, resumption: Resumption<P::Failure>) -> Self {
        let position = resumption.checkpoint.as_ref().map(|from| from.position);
        Self {
            partition,
            topic: start.topic,
            until: start.until,
            fetching: Fetching::On,
            cursor: Cursor::new(position),
            fetched_any: false,
            claim: Claim::new(
                resumption
                    .checkpoint
                    .map(|from| from.map)
                    .unwrap_or_default(),
                resumption.reach,
            ),
            retracting: false,
            queue: VecDeque::new(),
            ledger: Ledger::new(position.map_or(0, |position| position.offset)),
            records_end: 0,
            lanes: Lanes::default(),
            attempts: resumption.attempts,
            refusals: resumption.refusals,
            refused_heads: Vec::new(),
            failures: BTreeMap::new(),
            reported_end: None,
            bytes: 0,
            runs: 0,
            messages: 0,
            map_full: false,
            gathering_since: None,
            stored: start.commit,
            unconfirmed: Vec::new(),
            departure: None,
            in_transaction: false,
            commit_wanted: false,
            idle_at: None,
            forgotten: false,
            finished: Finished::default(),
            starved: None,
            needs_survey: None,
            skipped: 0,
            missing: Vec::new(),
            lost_below: 0,
        }
    }

    pub fn is_sealed(&self) -> bool {
        self.departure.is_some_and(|departure| departure.sealed)
    }

    pub fn unfinished(&self) -> usize {
        self.queue.len() + self.lanes.len()
    }

    pub fn lowest_unfinished(&self) -> Offset {
        self.ledger.lowest_unfinished()
    }

    /// Whether it may have a record to start.
    pub fn has_work(&self) -> bool {
        self.departure.is_none()
            && (self.lanes.has_offers()
                || !(self.queue.is_empty() || self.map_full || self.awaits_verdict()))
    }

    /// Whether its inherited map is neither borne out nor gone yet.
    pub fn awaits_verdict(&self) -> bool {
        self.claim.in_doubt() || self.retracting
    }

    /// Whether a bounded job has fetched all that it is to run here.
    pub fn is_at_end(&self) -> bool {
        self.fetched_any && self.until.is_some() && self.cursor.next() >= self.until
    }

    /// Moves the next queued record that is not done already into the ledger and its lane, if the
    /// map has room for it.
    pub fn admit(&mut self, limit: MapLimit) -> Option<SlotId> {
        if self.awaits_verdict() {
            return None;
        }
        self.skip_claimed();
        let offset = self.queue.front()?.offset;
        // A hole in the inherited map had room when the last owner started it.
        let inherited = self.claim.end().is_some();
        let has_room = match capacity_bits(limit.bytes) {
            Some(bits) => inherited || self.ledger.has_room_for(offset, bits),
            None => !limit.exact || self.lanes.len() == 0,
        };
        if !has_room {
            self.map_full = true;
            return None;
        }
        self.ledger.start(offset);
        self.records_end = offset + 1;
        let fetched = self.queue.pop_front()?;
        let record = (offset, fetched.leader_epoch);
        let attempts_spent = self.attempts.remove(&record);
        let id = self.lanes.push(fetched, attempts_spent.unwrap_or(0));
        if self.refusals.of(record).is_some() {
            self.lanes[id].state = State::Refused;
            self.refused_heads
                .extend(self.lanes.before(id).is_none().then_some(id));
        }
        Some(id)
    }

    pub fn key_of(&self, id: SlotId) -> RecordKey {
        let offset = self.lanes[id].offset;
        (offset, self.cursor.epoch_at(offset))
    }

    /// Whether the record's messages must travel alone, to find one that the broker refuses.
    #[inline]
    pub fn is_suspect(&self, id: SlotId) -> bool {
        !self.refusals.is_empty() && self.refusals.is_suspect(self.key_of(id))
    }

    /// Moves the ledger up to the first record that has to run, or else to the cursor.
    fn skip_claimed(&mut self) {
        while self.claim.end().is_some() {
            let front = self.queue.front().map(|front| front.offset);
            let Some(offset) = front.or(self.cursor.next()) else {
                return;
            };
            let gap = self.ledger.next().max(self.lost_below)..offset;
            self.missing.extend(self.claim.pass(gap));
            self.ledger.pass_to(offset);
            let Some(done) = self.queue.pop_front_if(|_| self.claim.covers(offset)) else {
                return;
            };
            self.bytes -= done.bytes;
            self.skipped += 1;
            self.records_end = offset + 1;
            self.ledger.pass_to(offset + 1);
        }
    }

    /// Gives back the room of records that are gone. Partitions fill the budget in turn, so without
    /// this each would come to keep room for all of it.
    pub fn trim(&mut self) {
        if self.queue.capacity() > 4 * self.queue.len() {
            self.queue.shrink_to(2 * self.queue.len());
        }
        self.lanes.trim();
    }

    /// Marks the head of a lane done, and returns it with the new head.
    pub fn finish(&mut self, id: SlotId) -> (Slot<P>, Option<SlotId>) {
        let (slot, after) = self.lanes.pop(id);
        self.ledger.finish(slot.offset);
        self.bytes -= slot.bytes;
        self.map_full = false;
        if !self.failures.is_empty() {
            self.failures.remove(&slot.offset);
        }
        if !self.refusals.is_empty() {
            let is_refused = |id: &SlotId| matches!(self.lanes[*id].state, State::Refused);
            self.refused_heads.extend(after.filter(is_refused));
        }
        (slot, after)
    }

    /// Whether a full map may prove to have room, once it is measured afresh.
    pub fn may_have_map_room(&self) -> bool {
        self.map_full && self.ledger.is_loose()
    }

    pub fn measure_map(&mut self) {
        if self.may_have_map_room() {
            self.ledger.tighten();
            self.map_full = false;
        }
    }

    /// Its progress, or `None` while it does not know where the log starts.
    pub fn checkpoint(&mut self) -> Option<Checkpoint> {
        let next = self.cursor.next()?;
        if !self.claim.in_doubt() {
            self.skip_claimed();
            self.ledger
                .pass_to(self.queue.front().map_or(next, |front| front.offset));
        }
        let committed = self.ledger.lowest_unfinished();
        self.cursor.forget_epochs_below(committed);
        let mut done = self.ledger.done();
        self.claim.append_to(&mut done, self.ledger.next());
        let leader_epoch = match (self.claim.end(), done.last()) {
            (Some(_), _) => self.claim.leader_epoch(),
            (None, Some(last)) => self.cursor.epoch_at(last.end - 1),
            (None, None) => None,
        };
        Some(Checkpoint {
            position: self.cursor.position(committed),
            map: OffsetMap {
                done,
                topic: self.topic,
                leader_epoch,
            },
        })
    }

    /// Whether something waits for its commit, which should therefore not wait for the timer.
    pub fn awaits_commit(&self) -> bool {
        self.is_sealed() || self.retracting || (self.is_at_end() && self.unfinished() == 0)
    }

    /// Notes that it owes no commit.
    pub fn note_paid_up(&mut self) {
        let is_idle = self.fetched_any && self.unfinished() == 0 && !self.awaits_verdict();
        self.idle_at = self.cursor.next().filter(|_| is_idle);
    }

    /// Whether it is sure to owe no commit, as nothing has happened since it last owed none.
    pub fn is_idle(&self) -> bool {
        self.idle_at.is_some() && self.idle_at == self.cursor.next() && !self.commit_wanted
    }

    /// Notes that the broker has stored this commit.
    pub fn confirm(&mut self, commit: Commit) {
        if !self.refusals.is_empty() {
            let committed = commit.position.offset;
            let map = OffsetMap::decode(&commit.metadata, committed).unwrap_or_default();
            self.refusals.retain(|offset| {
                let next = map.done.partition_point(|range| range.end <= offset);
                offset >= committed && map.done.get(next).is_none_or(|done| offset < done.start)
            });
        }
        self.stored = Some(commit);
        self.unconfirmed.clear();
        self.retracting = false;
    }

    /// The commit that the broker lacks, if any.
    pub fn owed_commit(&mut self, limit: MapLimit) -> Option<Commit> {
        let dropped = self
            .departure
            .is_some_and(|end| end.results != Results::Commit);
        if dropped || !self.fetched_any || self.claim.in_doubt() {
            return None;
        }
        let checkpoint = self.checkpoint()?;
        let commit = match limit.exact {
            true => {
                let end = self.claim.end().unwrap_or(self.records_end);
                checkpoint.into_exact_commit(limit.bytes, end.max(self.records_end))
            }
            false => checkpoint.into_commit(limit.bytes),
        };
        let is_owed = self.stored.as_ref() != Some(&commit);
        self.retracting &= is_owed;
        (is_owed || self.commit_wanted).then_some(commit)
    }
}
