//! Numbered records, and the history that they leave in the topics.

use std::collections::HashMap;
use std::ops::Range;

use wasmill_guarantees::{Commit, Input, Ordering, RecordId};

use crate::{Counting, Disruption, Event, History, Pipeline, Record, Stored, Topic, miscounts};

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

/// The group's commits at one moment, and where each output and dead-letter log ended just after.
pub(crate) struct Sighting {
    commits: Vec<Commit>,
    outputs: Vec<i64>,
    dead_letters: Vec<i64>,
}

impl Pipeline {
    /// Notes the commits as they are now, for the history to hold against what was written by now.
    pub fn observe(&self) {
        let ends = |topic: &Topic| {
            (0..topic.partitions())
                .map(|p| topic.offsets(p).end)
                .collect()
        };
        // Read first, so that whatever they cover is in the topics by the time those are asked.
        let commits = self.commits();
        let sighting = Sighting {
            commits,
            outputs: ends(&self.output),
            dead_letters: ends(&self.dead_letters),
        };
        self.sightings.lock().unwrap().push(sighting);
    }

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
            exactly_once: self.is_exactly_once(),
            inputs: self.read_inputs(),
            ..History::default()
        };
        if history.exactly_once {
            self.output.await_stable();
            self.dead_letters.await_stable();
        }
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

        self.observe();
        let sightings = self.sightings.lock().unwrap();
        // What was stored before each sighting and after the one before it, and then the rest.
        let mut spans = vec![Vec::new(); sightings.len() + 1];
        let span = |stored: &Stored, ends: fn(&Sighting) -> &[i64]| {
            sightings.partition_point(|sighting| {
                let end = ends(sighting).get(stored.partition as usize);
                end.is_none_or(|&end| end <= stored.offset)
            })
        };
        self.output.for_each(|stored| {
            spans[span(&stored, |sighting| &sighting.outputs)].push(Event::Output {
                id: origin(&stored),
                index: 0,
                log: stored.partition as u32,
                forwarded: Some(stored.record),
            });
        });
        self.dead_letters.for_each(|stored| {
            spans[span(&stored, |sighting| &sighting.dead_letters)].push(Event::DeadLetter {
                id: origin(&stored),
                stored: Some(stored.record),
            });
        });
        for (span, sighting) in spans.iter_mut().zip(sightings.iter()) {
            span.extend(sighting.commits.iter().cloned().map(Event::Committed));
        }
        history.events.extend(spans.into_iter().flatten());
        history
    }

    /// Prints a tally, and returns the promises that were broken although members were killed and frozen.
    pub fn judge_after_faults(&self, counting: Option<&Counting>) -> Vec<String> {
        let mut history = self.history();
        history.push(Event::Disrupted(Disruption::Replay));
        history.push(Event::Disrupted(Disruption::LateWriter));
        println!("{}", history.tally());
        let mut broken: Vec<_> = history
            .violations()
            .iter()
            .map(ToString::to_string)
            .collect();
        if let Some(Counting { counts, changelog }) = counting {
            let wrong = miscounts(&self.input, counts, changelog);
            println!("{} miscounts", wrong.len());
            broken.extend(wrong);
        }
        broken
    }

    fn read_inputs(&self) -> Vec<Input> {
        let (mut inputs, mut first) = (Vec::new(), 0);
        for topic in self.inputs() {
            inputs.extend(topic.read().into_iter().map(|mut stored| {
                stored.partition += first;
                input(stored)
            }));
            first += topic.partitions();
        }
        inputs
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
