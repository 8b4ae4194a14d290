//! Replays dead letters by writing their records to the input again.
//!
//! The partition's owner then runs them, so this is the way for a pipeline with state. Each is a new
//! record, which the input's other consumers see too.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use tokio::runtime::Handle;
use wasmill_kafka::TopicAdmin;
use wasmill_record::Output;

use super::replay::LOT;
use super::{Letter, Operator, Replay};

impl Operator {
    /// Tells `each` of a letter once its record is in the partition that it came from, and that is
    /// remembered.
    pub fn requeue(&self, plan: &Replay, mut each: impl FnMut(&Letter)) -> Result<()> {
        let inputs = BTreeSet::from_iter(self.inputs()?);
        let mut topics = Vec::from_iter(inputs.iter().map(|input| input.topic.to_string()));
        topics.dedup();
        let mut routed = Vec::new();
        for chosen in &plan.letters {
            let Letter { id, origin, .. } = &chosen.letter;
            let topic = topics.iter().position(|topic| **topic == *origin.topic);
            let topic = topic.filter(|_| inputs.contains(origin)).with_context(|| {
                let (topic, index) = (&origin.topic, origin.index);
                format!("nothing was replayed: letter {id} is from {topic}[{index}], which the pipeline does not read")
            })?;
            routed.push((topic, chosen));
        }
        let admin = TopicAdmin::new(&self.settings, &self.cluster)?;
        let limits = Handle::current().block_on(admin.limits(&topics));
        let batch_limit = limits.values().map(|limits| limits.max_bytes).min();
        let mut writer = self.writer(plan, &topics, batch_limit.unwrap_or(usize::MAX))?;
        let as_it_was = Output::default();
        for lot in routed.chunks(LOT.0) {
            let mut store = || {
                for &(topic, chosen) in lot {
                    let Letter { origin, record, .. } = &chosen.letter;
                    writer.send_to(topic, Some(origin.index), &as_it_was.resolve(record))?;
                }
                let letters = lot.iter().map(|&(_, chosen)| chosen);
                plan.remember(letters, topics.len(), &mut writer)
            };
            store().with_context(|| lot[0].1.stopped_here())?;
            lot.iter().for_each(|(_, chosen)| each(&chosen.letter));
        }
        Ok(())
    }
}
