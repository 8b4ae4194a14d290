//! One input partition on the broker, with the group's commit for it.

use std::ops::Range;

use wasmill_core::{Commit, Offset, OffsetMap, TopicId};

#[derive(Clone, Copy)]
pub struct Entry {
    pub offset: Offset,
    pub leader_epoch: i32,
    pub serial: usize,
}

pub struct Log {
    pub topic: TopicId,
    pub offsets: Range<Offset>,
    pub entries: Vec<Entry>,
    /// Where each leader epoch starts, by its number.
    epoch_starts: Vec<Offset>,
    pub was_truncated: bool,
    pub commit: Option<Commit>,
    /// Where a bounded job ends.
    pub until: Option<Offset>,
}

impl Log {
    pub fn new(topic: TopicId) -> Self {
        Self {
            topic,
            offsets: 0..0,
            entries: Vec::new(),
            epoch_starts: vec![0],
            was_truncated: false,
            commit: None,
            until: None,
        }
    }

    pub fn append(&mut self, serial: usize) {
        self.entries.push(Entry {
            offset: self.offsets.end,
            leader_epoch: self.epoch_starts.len() as i32 - 1,
            serial,
        });
        self.offsets.end += 1;
    }

    pub fn from(&self, offset: Offset) -> &[Entry] {
        &self.entries[self.entries.partition_point(|entry| entry.offset < offset)..]
    }

    /// A new leader takes over, with the log as far as `end`.
    pub fn elect(&mut self, end: Offset) {
        self.offsets.end = end;
        for start in &mut self.epoch_starts {
            *start = end.min(*start);
        }
        self.epoch_starts.push(end);
    }

    /// Where what was written under this leader epoch ends, if a later one has begun.
    pub fn end_of_epoch(&self, leader_epoch: Option<i32>) -> Option<Offset> {
        self.epoch_starts.get(leader_epoch? as usize + 1).copied()
    }

    /// What a commit says of the log as it is now. It says nothing of an earlier topic, nor of
    /// records newer than its leader epochs.
    pub fn meaning(&self, commit: &Commit) -> Option<(Offset, Vec<Range<Offset>>)> {
        let offset = commit.position.offset;
        let map = OffsetMap::decode(&commit.metadata, offset).unwrap_or_default();
        if map.topic.contradicts(self.topic) {
            return None;
        }
        let reach = |leader_epoch| self.end_of_epoch(leader_epoch).unwrap_or(Offset::MAX);
        let map_end = reach(map.leader_epoch);
        let done = map
            .done
            .iter()
            .map(|range| range.start..range.end.min(map_end));
        Some((
            offset.min(reach(commit.position.leader_epoch)),
            done.filter(|range| !range.is_empty()).collect(),
        ))
    }

    pub fn is_consumed(&self) -> bool {
        let committed = self.commit.as_ref().and_then(|commit| self.meaning(commit));
        committed.is_some_and(|(offset, _)| match self.until {
            Some(until) => offset >= until,
            None => offset == self.offsets.end,
        })
    }
}
