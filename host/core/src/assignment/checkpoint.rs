//! A partition's progress, between the form that the broker stores and the form that resumes it.

use std::collections::BTreeMap;

use super::refusals::{RecordKey, Refusals};
use crate::offset_map::capacity_bits;
use crate::{
    Commit, MapRefusal, Metadata, Offset, OffsetMap, Position, Predecessor, Start, TopicId,
};

#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// The lowest unfinished offset.
    pub position: Position,
    pub map: OffsetMap,
}

impl Checkpoint {
    /// The commit for it. A map that is too long loses its highest ranges, which then run again
    /// after a crash. Only a lowered limit or an imported map leads there: no record starts that
    /// could outgrow it.
    pub fn into_commit(mut self, map_limit: usize) -> Commit {
        let committed = self.position.offset;
        let metadata = capacity_bits(map_limit).map(|bits| {
            let whole = self.map.encode_within(committed, map_limit);
            if whole.len() <= map_limit {
                return whole.into_bytes();
            }
            self.map.shorten(committed, bits);
            self.map.encode(committed).into_bytes()
        });
        Commit {
            position: self.position,
            metadata: metadata.unwrap_or_default(),
        }
    }

    /// The commit that names every finished record, whatever the limit. It leaves out the gap from
    /// `records_end` on, for which no room was kept.
    pub fn into_exact_commit(mut self, map_limit: usize, records_end: Offset) -> Commit {
        self.map.cut(records_end);
        let has_map = capacity_bits(map_limit).is_some() || !self.map.done.is_empty();
        let encode = || self.map.encode_within(self.position.offset, map_limit);
        let metadata = has_map.then(|| encode().into_bytes());
        Commit {
            position: self.position,
            metadata: metadata.unwrap_or_default(),
        }
    }
}

/// Attempts spent.
pub type Attempts = BTreeMap<RecordKey, u32>;

/// What this member still knows of a partition when its next assignment there begins.
pub struct Legacy<F> {
    pub topic: TopicId,
    pub attempts: Attempts,
    pub refusals: Refusals<F>,
    /// What the broker may store if no other member has committed since.
    pub own_commits: Vec<Option<Commit>>,
    /// Progress that may not have been committed.
    pub uncommitted: Option<Checkpoint>,
    /// The log was truncated here.
    pub truncated_at: Option<Offset>,
}

/// Where an assignment begins.
pub struct Resumption<F> {
    /// `None` is the log's start.
    pub checkpoint: Option<Checkpoint>,
    /// These two are from the stored commit's [`Metadata`].
    pub reach: Option<Offset>,
    pub written_by: Option<Predecessor>,
    pub attempts: Attempts,
    pub refusals: Refusals<F>,
    pub refusal: Option<MapRefusal>,
}

impl<F> Default for Legacy<F> {
    fn default() -> Self {
        Self {
            topic: TopicId::default(),
            attempts: Attempts::new(),
            refusals: Refusals::default(),
            own_commits: Vec::new(),
            uncommitted: None,
            truncated_at: None,
        }
    }
}

impl<F> Legacy<F> {
    pub fn resume(mut self, start: &Start) -> Resumption<F> {
        let mut from = Resumption::read(start);
        let is_own = self.own_commits.iter().any(|own| same(own, &start.commit));
        if self.topic.contradicts(start.topic) {
            // Our own commit was made for the topic that is gone, even if it has no topic id.
            if is_own {
                from = Resumption::at(None, Some(MapRefusal::OtherTopic));
            }
            self = Self::default();
        }
        if is_own && self.uncommitted.is_some() {
            from = Resumption::at(self.uncommitted, None);
        }
        // Another member's commit may speak of the records that were written since.
        if is_own && let (Some(end), Some(checkpoint)) = (self.truncated_at, &mut from.checkpoint) {
            checkpoint.map.cut(end);
            from.reach = None;
            if checkpoint.position.offset >= end {
                checkpoint.position = Position::at(end);
            }
        }
        Resumption {
            attempts: self.attempts,
            refusals: self.refusals,
            ..from
        }
    }
}

impl<F> Resumption<F> {
    fn at(checkpoint: Option<Checkpoint>, refusal: Option<MapRefusal>) -> Self {
        Self {
            checkpoint,
            reach: None,
            written_by: None,
            attempts: Attempts::new(),
            refusals: Refusals::default(),
            refusal,
        }
    }

    fn read(start: &Start) -> Self {
        let Some(commit) = &start.commit else {
            return Self::at(None, None);
        };
        let position = commit.position;
        let checkpoint = |map| Some(Checkpoint { position, map });
        match Metadata::of(commit) {
            Ok(found) if found.map.topic.contradicts(start.topic) => {
                Self::at(None, Some(MapRefusal::OtherTopic))
            }
            Ok(found) => Self {
                reach: found.reach,
                written_by: found.written_by,
                ..Self::at(checkpoint(found.map), None)
            },
            Err(error) => Self::at(checkpoint(OffsetMap::default()), Some(error.into())),
        }
    }
}

/// Leaves leader epochs out, as not every broker stores them.
fn same(a: &Option<Commit>, b: &Option<Commit>) -> bool {
    fn stored(commit: &Commit) -> (Offset, &[u8]) {
        (commit.position.offset, &commit.metadata)
    }
    a.as_ref().map(stored) == b.as_ref().map(stored)
}
