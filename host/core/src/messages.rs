//! What the core is told, and what it asks for.

use std::ops::Range;
use std::time::Duration;

use crate::{
    Epoch, LaneKey, MapError, Offset, OffsetMap, Partition, Position, Predecessor, RunId, Ticket,
    TopicId,
};

/// The types that pass through the core unread.
pub trait Payload {
    type Record: Clone;
    /// All the outputs of one call.
    type Outputs;
    type Failure: Clone;
}

/// A record as it arrives from the broker.
pub struct Fetched<P: Payload> {
    pub offset: Offset,
    pub leader_epoch: Option<i32>,
    /// `None` is ordered with no other record.
    pub lane: Option<LaneKey>,
    pub bytes: usize,
    pub record: P::Record,
}

/// Records of one partition, in offset order, to be called one after another or as one batch.
pub struct Run<P: Payload> {
    pub id: RunId,
    pub epoch: Epoch,
    pub partition: Partition,
    /// Each record with the number of this attempt, from 1.
    pub calls: Vec<(P::Record, u32)>,
    /// It is one call that is taken to wait on I/O, so the core need not be told when it does.
    pub expects_wait: bool,
}

/// The bundle of effects that one successful call left.
pub struct Effects<P: Payload> {
    pub outputs: P::Outputs,
    pub count: u32,
    pub bytes: usize,
    /// The broker may well refuse one. They then go out one by one, and their lane waits, so that
    /// nothing has to be sent twice.
    pub doubtful: bool,
}

/// A successful call's effects, or the reason why they can never be written.
pub type CallResult<P> = Result<Effects<P>, <P as Payload>::Failure>;

/// What a slow call spends its time on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slow {
    Waiting,
    Computing,
}

/// How a run ended, after its successful calls. Records that it did not reach are handed out again.
pub enum RunEnd<P: Payload> {
    Complete {
        /// Whether its last call waited on I/O.
        waited: bool,
    },
    /// The next record failed.
    Failed(P::Failure, Remedy),
    /// A batch failed without naming a record.
    BatchFailed(P::Failure),
    /// It obeyed an [`Action::Interrupt`].
    Stopped,
    /// The host could not make the call. No record is to blame.
    HostFailed,
}

/// What a failure calls for. A duration replaces the backoff.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    Retry(Option<Duration>),
    /// Try again at no attempt's cost: a service asked for patience.
    Wait(Option<Duration>),
    GiveUp,
}

/// Why the host interrupts a call on purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StopCause {
    Shutdown,
    Revoke,
    Lost,
    Abort,
    Pause,
    Swap,
}

impl StopCause {
    pub const ALL: [Self; 6] = [
        Self::Shutdown,
        Self::Revoke,
        Self::Lost,
        Self::Abort,
        Self::Pause,
        Self::Swap,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Shutdown => "shutdown",
            Self::Revoke => "revoke",
            Self::Lost => "lost",
            Self::Abort => "abort",
            Self::Pause => "pause",
            Self::Swap => "swap",
        }
    }
}

/// One message for the producer.
pub struct Outgoing<'a, P: Payload> {
    pub ticket: Ticket,
    /// The partition that `record` came from.
    pub origin: &'a Partition,
    pub record: &'a P::Record,
    pub content: Content<'a, P>,
    /// It must travel in a batch of its own, so that a refusal is known to be about it.
    pub alone: bool,
}

pub enum Content<'a, P: Payload> {
    Output {
        outputs: &'a P::Outputs,
        index: usize,
    },
    DeadLetter {
        failure: &'a P::Failure,
        attempts: u32,
    },
}

/// The broker's answer to one message.
pub enum Delivery<P: Payload> {
    Acknowledged,
    /// It failed for a reason that may pass.
    Failed,
    /// The broker will never take it, or another message of its batch.
    Refused(P::Failure),
}

/// A partition's progress as the broker stores it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    /// The lowest unfinished offset.
    pub position: Position,
    /// An encoded offset map, if the commit is ours.
    pub metadata: Vec<u8>,
}

