//! How far a partition has been fetched, and under which leader epochs.

use std::collections::VecDeque;

use crate::{Offset, Position};

pub struct Cursor {
    /// `None` until the first answer to a fetch from the log's start.
    next: Option<Offset>,
    /// Where the last fetched record ends. Only markers or gaps lie from here to `next`.
    records_end: Offset,
    /// Each leader epoch, from the first offset seen with it.
    epochs: VecDeque<(Offset, Option<i32>)>,
}

impl Cursor {
    pub fn new(start: Option<Position>) -> Self {
        Self {
            next: start.map(|start| start.offset),
            records_end: start.map_or(0, |start| start.offset),
            epochs: [(-1, start.and_then(|start| start.leader_epoch))].into(),
        }
    }

    #[inline]
    pub fn next(&self) -> Option<Offset> {
        self.next
    }

    pub fn next_position(&self) -> Option<Position> {
        self.next.map(|next| self.position(next))
    }

    #[inline]
    pub fn pass_record(&mut self, offset: Offset, leader_epoch: Option<i32>) {
        if self.epochs.back().is_none_or(|last| last.1 != leader_epoch) {
            self.epochs.push_back((offset, leader_epoch));
        }
        self.records_end = offset + 1;
        self.next = Some(self.records_end);
    }

    pub fn pass_to(&mut self, offset: Offset) {
        self.next = self.next.max(Some(offset));
    }

    /// The leader epoch of the last fetched record at or below `offset`.
    pub fn epoch_at(&self, offset: Offset) -> Option<i32> {
        let mut earlier = self.epochs.iter().rev();
        earlier.find(|(first, _)| *first <= offset)?.1
    }

    /// `offset` with a leader epoch that an untruncated log is sure to bear out. Past the last
    /// record there is none: a marker there may be newer, which would read as a truncation.
    pub fn position(&self, offset: Offset) -> Position {
        Position {
            offset,
            leader_epoch: self.epoch_at(offset).filter(|_| offset <= self.records_end),
        }
    }

    pub fn forget_epochs_below(&mut self, offset: Offset) {
        while self
            .epochs
            .get(1)
            .is_some_and(|(first, _)| *first <= offset)
        {
            self.epochs.pop_front();
        }
    }
}
