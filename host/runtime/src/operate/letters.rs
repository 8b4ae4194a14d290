//! Reads a pipeline's dead letters back.

use std::fmt;
use std::ops::ControlFlow;
use std::str::FromStr;

use anyhow::Result;
use wasmill_core::{Offset, Partition, TopicId};
use wasmill_record::{Record, RecordBuilder};

use super::Operator;
use crate::dead_letter::HEADERS;
use crate::preflight::complete;

/// A letter's place in the dead-letter topic, written `OFFSET` or `PARTITION:OFFSET`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LetterId {
    pub partition: i32,
    pub offset: Offset,
}

pub struct Letter {
    pub id: LetterId,
    pub origin: Partition,
    /// As the handler saw it, with its own offset and timestamp.
    pub record: Record,
    pub failed_ms: i64,
    pub cause: String,
    pub error: String,
    pub attempts: u32,
    pub component: String,
    pub replayed: bool,
}

/// A letter must pass every part that is set.
#[derive(Default)]
pub struct Filter {
    pub ids: Vec<LetterId>,
    pub since_ms: Option<i64>,
    /// The first time that is too late.
    pub until_ms: Option<i64>,
    pub causes: Vec<String>,
    pub key: Option<Vec<u8>>,
    pub with_replayed: bool,
    pub limit: Option<usize>,
}

/// What a reading of the topic has seen besides.
#[derive(Default)]
pub struct Passed {
    /// Letters that were left out only because they have been replayed.
    pub replayed: u64,
    /// Records that are no dead letters of this pipeline.
    pub foreign: u64,
    pub(super) topic: TopicId,
}

impl Operator {
    /// Shows `each` the letters that pass the filter, and keeps none of them.
    pub fn letters(
        &self,
        filter: &Filter,
        mut each: impl FnMut(Letter) -> Result<ControlFlow<()>>,
    ) -> Result<Passed> {
        let (topic, mut passed) = (self.manifest.dead_letter_topic(), Passed::default());
        let Some(health) = self.cluster.topics.get(&topic) else {
            anyhow::bail!(
                "the dead-letter topic `{topic}` does not exist, or this login may not see it. A pipeline creates it when it first starts; for one on a fleet, add --tenant"
            );
        };
        let partitions = health
            .iter()
            .map(|p| Partition::new(topic.as_str(), p.index));
        let partitions: Vec<_> = partitions.collect();
        let logs = complete(self.admin.logs(&partitions)?, &partitions)?;
        let since = filter
            .since_ms
            .map(|ms| self.admin.offsets(&partitions, ms.max(0)));
        let since = since.transpose()?.unwrap_or_default();
        let range = |partition: &Partition| {
            let mut range = logs[partition].offsets.clone();
            if let Some(&first) = since.get(partition) {
                range.start = if first < 0 { range.end } else { first };
            }
            if !filter.ids.is_empty() {
                let own = filter
                    .ids
                    .iter()
                    .filter(|id| id.partition == partition.index);
                let offsets = own.map(|id| id.offset);
                range.start = range
                    .start
                    .max(offsets.clone().min().unwrap_or(Offset::MAX));
                range.end = range.end.min(offsets.max().unwrap_or(0).saturating_add(1));
            }
            (partition.clone(), range)
        };
        passed.topic = logs
            .values()
            .next()
            .map(|log| log.topic)
            .unwrap_or_default();
        let receipts = self.receipts(passed.topic)?;
        let (mut builder, mut count) = (RecordBuilder::default(), 0);
        self.read(partitions.iter().map(range).collect(), |index, stored| {
            let partition = partitions[index].index;
            match Letter::parse(partition, stored, &self.manifest.name, &mut builder) {
                None => passed.foreign += 1,
                Some(letter) if !filter.admits(&letter) => {}
                Some(mut letter) => {
                    letter.replayed = receipts.contains(letter.id);
                    if letter.replayed && !filter.with_replayed {
                        passed.replayed += 1;
                    } else {
                        count += 1;
                        if each(letter)?.is_break() || Some(count) == filter.limit {
                            return Ok(ControlFlow::Break(()));
                        }
                    }
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(passed)
    }
}

impl Filter {
    fn admits(&self, letter: &Letter) -> bool {
        (self.ids.is_empty() || self.ids.contains(&letter.id))
            && self.since_ms.is_none_or(|since| letter.failed_ms >= since)
            && self.until_ms.is_none_or(|until| letter.failed_ms < until)
            && (self.causes.is_empty() || self.causes.contains(&letter.cause))
            && (self.key.as_deref()).is_none_or(|key| letter.record.key() == Some(key))
    }
}

impl Letter {
    /// `None` if the record is no dead letter of that pipeline.
    fn parse(
        partition: i32,
        stored: &Record,
        pipeline: &str,
        builder: &mut RecordBuilder,
    ) -> Option<Self> {
        let place = |name: &[u8]| HEADERS.iter().position(|ours| ours.as_bytes() == name);
        let mut values = [None; HEADERS.len()];
        for (name, value) in stored.headers() {
            if let Some(place) = place(name) {
                values[place] = value.and_then(|value| str::from_utf8(value).ok());
            }
        }
        let [
            topic,
            index,
            offset,
            timestamp,
            cause,
            error,
            attempts,
            component,
            owner,
        ] = values;
        if owner? != pipeline {
            return None;
        }
        let (offset, timestamp) = (
            offset?.parse().ok()?,
            timestamp.and_then(|t| t.parse().ok()),
        );
        let headers = stored.headers().filter(|(name, _)| place(name).is_none());
        Some(Self {
            id: LetterId {
                partition,
                offset: stored.offset(),
            },
            origin: Partition::new(topic?, index?.parse().ok()?),
            record: builder.build(offset, timestamp, stored.key(), stored.value(), headers),
            failed_ms: stored.timestamp().unwrap_or_default(),
            cause: cause?.to_owned(),
            error: error.unwrap_or_default().to_owned(),
            attempts: attempts?.parse().ok()?,
            component: component.unwrap_or_default().to_owned(),
            replayed: false,
        })
    }
}

impl FromStr for LetterId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (partition, offset) = text.split_once(':').unwrap_or(("0", text));
        match (partition.parse(), offset.parse()) {
            (Ok(partition @ 0..), Ok(offset @ 0..)) => Ok(Self { partition, offset }),
            _ => Err("expected an ID as `dead-letters list` shows it, such as 17 or 2:17"),
        }
    }
}

impl fmt::Display for LetterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.partition {
            0 => f.pad(&self.offset.to_string()),
            partition => f.pad(&format!("{partition}:{}", self.offset)),
        }
    }
}
