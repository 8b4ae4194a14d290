//! Finds the dead letters whose replay could overwrite newer data.

use std::collections::HashMap;
use std::fmt;
use std::ops::ControlFlow;

use anyhow::Result;
use wasmill_core::{Offset, Partition};
use wasmill_record::Record;

use super::{Chosen, Operator};
use crate::cluster::input_partitions;
use crate::manifest::Ordering;

/// The most offsets of the input that one replay searches.
const LONGEST_SEARCH: i64 = 10_000_000;

/// Why a later record of a letter's key may already have run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overtaken {
    By(Offset),
    /// The input no longer holds the record, so what followed it may be gone too.
    Gone,
    TooFarBack,
}

impl Operator {
    /// Marks the letters, which are in the order of their origins. A later record that is among
    /// them overtakes nothing, as it will be replayed later too.
    pub(super) fn find_overtaken(&self, letters: &mut [Chosen]) -> Result<()> {
        let ordering = self.manifest.processing.ordering;
        let mut inputs = input_partitions(&self.manifest.subscription()?, &self.cluster);
        inputs.sort();
        let mut searches: Vec<_> = (letters
            .chunk_by_mut(|a, b| a.letter.origin == b.letter.origin))
        .filter_map(|letters| Search::new(letters, ordering))
        .collect();
        searches.retain(|search| inputs.binary_search(search.origin()).is_ok());
        let origins: Vec<_> = searches.iter().map(|s| s.origin().clone()).collect();
        let logs = crate::cluster::complete(self.admin.logs(&origins)?, &origins)?;
        let (mut ranges, mut budget) = (Vec::new(), LONGEST_SEARCH);
        for (search, origin) in searches.iter_mut().zip(origins) {
            let log = logs[&origin].offsets.clone();
            let nearest = (log.end - budget).max(log.start);
            let mut first = log.end;
            for chosen in search.letters.iter_mut().filter(|c| c.overtaken.is_some()) {
                match chosen.letter.record.offset() {
                    offset if !log.contains(&offset) => {}
                    offset if offset < nearest => chosen.overtaken = Some(Overtaken::TooFarBack),
                    offset => first = first.min(offset),
                }
            }
            budget -= log.end - first;
            ranges.push((origin, first..log.end));
        }
        self.read(ranges, |index, record| {
            searches[index].meet(record);
            Ok(ControlFlow::Continue(()))
        })
    }
}

/// One input partition's letters.
struct Search<'a> {
    letters: &'a mut [Chosen],
    ordering: Ordering,
    /// By lane, those that have been met in the input and that nothing has overtaken yet.
    leading: HashMap<Vec<u8>, Vec<usize>>,
}

impl<'a> Search<'a> {
    /// `None` if no order is promised for any of them.
    fn new(letters: &'a mut [Chosen], ordering: Ordering) -> Option<Self> {
        for chosen in &mut *letters {
            chosen.overtaken = lane(&chosen.letter.record, ordering).map(|_| Overtaken::Gone);
        }
        let is_needed = letters.iter().any(|chosen| chosen.overtaken.is_some());
        is_needed.then(|| Self {
            letters,
            ordering,
            leading: HashMap::new(),
        })
    }

    fn origin(&self) -> &Partition {
        &self.letters[0].letter.origin
    }

    fn meet(&mut self, record: &Record) {
        let Some(lane) = lane(record, self.ordering) else {
            return;
        };
        let offset = record.offset();
        let index = (self.letters).partition_point(|c| c.letter.record.offset() < offset);
        // A topic that was made again has other records at the same offsets.
        let is_it = |own: &Record| {
            (own.offset(), own.key(), own.value()) == (offset, record.key(), record.value())
        };
        match self.letters.get_mut(index) {
            Some(chosen) if is_it(&chosen.letter.record) => {
                chosen.overtaken = None;
                self.leading.entry(lane.to_vec()).or_default().push(index);
            }
            _ => {
                for index in self.leading.remove(lane).unwrap_or_default() {
                    self.letters[index].overtaken = Some(Overtaken::By(offset));
                }
            }
        }
    }
}

fn lane(record: &Record, ordering: Ordering) -> Option<&[u8]> {
    match ordering {
        Ordering::Key => record.key(),
        Ordering::Partition => Some(&[]),
        Ordering::None => None,
    }
}

impl fmt::Display for Overtaken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::By(offset) => write!(f, "overtaken by offset {offset}"),
            Self::Gone => f.write_str("maybe overtaken: the input no longer holds it"),
            Self::TooFarBack => f.write_str("maybe overtaken: it is too far back to search from"),
        }
    }
}