impl Commit {
    /// A test of whether it names an offset as done.
    pub fn names_done(&self) -> impl Fn(Offset) -> bool + use<> {
        let lowest_unfinished = self.position.offset;
        let map = OffsetMap::decode(&self.metadata, lowest_unfinished);
        let done = map.map(|map| map.done).unwrap_or_default();
        move |offset| {
            let next = || done.get(done.partition_point(|range| range.end <= offset));
            offset < lowest_unfinished || next().is_some_and(|range| range.start <= offset)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitError {
    MetadataTooLarge,
    /// The group has moved on without this member.
    Fenced,
    Other,
}

/// The answer to [`Action::LookUp`], for one partition.
#[derive(Clone, Debug)]
pub struct Start {
    pub topic: TopicId,
    pub commit: Option<Commit>,
    /// For a bounded job: the first offset that is not to run.
    pub until: Option<Offset>,
}

/// The answer to [`Action::Survey`], for one partition, from its leader.
#[derive(Clone, Debug)]
pub struct Log {
    pub topic: TopicId,
    /// From the log's start to its last stable offset.
    pub offsets: Range<Offset>,
}

/// A step of a rebalance, as the group's client reports it.
#[derive(Clone, Debug)]
pub enum Rebalance {
    Granted(Vec<Partition>),
    /// The group waits for [`Action::Release`].
    Revoked(Vec<Partition>),
    /// Others may own these already. The client still waits for [`Action::Release`].
    Lost(Vec<Partition>),
}

/// Something for the driver to do, in the order given.
pub enum Action<P: Payload> {
    /// Answer a grant, fetching nothing yet.
    Accept(Vec<Partition>),
    /// Answer every open revoke or loss.
    Release(Vec<Partition>),
    /// Leave the group and join it anew with a fresh client. Nothing more is heard from the old
    /// one, not even the answer to a commit.
    Rejoin,
    /// Read the stored commits; answer with [`Core::handle_start`](crate::Core::handle_start).
    /// Asked again while no answer comes. No answer may be given while another member's
    /// transaction holds a commit for the partition.
    LookUp(Vec<(Epoch, Partition)>),
    /// Ask the leaders; answer with [`Core::handle_log`](crate::Core::handle_log). Asked again
    /// while no answer comes.
    Survey(Survey),
    /// Fetch from here on, dropping whatever was prefetched. `None` is the log's start.
    Fetch(Epoch, Partition, Option<Position>),
    /// Stop fetching.
    Halt(Partition),
    /// Answer with [`Core::handle_commit`](crate::Core::handle_commit). One is open at a time.
    /// Under exactly-once it ends the transaction, whose messages have all been acknowledged.
    Commit(Vec<(Partition, Commit)>),
    Interrupt(RunId),
    /// Discard every message that the producers hold, and report on none of them. Under
    /// exactly-once, give up on the transaction too, and do not answer its commit.
    Purge,
    /// Call [`Core::handle_begun`](crate::Core::handle_begun) once a transaction can be written,
    /// and no earlier one of this kind can still commit. Its messages all travel `alone`, or none.
    Begin {
        alone: bool,
    },
    /// The transaction has committed.
    Committed,
    /// Bring the partition's state up to its stored commit, and then call
    /// [`Core::handle_restored`](crate::Core::handle_restored). Only for a stateful pipeline.
    Restore(Epoch, Partition, TopicId),
    /// Drop the state that this assignment has not committed. Only for a stateful pipeline.
    Forget(Epoch),
    Report(Notice<P>),
}

/// A question for the leaders of some partitions.
pub type Survey = Vec<Question>;

#[derive(Clone, Debug)]
pub struct Question {
    pub epoch: Epoch,
    pub partition: Partition,
    /// Tells the answer to this question from one that was asked before the need arose.
    pub(crate) serial: u64,
}

/// Something that an operator should hear of.
pub enum Notice<P: Payload> {
    MapDiscarded(Partition, MapRefusal),
    /// The partition's commit is another program's, and is understood.
    TakingOver(Partition, Predecessor),
    /// The broker refused a map as too long, and this is the limit from now on.
    MapLimitLowered(usize),
    /// The log dropped these offsets before they were finished.
    RecordsLost(Partition, Range<Offset>),
    /// The log no longer holds what was read at these offsets.
    Truncated(Partition, Range<Offset>),
    /// The record has had its last attempt, and this follows.
    GaveUp {
        partition: Partition,
        offset: Offset,
        attempts: u32,
        failure: P::Failure,
        fate: Fate,
    },
    Holding,
    /// The hold has no untried record left to probe with.
    HoldNeedsOperator,
    HoldEnded,
    /// The group moved on while a revoke of these was draining.
    RebalanceAborted(Vec<Partition>),
    Stalled(Partition),
    /// The partition was given up with finished records uncommitted. They will run again.
    Uncommitted(Partition),
    /// A transaction was given up. These partitions start again from their stored commits.
    TransactionAborted(Vec<Partition>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    DeadLetter,
    BlockedKey,
    /// The broker refused its dead letter, which blocks its key.
    DeadLetterRefused,
    PipelineStopped,
}

/// Why commit metadata was not believed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MapRefusal {
    #[error(transparent)]
    Unreadable(#[from] MapError),
    #[error("it claims offsets below {claimed}, but the log ends at {log_end}")]
    BeyondLogEnd { claimed: Offset, log_end: Offset },
    #[error("the log was rewritten from offset {0} after the map was made")]
    Rewritten(Offset),
    #[error("it belongs to an earlier topic of the same name")]
    OtherTopic,
}
