//! The checkers. Each returns one sentence for each breach that it finds.

pub mod bounded;
pub mod bytes_survive;
pub mod exactly_once;
pub mod grants;
pub mod key_order;
pub mod map_is_a_claim;
pub mod no_repeats;
pub mod nothing_lost;
pub mod ownership;
pub mod stops_are_free;

use std::fmt;

use crate::History;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    NothingLost,
    KeyOrder,
    NoRepeats,
    MapIsAClaim,
    Ownership,
    StopsAreFree,
    BytesSurvive,
    Bounded,
    Grants,
    ExactlyOnce,
}

type Checker = fn(&History) -> Vec<String>;

const CHECKERS: [(Promise, Checker); 10] = [
    (Promise::NothingLost, nothing_lost::check),
    (Promise::KeyOrder, key_order::check),
    (Promise::NoRepeats, no_repeats::check),
    (Promise::MapIsAClaim, map_is_a_claim::check),
    (Promise::Ownership, ownership::check),
    (Promise::StopsAreFree, stops_are_free::check),
    (Promise::BytesSurvive, bytes_survive::check),
    (Promise::Bounded, bounded::check),
    (Promise::Grants, grants::check),
    (Promise::ExactlyOnce, exactly_once::check),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub promise: Promise,
    pub finding: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}: {}", self.promise, self.finding)
    }
}

impl History {
    /// Every breach of a promise by a pipeline that has had the time to finish its input.
    pub fn violations(&self) -> Vec<Violation> {
        let breaches = |(promise, check): (Promise, Checker)| {
            check(self)
                .into_iter()
                .map(move |finding| Violation { promise, finding })
        };
        CHECKERS.into_iter().flat_map(breaches).collect()
    }

    /// Panics with the first few [`violations`](Self::violations), if there are any.
    #[track_caller]
    pub fn assert_promises_kept(&self) {
        let violations = self.violations();
        let first: Vec<_> = violations
            .iter()
            .take(10)
            .map(Violation::to_string)
            .collect();
        let (count, first) = (violations.len(), first.join("\n"));
        assert!(
            count == 0,
            "{count} violations ({}), first:\n{first}",
            self.tally()
        );
    }
}

#[cfg(test)]
mod tests {
    use crate::CallEnd::Succeeded;
    use crate::fixture::*;

    #[test]
    fn a_sound_history_keeps_every_promise() {
        let call = |offset| [started(offset, 1), ended(offset, Succeeded), output(offset)];
        let events = [
            &[granted(1, 1)][..],
            &call(0),
            &call(1),
            &[committed(2, &[])],
        ]
        .concat();
        history("aa", events).assert_promises_kept();
    }

    #[test]
    #[should_panic(expected = "NothingLost: offset 1 of partition 0")]
    fn a_breach_is_reported_under_its_promise() {
        history("aa", [output(0)]).assert_promises_kept();
    }
}
