//! How far a run has come: the records that are done, and the effects of the call in progress.
//!
//! Two parties need it in turns: the guest's imports while the guest runs, and the supervisor
//! while the guest is suspended. It cannot live in the store, which a suspended call still
//! borrows, and a lock would be taken for every record. So the supervisor lends it to the thread
//! for the length of each poll.

use std::cell::RefCell;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use tokio::time::Instant;
use wasmill_record::{Output, Outputs, Record};

use crate::bindings::Input;
use crate::capabilities::http::Throttle;
use crate::capabilities::state::{self, Drafts};
use crate::codec::Translate;
use crate::{Call, Failure, FailureKind, Run, Settings};

/// A run ends once its outputs pass this, so that they are written rather than piled up.
const MAX_RUN_BYTES: u64 = 1 << 20;

thread_local! {
    static LENT: RefCell<Progress> = RefCell::default();
}

/// Reaches the progress of the run that this thread is polling.
///
/// Never inlined: a guest may resume on another thread, and its caller must not have kept the
/// address of the last one's variable.
#[inline(never)]
pub fn with<R>(visit: impl FnOnce(&mut Progress) -> R) -> R {
    LENT.with_borrow_mut(visit)
}

#[derive(Default)]
pub struct Progress {
    pub run: Arc<Run>,
    batch: bool,
    /// The records that are still to be answered. A call covers the first, or a batch's all.
    pending: Range<usize>,
    /// The guest has been given the first of `pending`.
    handed_out: bool,
    pub done: Vec<Outputs>,
    done_bytes: u64,
    /// The outputs so far of each record in the current call.
    staged: SmallVec<[Outputs; 1]>,
    pub staged_bytes: u64,
    drafts: Drafts,
    pub codec: Option<Box<dyn Translate>>,
    /// Boxed, so that a quick and quiet call has nothing to reset.
    notes: Option<Box<Notes>>,
    /// Why the record after `done` failed, by the guest's own word.
    pub failure: Option<Failure>,
    /// The guest is suspended because a tick passed, not for I/O.
    pub yielded: bool,
    /// It was last suspended for I/O.
    pub rested: bool,
}

/// What is known of a call that is slow, or does more than emit.
#[derive(Default)]
pub struct Notes {
    /// When it was first seen suspended, which is within a tick of its start.
    pub seen: Option<Instant>,
    pub log_bytes: u64,
    pub stderr: String,
    pub throttle: Throttle,
}

impl Progress {
    pub fn new(run: Arc<Run>, batch: bool) -> Self {
        let records = run.calls.len();
        Self {
            run,
            batch,
            pending: 0..records,
            done: Vec::with_capacity(records),
            staged: smallvec::smallvec![Outputs::new(); if batch { records } else { 1 }],
            ..Self::default()
        }
    }

    /// Lets the run's calls use state, if the settings grant it.
    pub fn grant_state(&mut self, settings: &Settings) {
        if settings.grants.state {
            self.drafts = Drafts::new(&self.run, settings);
            if self.batch {
                self.pending.end = state::batch_length(&self.run.calls);
            }
        }
    }

    /// Lets [`with`] reach this while `poll` runs.
    pub fn lend<R>(&mut self, poll: impl FnOnce() -> R) -> R {
        with(|lent| mem::swap(lent, self));
        let result = poll();
        with(|lent| mem::swap(lent, self));
        result
    }

    pub fn is_batch(&self) -> bool {
        self.batch
    }

    /// Whether there is a record that the guest owes an answer for.
    pub fn in_call(&self) -> bool {
        !self.pending.is_empty()
    }

    pub fn notes(&mut self) -> &mut Notes {
        self.notes.get_or_insert_default()
    }

    /// Leaves `time` out of the current call's age.
    pub fn excuse(&mut self, time: std::time::Duration) {
        if let Some(seen) = self.notes.as_mut().and_then(|notes| notes.seen.as_mut()) {
            *seen += time;
        }
    }

    /// The records of the current call, and those that the run has after them.
    #[inline]
    pub fn unanswered(&self) -> &[Call] {
        &self.run.calls[self.pending.clone()]
    }

    /// The records of the current call.
    #[inline]
    pub fn calls(&self) -> &[Call] {
        let pending = self.unanswered();
        &pending[..pending.len().min(self.staged.len())]
    }

    #[inline]
    pub fn record(&self, index: u32) -> Result<&Record, Failure> {
        let calls = self.calls();
        let call = calls.get(index as usize).ok_or_else(|| {
            let records = calls.len();
            FailureKind::Trap.because(format!(
                "the handler asked for record {index} of a call that has {records}"
            ))
        })?;
        Ok(&call.record)
    }

    /// A record of the current call, and the call's drafts of state.
    pub fn drafts(&mut self, index: u32) -> Result<(&Record, &mut Drafts), Failure> {
        self.record(index)?;
        let call = &self.run.calls[self.pending.start + index as usize];
        Ok((&call.record, &mut self.drafts))
    }

    /// Makes the guest owe an answer for the current call, and returns whether there is one.
    #[inline]
    pub fn hand_out(&mut self) -> bool {
        self.handed_out = self.in_call();
        self.handed_out
    }

    /// The records of the current call, as the guest gets them.
    pub fn inputs(&self) -> impl Iterator<Item = Input> {
        self.calls().iter().map(|Call { record, attempt }| Input {
            partition: self.run.partition,
            offset: record.offset(),
            timestamp: record.timestamp(),
            attempt: *attempt,
            key: record.key().map(<[u8]>::to_vec),
            value: record.value().map(<[u8]>::to_vec),
        })
    }

    pub fn is_handed_out(&self) -> bool {
        self.handed_out
    }

    /// `index` must be one that [`Self::record`] accepts.
    #[inline]
    pub fn stage(&mut self, index: u32, output: Output, bytes: u64) {
        self.staged[index as usize].push(output);
        self.staged_bytes += bytes;
    }

    /// Ends the current call: its first `records` records are done, and their outputs count.
    #[inline]
    pub fn succeed(&mut self, records: usize) {
        (self.done).extend(self.staged[..records].iter_mut().map(mem::take));
        self.done_bytes += mem::take(&mut self.staged_bytes);
        if !self.drafts.is_empty() {
            let calls = &self.run.calls[self.pending.start..][..records];
            self.done_bytes += self.drafts.keep(calls);
        }
        self.pending.start += records;
        self.handed_out = false;
        if self.batch || self.done_bytes > MAX_RUN_BYTES {
            self.end_now();
        }
        // The rest of a batch may yet fail, and its notes say how.
        if !self.batch {
            self.notes = None;
        }
    }

    /// Ends the run with the failure of the record after `done`.
    pub fn fail(&mut self, failure: Failure) {
        self.failure = Some(failure);
        self.handed_out = false;
        self.end_now();
    }

    /// Starts no more calls. Only for use between them.
    pub fn end_now(&mut self) {
        self.pending.end = self.pending.start;
    }

    /// Leaves the run at most `records` to answer.
    pub fn end_after(&mut self, records: usize) {
        self.pending.end = self.pending.end.min(self.pending.start + records);
    }

    /// Starts no call after the current one.
    pub fn end_after_call(&mut self) {
        self.pending.end = self.pending.start + self.calls().len();
    }
}
