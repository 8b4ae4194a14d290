//! A partition's started records, each linked to its neighbours in its lane.
//!
//! A lane reads, from its head: records whose outputs are on their way, then those of one run or
//! one that has failed, then those that wait. A record may start once the one before it has staged
//! its outputs, but it is done only at the head.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::hash_map::Entry;
use std::ops::{Index, IndexMut};

use foldhash::fast::FixedState;
use slab::Slab;

use super::shipment::Shipment;
use crate::{Fetched, LaneKey, Offset, Payload, RunId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SlotId(u32);

pub struct Slot<P: Payload> {
    pub offset: Offset,
    pub bytes: usize,
    pub record: P::Record,
    pub state: State<P>,
    pub attempts_spent: u32,
    /// Unlike attempts, a hold does not refund this.
    pub has_failed: bool,
    /// The largest batch that it may join. Lowered to find the record that fails a batch.
    pub batch_limit: u32,
    lane: Option<LaneKey>,
    before: Option<SlotId>,
    after: Option<SlotId>,
}

pub enum State<P: Payload> {
    Waiting,
    Running(RunId),
    Backoff,
    /// Out of attempts, but spared for a moment in case a hold begins.
    Reprieved(Box<P::Failure>),
    /// An earlier assignment found that its messages cannot be written. It fails at its turn.
    Refused,
    Shipping(Shipment<P>),
    Blocked,
}

pub struct Lanes<P: Payload> {
    slots: Slab<Slot<P>>,
    tails: std::collections::HashMap<LaneKey, SlotId, FixedState>,
    /// Records that may be able to start. An entry is only a hint, checked when it is taken.
    ready: BinaryHeap<Reverse<(Offset, SlotId)>>,
}

impl<P: Payload> Default for Lanes<P> {
    fn default() -> Self {
        Self {
            slots: Slab::new(),
            tails: Default::default(),
            ready: BinaryHeap::new(),
        }
    }
}

impl<P: Payload> Index<SlotId> for Lanes<P> {
    type Output = Slot<P>;

    fn index(&self, id: SlotId) -> &Slot<P> {
        &self.slots[id.0 as usize]
    }
}

impl<P: Payload> IndexMut<SlotId> for Lanes<P> {
    fn index_mut(&mut self, id: SlotId) -> &mut Slot<P> {
        &mut self.slots[id.0 as usize]
    }
}

impl<P: Payload> Lanes<P> {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    #[cfg(test)]
    pub fn capacity(&self) -> usize {
        self.slots.capacity()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Slot<P>> {
        self.slots.iter().map(|(_, slot)| slot)
    }

    pub fn ids(&self) -> impl Iterator<Item = SlotId> {
        self.slots.iter().map(|(key, _)| SlotId(key as u32))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Slot<P>> {
        self.slots.iter_mut().map(|(_, slot)| slot)
    }

    pub fn trim(&mut self) {
        if self.slots.capacity() > 4 * self.slots.len() {
            self.slots.shrink_to_fit();
            self.tails.shrink_to_fit();
            self.ready.shrink_to_fit();
        }
    }

    /// The slot, if it still holds `offset`.
    pub fn find(&mut self, id: SlotId, offset: Offset) -> Option<&mut Slot<P>> {
        self.slots
            .get_mut(id.0 as usize)
            .filter(|slot| slot.offset == offset)
    }

    /// Appends a record to its lane.
    pub fn push(&mut self, fetched: Fetched<P>, attempts_spent: u32) -> SlotId {
        let id = SlotId(self.slots.vacant_key() as u32);
        let before = fetched.lane.and_then(|lane| match self.tails.entry(lane) {
            Entry::Occupied(mut tail) => Some(tail.insert(id)),
            Entry::Vacant(tail) => {
                tail.insert(id);
                None
            }
        });
        if let Some(before) = before {
            self[before].after = Some(id);
        }
        self.slots.insert(Slot {
            offset: fetched.offset,
            bytes: fetched.bytes,
            record: fetched.record,
            state: State::Waiting,
            attempts_spent,
            has_failed: attempts_spent > 0,
            batch_limit: u32::MAX,
            lane: fetched.lane,
            before,
            after: None,
        });
        id
    }

    /// Removes the head of a lane, and returns it with the new head.
    pub fn pop(&mut self, id: SlotId) -> (Slot<P>, Option<SlotId>) {
        let slot = self.slots.remove(id.0 as usize);
        debug_assert!(slot.before.is_none());
        match (slot.after, slot.lane) {
            (Some(after), _) => self[after].before = None,
            (None, Some(lane)) => drop(self.tails.remove(&lane)),
            (None, None) => {}
        }
        let after = slot.after;
        (slot, after)
    }

    pub fn before(&self, id: SlotId) -> Option<&Slot<P>> {
        self[id].before.map(|before| &self[before])
    }

    pub fn after(&self, id: SlotId) -> Option<SlotId> {
        self[id].after
    }

    /// Whether the record may start now, alone or as part of `run`.
    pub fn can_start(&self, id: SlotId, run: Option<RunId>) -> bool {
        matches!(self[id].state, State::Waiting)
            && self.before(id).is_none_or(|before| match &before.state {
                State::Running(other) => Some(*other) == run,
                State::Shipping(shipment) => shipment.lets_next_start(),
                _ => false,
            })
    }

    /// Makes the record a candidate for the next run, if it can start.
    pub fn offer(&mut self, id: SlotId, run: Option<RunId>) {
        if self.can_start(id, run) {
            self.ready.push(Reverse((self[id].offset, id)));
        }
    }

    pub fn has_offers(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Takes the lowest candidate that can start in `run`.
    pub fn take_offer(&mut self, run: RunId) -> Option<SlotId> {
        while let Some(Reverse((offset, id))) = self.ready.pop() {
            if self.find(id, offset).is_some() && self.can_start(id, Some(run)) {
                return Some(id);
            }
        }
        None
    }

    /// Every record that can start now, in offset order.
    pub fn startable(&mut self) -> Vec<SlotId> {
        let mut offers = std::mem::take(&mut self.ready).into_vec();
        offers.retain(|&Reverse((offset, id))| {
            self.find(id, offset).is_some() && self.can_start(id, None)
        });
        offers.sort_unstable_by(|a, b| b.cmp(a));
        offers.dedup();
        let ids = offers.iter().map(|Reverse((_, id))| *id).collect();
        self.ready = offers.into();
        ids
    }
}
