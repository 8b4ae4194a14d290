//! Which offsets of a partition are finished.

use std::collections::VecDeque;
use std::ops::Range;

use crate::Offset;
use crate::offset_map::bound::SizeBound;

/// Every offset below `next` is done, or holds no record, unless it is marked unfinished. So gaps
/// close by themselves, and memory follows the unfinished records, not the offsets spanned.
pub struct Ledger {
    next: Offset,
    /// Ascending. The first is never empty; others may be, until they are swept.
    words: VecDeque<Word>,
    unfinished: usize,
    /// Where the last started record ends. Nothing from here to `next` is unfinished.
    started_end: Offset,
    bound: SizeBound,
    /// Records finished, and gaps passed, since `bound` was worked out afresh.
    slack: usize,
}

/// The unfinished ones among 64 offsets from `first`.
struct Word {
    first: Offset,
    bits: u64,
}

fn locate(offset: Offset) -> (Offset, u64) {
    (offset & !63, 1 << (offset & 63))
}

impl Ledger {
    pub fn new(next: Offset) -> Self {
        Self {
            next,
            words: VecDeque::new(),
            unfinished: 0,
            started_end: next,
            bound: SizeBound::default(),
            slack: 0,
        }
    }

    pub fn next(&self) -> Offset {
        self.next
    }

    pub fn lowest_unfinished(&self) -> Offset {
        let lowest = |word: &Word| word.first + Offset::from(word.bits.trailing_zeros());
        self.words.front().map_or(self.next, lowest)
    }

    /// Notes that nothing from `next` up to `offset` is left to run.
    pub fn pass_to(&mut self, offset: Offset) {
        self.next = self.next.max(offset);
    }

    /// Whether the map will fit `capacity` bits if `offset` starts, however the records end.
    #[inline]
    pub fn has_room_for(&mut self, offset: Offset, capacity: u64) -> bool {
        let fits = |ledger: &Self| {
            offset.abs_diff(ledger.lowest_unfinished()) < capacity
                || ledger.bound.with_record(ledger.started_end..offset).bits() <= capacity
        };
        if self.unfinished == 0 || fits(self) {
            return true;
        }
        // Working the bound out costs as much as the map is long, so let finished records add up.
        if self.slack * 64 > self.unfinished {
            self.tighten();
        }
        fits(self)
    }

    /// Whether working the size bound out afresh can lower it.
    pub fn is_loose(&self) -> bool {
        self.slack > 0
    }

    pub fn tighten(&mut self) {
        self.words.retain(|word| word.bits != 0);
        let done = self.done_below(self.started_end);
        self.bound = SizeBound::of(&done, self.unfinished as u64);
        self.slack = 0;
    }

    /// Marks `offset`, which is not below `next`, unfinished.
    #[inline]
    pub fn start(&mut self, offset: Offset) {
        debug_assert!(offset >= self.next);
        if self.unfinished == 0 {
            *self = Self {
                words: std::mem::take(&mut self.words),
                ..Self::new(offset)
            };
        }
        self.bound = self.bound.with_record(self.started_end..offset);
        self.slack += usize::from(self.started_end < offset);
        let (first, bit) = locate(offset);
        match self.words.back_mut() {
            Some(word) if word.first == first => word.bits |= bit,
            _ => self.words.push_back(Word { first, bits: bit }),
        }
        self.unfinished += 1;
        self.next = offset + 1;
        self.started_end = self.next;
    }

    #[inline]
    pub fn finish(&mut self, offset: Offset) {
        let (first, bit) = locate(offset);
        let index = self.index_of(first);
        debug_assert_ne!(self.words[index].bits & bit, 0);
        self.words[index].bits &= !bit;
        self.unfinished -= 1;
        self.slack += 1;
        while self.words.front().is_some_and(|word| word.bits == 0) {
            self.words.pop_front();
        }
        if self.words.len() > 2 * self.unfinished + 64 {
            self.words.retain(|word| word.bits != 0);
        }
    }

