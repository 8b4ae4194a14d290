//! A history in four numbers.

use std::fmt;

use crate::History;
use crate::promises::{key_order, no_repeats, nothing_lost};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tally {
    pub records: usize,
    /// Inputs with neither all their outputs nor a dead letter.
    pub lost: usize,
    /// Outputs and dead letters beyond their first copy, whether or not a fault excuses them.
    pub repeated: usize,
    /// Outputs that break their key's order. A tail that repeats in order does not.
    pub out_of_order: usize,
}

impl History {
    pub fn tally(&self) -> Tally {
        Tally {
            records: self.inputs.len(),
            lost: nothing_lost::unfinished(self).len(),
            repeated: no_repeats::repeats(self).count(),
            out_of_order: key_order::outputs(self).len(),
        }
    }
}

impl Tally {
    pub fn assert_faultless(self) {
        assert_eq!(
            (self.lost, self.repeated, self.out_of_order),
            (0, 0, 0),
            "{self}"
        );
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            records,
            lost,
            repeated,
            out_of_order,
        } = self;
        write!(
            f,
            "{records} records, {lost} lost, {repeated} repeated, {out_of_order} out of order"
        )
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::*;

    #[test]
    fn counts_each_kind_of_damage() {
        let tally = history("abcc", [1, 1, 3, 2].map(output)).tally();
        assert_eq!((tally.records, tally.lost, tally.repeated), (4, 1, 1));
        assert!(tally.out_of_order > 0);
    }
}
