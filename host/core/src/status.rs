//! What the core shows of itself.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

use crate::{Offset, Partition, Payload, StopCause};

/// Totals since the pipeline started.
#[derive(Clone, Debug, Default)]
pub struct Counters {
    /// Records whose outputs were all acknowledged and, under exactly-once, committed.
    pub done: u64,
    pub dead_letters: u64,
    /// Records passed over because an offset map says they are done.
    pub skipped: u64,
    pub outputs: u64,
    pub retries: u64,
    pub stops: BTreeMap<StopCause, u64>,
    pub commits: u64,
    pub failed_commits: u64,
    pub aborted_transactions: u64,
    pub grants: u64,
    pub revokes: u64,
    pub losses: u64,
    pub aborts: u64,
    pub maps_refused: u64,
    pub offsets_lost: u64,
    pub holds: u64,
}

/// Finished records that are not in the [`Counters`] yet.
#[derive(Clone, Copy, Default)]
pub(crate) struct Finished {
    pub done: u64,
    pub dead_letters: u64,
    pub outputs: u64,
}

impl Counters {
    pub(crate) fn add(&mut self, finished: Finished) {
        self.done += finished.done;
        self.dead_letters += finished.dead_letters;
        self.outputs += finished.outputs;
    }
}

#[derive(Clone, Debug, Default)]
pub struct Status {
    /// Whether the group has granted this member anything, even nothing, since it last joined.
    pub joined: bool,
    pub paused: bool,
    pub stopping: bool,
    /// A partition stalled, and has not moved since.
    pub stalled: bool,
    pub hold: Option<HoldStatus>,
    pub calls_in_flight: usize,
    pub outputs_in_flight: usize,
    pub buffered_bytes: usize,
    /// Of the outputs and dead letters that are not done yet.
    pub output_bytes: usize,
    /// The output budget is spent, so no call starts.
    pub outputs_full: bool,
    pub partitions: Vec<PartitionStatus>,
}

#[derive(Clone, Copy, Debug)]
pub struct HoldStatus {
    pub since: Instant,
    pub needs_operator: bool,
}

#[derive(Clone, Debug)]
pub struct PartitionStatus {
    pub partition: Partition,
    pub committed: Option<Offset>,
    /// The next offset to fetch, once that is known.
    pub position: Option<Offset>,
    pub log_end: Option<Offset>,
    /// The offsets up to `log_end` that are not done.
    pub backlog: Option<u64>,
    /// Above the oldest unfinished record.
    pub done: Vec<Range<Offset>>,
    pub unfinished: usize,
    pub retrying: usize,
    pub blocked: usize,
    pub map_bytes: usize,
    pub map_full: bool,
    pub buffer_full: bool,
    /// It waits for its state.
    pub restoring: bool,
    pub stalled: bool,
}

/// A partition's oldest unfinished record.
pub struct Oldest<P: Payload> {
    pub record: P::Record,
    /// Those that it has spent.
    pub attempts: u32,
    pub phase: Phase,
    /// Its last one on this assignment.
    pub failure: Option<P::Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Fetched, and not yet started.
    Queued,
    /// Started, and waiting for its next call.
    Waiting,
    Running,
    Retrying,
    /// Its outputs or its dead letter are not yet acknowledged.
    Writing,
    Blocked,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Retrying => "retrying",
            Self::Writing => "writing",
            Self::Blocked => "blocked",
        }
    }
}

/// How a bounded job stands on this member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    Working,
    /// Every owned partition is done and committed up to its end.
    Reached,
    /// Nothing more can happen, because of blocked keys.
    Blocked,
}
