//! What a test saw.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use crate::Record;

/// One process in a consumer group. A restarted process is a new member.
pub type Member = u32;

/// Where an input is stored. A test with several input topics numbers their partitions apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordId {
    pub partition: i32,
    pub offset: i64,
}

impl fmt::Display for RecordId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "offset {} of partition {}", self.offset, self.partition)
    }
}

/// The manifest's `processing.ordering`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ordering {
    #[default]
    Key,
    Partition,
    None,
}

/// A record that the pipeline has to process, and what the handler is known to do with it.
#[derive(Clone, Debug)]
pub struct Input {
    pub id: RecordId,
    pub record: Record,
    /// How many outputs a successful call has.
    pub outputs: u32,
    /// Whether the handler may fail on it. Needed only where calls are not recorded.
    pub may_fail: bool,
}

impl Input {
    /// A record that the handler forwards.
    pub fn new(id: RecordId, record: Record) -> Self {
        Self {
            id,
            record,
            outputs: 1,
            may_fail: false,
        }
    }
}

/// A stored commit: everything below `offset` is claimed done, and so are the map's ranges.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Commit {
    pub partition: i32,
    pub offset: i64,
    pub done: Vec<Range<i64>>,
}

impl Commit {
    pub fn covers(&self, offset: i64) -> bool {
        offset < self.offset || self.done.iter().any(|range| range.contains(&offset))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallEnd {
    Succeeded,
    /// By the guest's own doing, or because the broker refused its output.
    Failed,
    /// By the host, on purpose.
    Interrupted,
}

/// A fault under which the promises allow more than they otherwise do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disruption {
    /// A member died, lost its partitions or had to send outputs again. Uncommitted work may repeat.
    Replay,
    /// A former owner may write after its successor, as a frozen one does when it thaws.
    LateWriter,
    /// An output failed, so later ones of its lane may have got in before it was sent again.
    FailedWrite,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// A member was given a partition, and read its stored commit.
    Granted {
        member: Member,
        partition: i32,
        epoch: u64,
    },
    /// A member gave a partition up, or learned that it had lost it.
    Released {
        member: Member,
        partition: i32,
    },
    /// A member learned that the partition's log reaches at least to `end`, exclusive.
    LogEndSeen {
        member: Member,
        partition: i32,
        end: i64,
    },
    /// A member passed over a record on the word of the map that it was granted.
    Skipped {
        member: Member,
        id: RecordId,
    },
    /// A member discarded the stored map, whose records may therefore run again.
    MapRefused {
        partition: i32,
    },
    /// Attempts count from 1.
    CallStarted {
        member: Member,
        id: RecordId,
        epoch: u64,
        attempt: u32,
    },
    CallEnded {
        member: Member,
        id: RecordId,
        end: CallEnd,
    },
    /// A member handed an output, a dead letter or a commit for this input partition to its client.
    Sent {
        member: Member,
        partition: i32,
        epoch: u64,
    },
    /// The broker stored output number `index` of an input in the topic partition `log`.
    /// `forwarded` holds what was stored, where it should equal the input.
    Output {
        id: RecordId,
        index: u32,
        log: u32,
        forwarded: Option<Record>,
    },
    /// The broker stored an input's dead letter.
    DeadLetter {
        id: RecordId,
        stored: Option<Record>,
    },
    /// The broker stored a commit.
    Committed(Commit),
    /// The outputs, dead letters and commits since the last of these were one transaction.
    TransactionEnded,
    /// The broker stored a new value of one of a partition's counters, to which each successful
    /// call adds one. `id` is that call's record, if it is among the inputs.
    Counted {
        partition: i32,
        counter: Vec<u8>,
        count: u64,
        id: Option<RecordId>,
    },
    Disrupted(Disruption),
    /// A member's count of guest errors so far.
    ErrorsCounted {
        member: Member,
        errors: u64,
    },
    /// A measurement of something with a budget or a deadline, in any unit.
    Sampled {
        what: &'static str,
        used: u64,
        limit: u64,
    },
    /// A member's verdict on its health, and the facts of the time that it covers.
    Health {
        healthy: bool,
        progressed: bool,
        known_cause: bool,
    },
    /// A guest succeeded in using a topic, an origin, a directory or the like.
    Used {
        capability: String,
    },
    /// What a pipeline got of a contended resource that it asked for, beside its share.
    Shared {
        what: &'static str,
        got: u64,
        share: u64,
    },
}

#[derive(Clone, Debug, Default)]
pub struct History {
    pub ordering: Ordering,
    /// The manifest's guarantee. Only what a reader of committed records sees counts as stored.
    pub exactly_once: bool,
    /// The handler counts the records of each key, as [`Event::Counted`] shows.
    pub counts: bool,
    /// In offset order within each partition.
    pub inputs: Vec<Input>,
    /// The capabilities that the manifest grants, named as in [`Event::Used`].
    pub grants: Vec<String>,
    /// In the order in which they happened. Where that is unknown between logs, any order that
    /// keeps each log's own will do, with a commit after the outputs that were stored before it.
    pub events: Vec<Event>,
}

/// The records that must stay in order among themselves.
pub(crate) type Lane<'a> = (i32, Option<&'a [u8]>);

impl History {
    pub fn push(&mut self, event: Event) {
        self.events.push(event);
    }

    pub(crate) fn inputs_by_id(&self) -> HashMap<RecordId, &Input> {
        self.inputs.iter().map(|input| (input.id, input)).collect()
    }

    pub(crate) fn lane<'a>(&self, input: &'a Input) -> Option<Lane<'a>> {
        match self.ordering {
            Ordering::Key => Some((input.id.partition, Some(input.record.key.as_deref()?))),
            Ordering::Partition => Some((input.id.partition, None)),
            Ordering::None => None,
        }
    }

    pub(crate) fn suffered(&self, disruption: Disruption) -> bool {
        self.events
            .iter()
            .any(|e| matches!(e, Event::Disrupted(d) if *d == disruption))
    }

    pub(crate) fn records_calls(&self) -> bool {
        self.events
            .iter()
            .any(|event| matches!(event, Event::CallStarted { .. }))
    }
}
