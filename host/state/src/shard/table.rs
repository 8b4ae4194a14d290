//! The keys of a shard that are in memory, and the stages of their writes.

use std::mem;
use std::sync::Arc;

use foldhash::HashMap;
use slab::Slab;
use wasmill_core::Offset;
use wasmill_record::Values;

/// What a key costs beside its bytes: its slot, its place in the index, and two allocations.
const KEY_OVERHEAD: usize = size_of::<Slot>() + 80;
const WRITE_OVERHEAD: usize = size_of::<Write>() + 24;

#[derive(Default)]
pub struct Table {
    index: HashMap<Arc<[u8]>, usize>,
    slots: Slab<Slot>,
    /// Each with the offset of its record, or none for an expiry. In the order in which they were made.
    staged: Vec<(Option<Offset>, Write)>,
    sent: Vec<Write>,
    /// The slots that have an `unsaved`.
    committed: Vec<usize>,
    /// Where the next eviction begins.
    hand: usize,
    pub key_bytes: usize,
    pub write_bytes: usize,
}

struct Slot {
    key: Arc<[u8]>,
    /// What the key's next call sees. The file holds the same, unless the slot is pinned.
    latest: Values,
    /// The last committed write, until the keeper takes it.
    unsaved: Option<Values>,
    /// How many of its writes are neither superseded nor in the file.
    pins: u32,
    /// Where its write is in `sent`, during a cut.
    place: Option<u32>,
    /// It was used since the last eviction passed it.
    used: bool,
}

pub struct Write {
    slot: usize,
    pub values: Values,
}

impl Table {
    pub fn get(&mut self, key: &[u8]) -> Option<Values> {
        let slot = &mut self.slots[*self.index.get(key)?];
        slot.used = true;
        Some(slot.latest.clone())
    }

    /// Remembers what the file holds, unless a newer write has come first.
    pub fn load(&mut self, key: &[u8], values: Values) -> Values {
        let slot = self.find_or_insert(key, &values);
        self.slots[slot].latest.clone()
    }

    pub fn is_pinned(&self, key: &[u8]) -> bool {
        (self.index.get(key)).is_some_and(|slot| self.slots[*slot].pins > 0)
    }

    pub fn stage(&mut self, offset: Option<Offset>, key: &[u8], values: Values) {
        let id = self.find_or_insert(key, &values);
        let slot = &mut self.slots[id];
        let old = mem::replace(&mut slot.latest, values.clone());
        slot.pins += 1;
        self.key_bytes = self.key_bytes + values.encoded().len() - old.encoded().len();
        self.write_bytes += cost(key, &values);
        self.staged.push((offset, Write { slot: id, values }));
    }

    /// Takes the writes of the records that are done, and returns the last of each key. A key's
    /// records are done in order, so none of these rests on a write that stays behind.
    pub fn cut(&mut self, is_done: impl Fn(Offset) -> bool) -> Vec<(Arc<[u8]>, Values)> {
        let first = self.sent.len();
        let mut staged = mem::take(&mut self.staged);
        for (_, write) in staged.extract_if(.., |(offset, _)| offset.is_none_or(&is_done)) {
            match self.slots[write.slot].place {
                Some(place) => {
                    let superseded = mem::replace(&mut self.sent[place as usize], write);
                    self.release(&superseded);
                }
                None => {
                    self.slots[write.slot].place = Some(self.sent.len() as u32);
                    self.sent.push(write);
                }
            }
        }
        self.staged = staged;
        let change = |write: &Write| {
            let slot = &mut self.slots[write.slot];
            slot.place = None;
            (slot.key.clone(), write.values.clone())
        };
        self.sent[first..].iter().map(change).collect()
    }

    pub fn commit(&mut self) {
        for Write { slot, values } in mem::take(&mut self.sent) {
            match self.slots[slot].unsaved.replace(values) {
                Some(values) => self.release(&Write { slot, values }),
                None => self.committed.push(slot),
            }
        }
    }

    /// The last committed write of each key. Each stays pinned until it is released.
    pub fn take_committed(&mut self) -> Vec<(Arc<[u8]>, Write)> {
        let take = |slot: usize| {
            let Slot { key, unsaved, .. } = &mut self.slots[slot];
            let values = unsaved.take().expect("the list names those that have one");
            (key.clone(), Write { slot, values })
        };
        let committed = mem::take(&mut self.committed);
        committed.into_iter().map(take).collect()
    }

    /// The write is in the file, or a later one has taken its place.
    pub fn release(&mut self, write: &Write) {
        let slot = &mut self.slots[write.slot];
        slot.pins -= 1;
        self.write_bytes -= cost(&slot.key, &write.values);
    }

    /// Drops keys that are in the file, the least used first, until the rest take `bytes`.
    pub fn evict_to(&mut self, bytes: usize) {
        let capacity = self.slots.capacity();
        for _ in 0..2 * capacity {
            if self.key_bytes <= bytes {
                return;
            }
            self.hand = (self.hand + 1) % capacity;
            if let Some(slot) = self.slots.get_mut(self.hand)
                && !mem::take(&mut slot.used)
                && slot.pins == 0
            {
                let Slot { key, latest, .. } = self.slots.remove(self.hand);
                self.index.remove(&key);
                self.key_bytes -= KEY_OVERHEAD + key.len() + latest.encoded().len();
            }
        }
    }

    fn find_or_insert(&mut self, key: &[u8], values: &Values) -> usize {
        if let Some(slot) = self.index.get(key) {
            return *slot;
        }
        self.key_bytes += KEY_OVERHEAD + key.len() + values.encoded().len();
        let key = Arc::<[u8]>::from(key);
        let slot = self.slots.insert(Slot {
            key: key.clone(),
            latest: values.clone(),
            unsaved: None,
            pins: 0,
            place: None,
            used: false,
        });
        self.index.insert(key, slot);
        slot
    }
}

/// What a write takes, if its key was not in memory.
pub fn most_memory(key: &[u8], values: &Values) -> usize {
    KEY_OVERHEAD + key.len() + values.encoded().len() + cost(key, values)
}

fn cost(key: &[u8], values: &Values) -> usize {
    WRITE_OVERHEAD + key.len() + values.encoded().len()
}
