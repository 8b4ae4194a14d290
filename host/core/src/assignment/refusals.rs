//! What aborted transactions have shown about a partition's records.
//!
//! A refused message takes its whole transaction with it, so the records run again in the next
//! assignment, and what was learnt has to outlive this one.

use std::collections::BTreeMap;

use crate::Offset;

/// An offset and its leader epoch: after a truncation the offset is another record's.
pub type RecordKey = (Offset, Option<i32>);

pub struct Refusals<F>(BTreeMap<RecordKey, Findings<F>>);

struct Findings<F> {
    /// Its message was in a batch that the broker refused.
    suspect: bool,
    refusal: Option<Refusal<F>>,
}

/// Why a record fails without another call.
#[derive(Clone)]
pub struct Refusal<F> {
    pub failure: F,
    pub attempts: u32,
    pub of_dead_letter: bool,
}

impl<F> Default for Refusals<F> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<F> Refusals<F> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn suspect(&mut self, record: RecordKey) {
        let blank = Findings {
            suspect: false,
            refusal: None,
        };
        self.0.entry(record).or_insert(blank).suspect = true;
    }

    /// Its dead letter, which is another message, is under no suspicion yet.
    pub fn convict(&mut self, record: RecordKey, refusal: Refusal<F>) {
        let findings = Findings {
            suspect: false,
            refusal: Some(refusal),
        };
        self.0.insert(record, findings);
    }

    pub fn is_suspect(&self, record: RecordKey) -> bool {
        self.0.get(&record).is_some_and(|found| found.suspect)
    }

    #[inline]
    pub fn of(&self, record: RecordKey) -> Option<&Refusal<F>> {
        self.0.get(&record)?.refusal.as_ref()
    }

    /// Keeps only the offsets that `is_open`.
    pub fn retain(&mut self, mut is_open: impl FnMut(Offset) -> bool) {
        self.0.retain(|(offset, _), _| is_open(*offset));
    }
}
