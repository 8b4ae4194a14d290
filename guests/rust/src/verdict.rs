//! A handler's answers.

use crate::Failure;

/// What becomes of a record. It follows anything that the handler emitted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Write it as it is.
    Forward,
    /// Write it with this value.
    Replace(Vec<u8>),
    /// Write it with a null value.
    Tombstone,
    /// Write nothing but what was emitted.
    Skip,
}

/// How much of a batch is done. Only those records' outputs count, and the rest come again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Acknowledgement {
    All,
    /// This many leading records, at no cost to the rest. 0 counts as a retry of the first.
    First(usize),
    /// The records before this index; the one at it failed.
    FailedAt(usize, Failure),
}
