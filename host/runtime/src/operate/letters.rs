//! Reads a pipeline's dead letters back.

use std::ops::ControlFlow;

use anyhow::{Context, Result};
use wasmill_core::{Offset, Partition, TopicId};
use wasmill_record::RecordBuilder;

use super::receipts::Receipts;
use super::{Letter, LetterId, Operator};
use crate::cluster::{complete, patiently};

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

    /// Waits for a replay's open transaction, as that may yet commit.
    pub(super) fn receipts(&self, dead_letters: TopicId) -> Result<Receipts> {
        let (topic, mut receipts) = (self.manifest.receipt_topic(), Receipts::default());
        let shape = self.admin.shapes([topic.as_str()])?.remove(&topic);
        let indexes = 0..shape.map_or(0, |shape| shape.partitions as i32);
        let partitions: Vec<_> = indexes.map(|i| Partition::new(topic.as_str(), i)).collect();
        let extents = patiently(|| complete(self.admin.extents(&partitions)?, &partitions))?;
        self.read(extents.into_iter().collect(), |_, record| {
            let added = receipts.add(dead_letters, record.value().unwrap_or_default());
            added.map(ControlFlow::Continue).with_context(|| {
                let offset = record.offset();
                format!("offset {offset} of `{topic}` is no receipt that this release can read, so what has been replayed is unknown")
            })
        })?;
        Ok(receipts)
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