    /// The done ranges above the lowest unfinished offset.
    pub fn done(&self) -> Vec<Range<Offset>> {
        self.done_below(self.next)
    }

    fn done_below(&self, end: Offset) -> Vec<Range<Offset>> {
        let mut done = Vec::new();
        let mut from = self.lowest_unfinished();
        for word in &self.words {
            let mut bits = word.bits;
            while bits != 0 {
                let skip = bits.trailing_zeros();
                let length = (bits >> skip).trailing_ones();
                let start = word.first + Offset::from(skip);
                if from < start {
                    done.push(from..start);
                }
                from = start + Offset::from(length);
                bits &= u64::MAX.checked_shl(skip + length).unwrap_or(0);
            }
        }
        if from < end {
            done.push(from..end);
        }
        done
    }

    #[inline]
    fn index_of(&self, first: Offset) -> usize {
        // Without gaps the words are consecutive.
        let guess = ((first - self.words[0].first) / 64) as usize;
        if self
            .words
            .get(guess)
            .is_some_and(|word| word.first == first)
        {
            return guess;
        }
        self.words.partition_point(|word| word.first < first)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::OffsetMap;
    use crate::offset_map::capacity_bits;

    #[test]
    fn it_agrees_with_a_plain_set_and_its_map_always_fits() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let limit = rng.usize(50..200);
            let capacity = capacity_bits(limit).unwrap();
            let (gap_odds, stuck_odds) = (rng.u32(1..50), rng.u32(1..200));
            let mut ledger = Ledger::new(0);
            let (mut unfinished, mut running) = (BTreeSet::new(), Vec::new());
            for _ in 0..2000 {
                let gap = if rng.u32(..gap_odds) == 0 {
                    rng.i64(..1000).max(0)
                } else {
                    0
                };
                let offset = ledger.next() + gap;
                if ledger.has_room_for(offset, capacity) && rng.u8(..3) > 0 {
                    ledger.start(offset);
                    unfinished.insert(offset);
                    if rng.u32(..stuck_odds) > 0 {
                        running.push(offset);
                    }
                } else if !running.is_empty() {
                    let offset = running.swap_remove(rng.usize(..running.len()));
                    ledger.finish(offset);
                    unfinished.remove(&offset);
                }
                if rng.u8(..50) == 0 {
                    check(&ledger, &unfinished, limit);
                }
            }
            // The worst ending leaves every other record unfinished.
            for offset in unfinished.clone().into_iter().skip(1).step_by(2) {
                ledger.finish(offset);
                unfinished.remove(&offset);
            }
            check(&ledger, &unfinished, limit);
        }
    }

    fn check(ledger: &Ledger, unfinished: &BTreeSet<Offset>, limit: usize) {
        let committed = ledger.lowest_unfinished();
        assert_eq!(committed, *unfinished.first().unwrap_or(&ledger.next()));
        let ends = unfinished.iter().skip(1).copied().chain([ledger.next()]);
        let between = unfinished.iter().zip(ends).map(|(hole, end)| hole + 1..end);
        let done: Vec<_> = between.filter(|range| !range.is_empty()).collect();
        assert_eq!(ledger.done(), done);
        let map = OffsetMap {
            done,
            ..OffsetMap::default()
        };
        assert!(map.encode(committed).len() <= limit);
    }

    #[test]
    fn a_million_done_behind_one_stuck_record_take_no_room() {
        let mut ledger = Ledger::new(0);
        let capacity = capacity_bits(4096).unwrap();
        ledger.start(0);
        for offset in 1..=1_000_000 {
            assert!(ledger.has_room_for(offset, capacity));
            ledger.start(offset);
            ledger.finish(offset);
        }
        assert_eq!(
            ledger.done(),
            vec![Range {
                start: 1,
                end: 1_000_001
            }]
        );
        assert!(ledger.words.len() < 100);
    }
}
