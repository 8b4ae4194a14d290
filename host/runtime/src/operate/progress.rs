//! How far a group has come on each partition, by its commits and their maps.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use wasmill_core::{Commit, Log, MapRefusal, Metadata, Offset, Partition, Predecessor};
use wasmill_kafka::{Admin, Reader};

use super::{Operator, PATIENCE};
use crate::cluster::{complete, input_partitions, start_offsets};
use crate::manifest::Start;

/// The ages that are not known by then are left out.
const AGES_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Serialize)]
pub struct Overview {
    pub name: String,
    pub group: String,
    pub members: usize,
    pub partitions: Vec<Progress>,
    /// The partitions whose leaders gave no answer.
    pub unanswered: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Progress {
    pub topic: String,
    pub partition: i32,
    pub owner: Option<Owner>,
    pub committed: Option<Offset>,
    pub log_start: Offset,
    /// The last stable offset.
    pub log_end: Offset,
    /// From where a member would begin, to the log's end.
    pub lag: i64,
    /// The lag, less what the map says is done.
    pub backlog: i64,
    /// The unfinished offsets below the highest finished one.
    pub holes: i64,
    pub oldest_offset: Option<Offset>,
    pub oldest_timestamp_ms: Option<i64>,
    pub map_bytes: usize,
    /// Why a member would not believe the map.
    pub map_refused: Option<String>,
    /// The program that made the commit, if its metadata names another than wasmill.
    pub committed_by: Option<Predecessor>,
    /// What is done beyond the committed offset.
    #[serde(skip)]
    pub done: Vec<Range<Offset>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Owner {
    pub member: String,
    pub host: String,
}

impl Operator {
    pub fn overview(&self) -> Result<Overview> {
        self.overview_by(&self.admin)
    }

    pub(super) fn overview_by(&self, admin: &Admin) -> Result<Overview> {
        // A missing output is no reason to show nothing.
        let partitions = input_partitions(&self.manifest.subscription()?, &self.cluster);
        if partitions.is_empty() {
            self.inputs()?;
        }
        let has_leader = |partition: &&Partition| {
            let health = &self.cluster.topics[&*partition.topic];
            (health.iter()).any(|health| health.index == partition.index && health.has_leader)
        };
        let led: Vec<_> = partitions.iter().filter(has_leader).cloned().collect();
        let (members, commits) = thread::scope(|scope| {
            let members = scope.spawn(|| self.members());
            let commits = admin.commits(&partitions);
            (members.join().expect("asking does not panic"), commits)
        });
        let (members, commits) = (members?, complete(commits?, &partitions)?);
        // After the commits, so that no honest map reaches past these ends.
        let logs = admin.logs(&led)?;
        let starts = match self.manifest.input.start {
            start if start != Start::Earliest && commits.values().all(Option::is_none) => {
                start_offsets(admin, &led, start)?
            }
            _ => BTreeMap::new(),
        };
        let mut owners = BTreeMap::new();
        for member in &members {
            let owner = Owner {
                member: member.id.clone(),
                host: member.host.clone(),
            };
            owners.extend(member.partitions.iter().map(|p| (p, owner.clone())));
        }
        let progress = logs.iter().map(|(partition, log)| {
            let start = starts.get(partition).copied();
            Progress {
                owner: owners.remove(partition),
                ..Progress::new(partition, commits[partition].as_ref(), log, start)
            }
        });
        let unanswered = partitions.iter().filter(|p| !logs.contains_key(p));
        Ok(Overview {
            name: self.manifest.name.clone(),
            group: self.manifest.group().to_owned(),
            members: members.len(),
            partitions: progress.collect(),
            unanswered: unanswered.map(Partition::to_string).collect(),
        })
    }

    /// Reads each oldest unfinished record, for its timestamp. After an error, some may be known.
    pub fn date(&self, partitions: &mut [Progress]) -> Result<()> {
        let range = |p: &Progress| (p.name(), p.oldest_offset.unwrap_or(p.log_end)..p.log_end);
        let ranges = partitions.iter().map(range).collect();
        let reader = Reader::firsts(&self.settings, self.manifest.group(), ranges)?;
        let deadline = Instant::now() + AGES_DEADLINE;
        reader.read_all(PATIENCE, |index, record| {
            let progress = &mut partitions[index];
            // If the offset holds no record, the next one may be finished.
            if !(progress.done.iter()).any(|done| done.contains(&record.offset())) {
                progress.oldest_offset = Some(record.offset());
                progress.oldest_timestamp_ms = record.timestamp();
            }
            Ok(match Instant::now() < deadline {
                true => ControlFlow::Continue(()),
                false => ControlFlow::Break(()),
            })
        })
    }
}

impl Progress {
    /// `start` is where a new group would begin, if not at the log's start.
    fn new(
        partition: &Partition,
        commit: Option<&Commit>,
        log: &Log,
        start: Option<Offset>,
    ) -> Self {
        let Range { start: first, end } = log.offsets;
        let committed = commit.map(|commit| commit.position.offset);
        let metadata = commit.map_or(Ok(Metadata::default()), Metadata::of);
        let committed_by = metadata.as_ref().ok().and_then(|found| found.written_by);
        let believed = (metadata.map_err(MapRefusal::from)).and_then(|found| believe(found, log));
        let (mut done, refusal) = match believed {
            Ok(done) => (done, None),
            Err(refusal) => (Vec::new(), Some(refusal)),
        };
        let from = committed.filter(|_| refusal != Some(MapRefusal::OtherTopic));
        let from = from.or(start).unwrap_or(first).max(first).min(end);
        done.retain_mut(|range| {
            range.start = range.start.max(from);
            range.start < range.end
        });
        let finished: i64 = done.iter().map(|range| range.end - range.start).sum();
        let oldest = (done.first()).filter(|range| range.start == from);
        let oldest = oldest.map_or(from, |range| range.end);
        Self {
            topic: partition.topic.to_string(),
            partition: partition.index,
            owner: None,
            committed,
            log_start: first,
            log_end: end,
            lag: end - from,
            backlog: end - from - finished,
            holes: done.last().map_or(0, |last| last.end - from - finished),
            oldest_offset: (oldest < end).then_some(oldest),
            oldest_timestamp_ms: None,
            map_bytes: commit.map_or(0, |commit| commit.metadata.len()),
            map_refused: refusal.map(|refusal| refusal.to_string()),
            committed_by,
            done,
        }
    }

    pub fn name(&self) -> Partition {
        Partition::new(self.topic.as_str(), self.partition)
    }

    /// Where a member would begin.
    pub fn position(&self) -> Offset {
        self.log_end - self.lag
    }

    /// The runs of unfinished offsets below the highest finished one.
    pub fn hole_ranges(&self) -> impl Iterator<Item = Range<Offset>> {
        let ends = [self.position()].into_iter();
        let ends = ends.chain(self.done.iter().map(|done| done.end));
        let holes = ends.zip(&self.done).map(|(from, done)| from..done.start);
        holes.filter(|hole| !hole.is_empty())
    }
}

/// What the metadata calls done, if the log bears it out as far as its ends and id show.
fn believe(metadata: Metadata, log: &Log) -> Result<Vec<Range<Offset>>, MapRefusal> {
    let log_end = log.offsets.end;
    match metadata.reach {
        _ if metadata.map.topic.contradicts(log.topic) => Err(MapRefusal::OtherTopic),
        Some(claimed) if claimed > log_end => Err(MapRefusal::BeyondLogEnd { claimed, log_end }),
        _ => Ok(metadata.map.done),
    }
}
