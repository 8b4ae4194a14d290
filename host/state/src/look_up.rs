//! Reads one key's committed state from the changelog, with no pipeline.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use wasmill_core::Partition;
use wasmill_kafka::Reader;
use wasmill_record::{Values, now_ms};

use crate::{Changelogs, Entry, Origin};

/// Longer than a killed member's open transaction holds up a reader.
const PATIENCE: Duration = Duration::from_secs(60);

/// The key's unexpired values in each partition that has any. Only the input's producers know which
/// partition a key goes to, so all are read unless one is named.
pub fn look_up(
    changelogs: &Changelogs,
    input: &str,
    only: Option<i32>,
    key: &[u8],
) -> Result<BTreeMap<i32, Values>> {
    let (admin, topic) = (&changelogs.admin, changelogs.topic(input));
    let shapes = admin.shapes([input, &topic])?;
    let shape = shapes.get(&topic).with_context(|| {
        format!("there is no changelog `{topic}`: the pipeline has not run on `{input}`, or this login may not see it")
    })?;
    let id = shapes.get(input).map(|input| input.id).unwrap_or_default();
    let origin = Origin::new(id, shape.partitions);
    let all = (0..shape.partitions as i32).filter(|index| only.is_none_or(|only| only == *index));
    let partitions: Vec<_> = all.map(|index| Partition::new(&*topic, index)).collect();
    let count = shape.partitions;
    ensure!(
        !partitions.is_empty(),
        "`{topic}` has no such partition: it has {count}, from 0"
    );
    let logs = admin.extents(&partitions)?;
    ensure!(
        logs.len() == partitions.len(),
        "some partitions of `{topic}` have no leader; try again"
    );

    let ranges = logs.into_iter().collect();
    let reader = Reader::open(&changelogs.settings, &changelogs.group, ranges)?;
    let mut found = BTreeMap::new();
    reader.read_all(PATIENCE, |index, record| {
        if record.key() == Some(key) {
            found.insert(partitions[index].index, record.value().map(Vec::from));
        }
        Ok(ControlFlow::Continue(()))
    })?;
    let mut state = BTreeMap::new();
    for (index, bytes) in found {
        let entry = bytes.as_deref().map(Entry::decode).transpose();
        let entry = entry.with_context(|| format!("cannot read the entry in {topic}[{index}]"))?;
        let values = entry.map(|entry| entry.values_for(origin).unexpired(now_ms));
        state.extend(values.filter(|all| !all.is_empty()).map(|all| (index, all)));
    }
    Ok(state)
}
