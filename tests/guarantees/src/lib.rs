//! One checker for each of wasmill's promises.
//!
//! A test records what it can see as a [`History`]. A simulation sees every call and commit; a test
//! on a real broker sees little more than the topics. Each checker judges the events that are
//! there, so the same code serves both.

#[cfg(test)]
mod fixture;
mod history;
pub mod promises;
mod record;
mod tally;

pub use history::{CallEnd, Commit, Disruption, Event, History, Input, Member, Ordering, RecordId};
pub use promises::{Promise, Violation};
pub use record::{Header, Record};
pub use tally::Tally;
