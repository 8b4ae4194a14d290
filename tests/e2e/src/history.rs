//! Numbered records, and the history that they leave in the topics.

use std::collections::HashMap;
use std::ops::Range;

use wasmill_guarantees::{Input, Ordering, RecordId};

use crate::{Event, History, Pipeline, Record, Stored};

/// Records whose values are these numbers, dealt round `keys` keys.
pub fn numbered(numbers: Range<u64>, keys: u64) -> impl Iterator<Item = Record> {
    numbers.map(move |n| Record::new(format!("key-{}", n % keys), n.to_string()))
}

/// A numbered record that tells the puppet what to do, or to forward it if `order` is empty.
pub fn obeying(number: u64, key: &str, order: &str) -> Record {
    let record = Record::new(key, number.to_string());
    match order {
        "" => record,
        _ => record.with_header("do", order),
    }
}

/// The number that a record's value starts with.
pub fn number(record: &Record) -> u64 {
    let digits = record
        .value
        .iter()
        .flatten()
        .take_while(|byte| byte.is_ascii_digit());
    let number = digits.fold(None, |n, digit| {
        Some(n.unwrap_or(0) * 10 + u64::from(digit - b'0'))
    });
    number.unwrap_or_else(|| panic!("{record:?} has no number"))
}

impl Pipeline {
    /// What the topics and the group show now, for an input whose records have distinct numbers
    /// and a handler that forwards them, skips them or fails.
    pub fn history(&self) -> History {
        let mut history = History {
            ordering: match self
                .get("processing.ordering")
                .and_then(|value| value.as_str())
            {
                Some("partition") => Ordering::Partition,
                Some("none") => Ordering::None,
                _ => Ordering::Key,
            },
            inputs: self.input.read().into_iter().map(input).collect(),
            ..History::default()
        };
        let ids: HashMap<_, _> = history
            .inputs
            .iter()
            .map(|i| (number(&i.record), i.id))
            .collect();
        assert_eq!(
            ids.len(),
            history.inputs.len(),
            "the inputs' numbers are not distinct"
        );
        let origin = |stored: &Stored| match ids.get(&number(stored)) {
            Some(&id) => id,
            None => panic!("{stored:?} comes from no input"),
        };

        // Read first, so that whatever they cover is in the topics by the time those are read.
        let commits = self.commits();
        self.output.for_each(|stored| {
            history.push(Event::Output {
                id: origin(&stored),
                index: 0,
                log: stored.partition as u32,
                forwarded: Some(stored.record),
            });
        });
        self.dead_letters.for_each(|stored| {
            history.push(Event::DeadLetter {
                id: origin(&stored),
                stored: Some(stored.record),
            });
        });
        history
            .events
            .extend(commits.into_iter().map(Event::Committed));
        history
    }
}

fn input(
    Stored {
        partition,
        offset,
        record,
    }: Stored,
) -> Input {
    let order = record.header("do");
    Input {
        id: RecordId { partition, offset },
        outputs: u32::from(order != Some("skip")),
        may_fail: order.is_some_and(|order| order != "skip"),
        record,
    }
}
