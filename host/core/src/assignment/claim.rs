//! The offset map that an assignment inherited: a claim, until the log bears it out.

use std::collections::VecDeque;
use std::ops::Range;

use crate::{Offset, OffsetMap};

#[derive(Default)]
pub struct Claim {
    /// What it calls done, less the ranges that the assignment has passed.
    done: VecDeque<Range<Offset>>,
    leader_epoch: Option<i32>,
    /// Where the offsets that it speaks of end, until the log has been seen to reach that far.
    unproven: Option<Offset>,
}

impl Claim {
    /// `reach` counts where it lies past the done ranges.
    pub fn new(map: OffsetMap, reach: Option<Offset>) -> Self {
        Self {
            unproven: reach.max(map.done.last().map(|last| last.end)),
            done: map.done.into(),
            leader_epoch: map.leader_epoch,
        }
    }

    /// The end of the highest range that is still ahead.
    #[inline]
    pub fn end(&self) -> Option<Offset> {
        self.done.back().map(|range| range.end)
    }

    pub fn leader_epoch(&self) -> Option<i32> {
        self.leader_epoch
    }

    /// Until this is false, nothing may be skipped, started or committed.
    #[inline]
    pub fn in_doubt(&self) -> bool {
        self.unproven.is_some()
    }

    pub fn unproven(&self) -> Option<Offset> {
        self.unproven
    }

    /// Confirms the claim if the log reaches as far as it does.
    pub fn hold_against(&mut self, log_end: Offset) {
        self.unproven.take_if(|end| *end <= log_end);
    }

    /// Leader epochs never fall along a log. So a record within the claim that is newer than its
    /// highest finished record was written after the claim, over a truncated log.
    #[inline]
    pub fn is_contradicted_by(&self, offset: Offset, leader_epoch: Option<i32>) -> bool {
        self.end().is_some_and(|end| offset < end)
            && matches!((leader_epoch, self.leader_epoch), (Some(seen), Some(claimed)) if seen > claimed)
    }

    /// Forgets everything from `offset` on.
    pub fn cut(&mut self, offset: Offset) {
        let mut map = OffsetMap {
            done: std::mem::take(&mut self.done).into(),
            ..OffsetMap::default()
        };
        map.cut(offset);
        self.done = map.done.into();
        self.unproven = self.unproven.and(self.end());
    }

    /// Moves over `gap`, where the log has no records. Returns those of its offsets that the claim
    /// calls unfinished: they held records once, which the log has since dropped.
    pub fn pass(&mut self, gap: Range<Offset>) -> Vec<Range<Offset>> {
        let within = gap.start..gap.end.min(self.end().unwrap_or(gap.start));
        let missing = self.unfinished_in(within);
        while self
            .done
            .pop_front_if(|range| range.end <= gap.end)
            .is_some()
        {}
        missing
    }

    /// The parts of `span` that it does not call done.
    pub fn unfinished_in(&self, span: Range<Offset>) -> Vec<Range<Offset>> {
        let (mut holes, mut from) = (Vec::new(), span.start);
        for range in self.done.iter().take_while(|range| range.start < span.end) {
            holes.extend((from < range.start).then_some(from..range.start));
            from = from.max(range.end);
        }
        holes.extend((from < span.end).then_some(from..span.end));
        holes
    }

    /// Whether it calls `offset` done. Everything below `offset` must have been passed.
    pub fn covers(&self, offset: Offset) -> bool {
        self.done
            .front()
            .is_some_and(|range| range.contains(&offset))
    }

    /// Appends what it calls done from `from` on to `done`, which ends at or below `from`.
    pub fn append_to(&self, done: &mut Vec<Range<Offset>>, from: Offset) {
        for range in self.done.iter().filter(|range| range.end > from) {
            let start = range.start.max(from);
            match done.last_mut() {
                Some(last) if last.end == start => last.end = range.end,
                _ => done.push(start..range.end),
            }
        }
    }
}
