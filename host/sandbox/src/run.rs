//! What a caller hands to a handler, and what it gets back.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use wasmill_record::{Outputs, Record, State};

use crate::Failure;

/// Records of one partition, run in order on one instance and completed by prefix. For a batch
/// handler it is one batch.
#[derive(Clone, Debug, Default)]
pub struct Run {
    pub topic: Arc<str>,
    pub partition: i32,
    pub calls: Vec<Call>,
    /// The partition's state, which takes the writes of each record as it succeeds.
    pub state: Option<Arc<dyn State>>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub record: Record,
    /// 1 on the first try.
    pub attempt: u32,
}

/// Interrupts runs on purpose: a spinning guest within a tick, and a waiting one at once.
#[derive(Clone, Debug, Default)]
pub struct Stop(pub(crate) CancellationToken);

impl Stop {
    pub fn trigger(&self) {
        self.0.cancel();
    }

    pub fn is_triggered(&self) -> bool {
        self.0.is_cancelled()
    }
}

/// A call turned out to be slow. From now on the run holds only that call, so that the records
/// behind it can be handed out again.
#[derive(Debug)]
pub struct Waiting {
    /// The outputs of each record before the slow one.
    pub done: Vec<Outputs>,
    /// The call has computed for over a tick, rather than suspended on I/O.
    pub computing: bool,
}

#[derive(Debug)]
pub struct Finish {
    /// The outputs of each finished record, in order, but for those already given in [`Waiting`].
    pub done: Vec<Outputs>,
    pub end: End,
    /// The last call waited on I/O.
    pub waited: bool,
}

#[derive(Debug)]
pub enum End {
    /// Nothing failed. Any records beyond `done` are still to be run, at no attempt's cost.
    Complete,
    /// The record after `done` failed.
    Failed(Failure),
    /// A batch of several records failed in a way that names none of them.
    BatchFailed(Failure),
    Stopped,
    /// No record is to blame.
    HostFailed(anyhow::Error),
}
