//! An upper bound on a map's size that holds however the unfinished records end.
//!
//! The encoder picks its shortest form, so the size of any one form is a bound. This one codes
//! unfinished runs at order 0 and done runs at one fixed order, and charges:
//!
//! - each done run its code, and 1 bit for the start of the unfinished run before it;
//! - each further unfinished record the most that it can add: 2 bits for lengthening a run of
//!   either kind, or half of a lone done record and the lone hole that must follow it.
//!
//! Finishing a record never raises the true worst case, so a bound stays valid until the next
//! record is started.

use std::ops::Range;

use super::codes::Order;
use crate::Offset;

/// For the first run's extra length, and for a gap that closes the map with no record after it.
const RESERVE_BITS: u64 = 48;

#[derive(Clone, Copy, Debug)]
pub struct SizeBound {
    order: Order,
    bits: u64,
}

impl Default for SizeBound {
    fn default() -> Self {
        Self::of(&[], 0)
    }
}

impl SizeBound {
    /// The tightest bound for these done ranges among `unfinished` records.
    pub fn of(done: &[Range<Offset>], unfinished: u64) -> Self {
        let followers = unfinished.saturating_sub(done.len() as u64);
        let at = |order: Order| {
            let runs = done.iter().map(|run| run_bits(order, run));
            let bits = RESERVE_BITS + runs.sum::<u64>() + followers * record_bits(order);
            Self { order, bits }
        };
        let bounds = Order::all().map(at);
        bounds
            .min_by_key(|bound| bound.bits)
            .expect("there are orders")
    }

    /// The bound after one more record starts, behind `gap`, which holds nothing unfinished.
    #[inline]
    pub fn with_record(mut self, gap: Range<Offset>) -> Self {
        self.bits += record_bits(self.order);
        if !gap.is_empty() {
            self.bits += run_bits(self.order, &gap) + 1;
        }
        self
    }

    pub fn bits(self) -> u64 {
        self.bits
    }
}

fn run_bits(order: Order, run: &Range<Offset>) -> u64 {
    1 + order.cost(run.end.abs_diff(run.start))
}

#[inline]
fn record_bits(order: Order) -> u64 {
    u64::from(order.0 + 2).div_ceil(2).max(2)
}
