//! The input records, and what the handler and the broker make of each.

use std::time::Duration;

use fastrand::Rng;
use wasmill_core::{Epoch, Offset, Payload, Slow};
use wasmill_guarantees::RecordId;

use crate::plan::{Plan, pick};

pub const LARGEST_RECORD: usize = 600;

pub struct Simulated;

impl Payload for Simulated {
    type Record = Handle;
    type Outputs = ();
    type Failure = ();
}

/// A record as one assignment fetched it.
#[derive(Clone, Copy, Debug)]
pub struct Handle {
    /// Its place among all records ever written. Offsets are reused after a truncation.
    pub serial: usize,
    pub epoch: Epoch,
    /// It is of a recreated topic, read before the member noticed. It has to run again.
    pub premature: bool,
}

#[derive(Debug)]
pub struct Record {
    pub partition: usize,
    pub offset: Offset,
    pub key: Option<u8>,
    pub bytes: usize,
    pub outputs: u32,
    pub slow: Option<(Slow, Duration)>,
    pub flaw: Option<Flaw>,
    /// The broker would refuse its dead letter.
    pub undeliverable: bool,
    pub failures: u32,
    pub was_throttled: bool,
    /// The log has dropped it, or a bounded job ends before it.
    pub excused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// It fails this many times.
    Flaky(u32),
    Fails,
    /// A batch does not say that it was this record.
    Traps,
    Rejected,
    /// A service asks for patience, once.
    Throttled,
    /// The host knows at once that its outputs cannot be written.
    Unwritable,
    /// The broker refuses its last output, which the host may or may not expect.
    Refused {
        expected: bool,
    },
}

impl Record {
    pub fn draw(rng: &mut Rng, plan: &Plan, partition: usize, offset: Offset) -> Self {
        use Flaw::*;
        let mut among_100 = |share| rng.u8(..100) < share;
        let (slow, fails) = (among_100(plan.slow), among_100(plan.failing));
        let (unwritable, undeliverable) = (among_100(plan.unwritable), among_100(plan.unwritable));
        let millis = match rng.u8(..50) {
            0 => 12_000,
            _ => pick(rng, [2, 10, 10, 50, 400]),
        };
        let kind = pick(rng, [Slow::Waiting, Slow::Waiting, Slow::Computing]);
        let expected = rng.bool();
        let flaw = if unwritable {
            Some(pick(rng, [Unwritable, Refused { expected }]))
        } else {
            fails.then(|| pick(rng, [Flaky(1), Flaky(3), Fails, Traps, Rejected, Throttled]))
        };
        Self {
            partition,
            offset,
            key: (rng.u8(..10) > 0).then(|| rng.u8(..plan.keys)),
            bytes: pick(rng, [0, 100, LARGEST_RECORD]),
            outputs: pick(rng, [1, 1, 1, 1, 0, 3]),
            slow: slow.then_some((kind, Duration::from_millis(millis))),
            flaw,
            undeliverable,
            failures: 0,
            was_throttled: false,
            excused: false,
        }
    }

    pub fn id(&self) -> RecordId {
        RecordId {
            partition: self.partition as i32,
            offset: self.offset,
        }
    }

    pub fn mend(&mut self) {
        self.flaw = None;
        self.undeliverable = false;
    }
}
