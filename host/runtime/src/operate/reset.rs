//! Moves a group's commits, and clears their maps.

use std::collections::BTreeMap;
use std::ops::Range;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use wasmill_core::{Offset, Partition};
use wasmill_kafka::Admin;

use super::{Operator, Progress};
use crate::cluster::{patiently, start_offsets};
use crate::manifest::Start;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    Start,
    End,
    /// Where it is now, so that only the map goes.
    Committed,
    Time(jiff::Timestamp),
    Offset(Offset),
}

impl FromStr for Destination {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "start" | "earliest" => Ok(Self::Start),
            "end" | "latest" => Ok(Self::End),
            "committed" => Ok(Self::Committed),
            _ => (text.parse().map(Self::Offset))
                .or_else(|_| text.parse().map(Self::Time))
                .map_err(|_| "expected start, end, committed, an offset, or a time such as 2027-01-01T00:00:00Z"),
        }
    }
}

/// A plan, which has changed nothing yet.
#[derive(Serialize)]
pub struct Reset {
    pub moves: Vec<Move>,
    pub members: usize,
    /// The changelogs that hold the state of these partitions. A reset leaves them as they are.
    pub changelogs: Vec<String>,
    /// In a new group, the other partitions' first commits. Left out, they would pass for
    /// partitions that were added later, and begin at their starts.
    #[serde(skip)]
    others: BTreeMap<Partition, Offset>,
}

#[derive(Serialize)]
pub struct Move {
    pub topic: String,
    pub partition: i32,
    pub from: Option<Offset>,
    pub to: Offset,
    /// Finished offsets that will run again.
    pub repeats: i64,
    /// Unfinished offsets that will never run.
    pub skips: i64,
}

impl Operator {
    pub fn plan_reset(
        &self,
        destination: Destination,
        is_meant: impl Fn(&Partition) -> bool,
    ) -> Result<Reset> {
        // This one waits for a killed member's transaction, which could still move a commit.
        let admin = Admin::new(&self.settings, self.manifest.group())?;
        let overview = self.overview_by(&admin)?;
        ensure!(
            overview.unanswered.is_empty(),
            "the cluster gives no answer for {}; try again when they have leaders",
            overview.unanswered.join(", ")
        );
        let is_new = (overview.partitions.iter()).all(|progress| progress.committed.is_none());
        let (meant, others): (Vec<_>, Vec<_>) =
            (overview.partitions.iter()).partition(|progress| is_meant(&progress.name()));
        ensure!(!meant.is_empty(), "the pipeline reads no such partition");
        let names: Vec<_> = meant.iter().map(|progress| progress.name()).collect();
        let times = match destination {
            Destination::Time(time) => start_offsets(&admin, &names, Start::At(time))?,
            _ => BTreeMap::new(),
        };
        let plan = |(progress, name): (&&Progress, &Partition)| {
            let (start, end) = (progress.log_start, progress.log_end);
            let to = match destination {
                Destination::Start => start,
                Destination::End => end,
                Destination::Committed => progress.position(),
                Destination::Time(_) => times[name].clamp(start, end.max(start)),
                Destination::Offset(offset) => offset,
            };
            ensure!(
                (start..=end).contains(&to),
                "{name} has no offset {to}: its log runs from {start} to {end}"
            );
            Ok(Move::new(progress, to))
        };
        let prefix = self.manifest.changelog_prefix();
        let changelog = |name: &Partition| Some(format!("{}.{}", prefix.as_ref()?, name.topic));
        let mut changelogs: Vec<_> = names.iter().filter_map(changelog).collect();
        changelogs.dedup();
        changelogs.retain(|topic| self.cluster.topics.contains_key(topic));
        let others = others.into_iter().filter(|_| is_new);
        Ok(Reset {
            moves: meant.iter().zip(&names).map(plan).collect::<Result<_>>()?,
            members: overview.members,
            changelogs,
            others: others.map(|p| (p.name(), p.position())).collect(),
        })
    }

    /// The broker refuses it, too, if a member has joined since the plan was made.
    pub fn reset(&self, plan: &Reset) -> Result<()> {
        ensure!(
            plan.members == 0,
            "the group `{}` has {} live member(s), which would overwrite the reset. Stop them first; one that was killed counts until its session expires",
            self.manifest.group(),
            plan.members
        );
        let mut offsets = plan.others.clone();
        offsets.extend(plan.moves.iter().map(|step| (step.name(), step.to)));
        // A commit needs this client to have found the coordinator.
        patiently(|| self.admin.commits(&[plan.moves[0].name()]))?;
        (self.admin.commit_first(&offsets))
            .context("cannot commit the new offsets; `wasmill offsets show` tells how they stand")
    }
}

impl Move {
    fn new(progress: &Progress, to: Offset) -> Self {
        let position = progress.position();
        let done_below = |limit: Offset| -> i64 {
            let length = |done: &Range<Offset>| (done.end.min(limit) - done.start).max(0);
            progress.done.iter().map(length).sum()
        };
        Self {
            topic: progress.topic.clone(),
            partition: progress.partition,
            from: progress.committed,
            to,
            repeats: match progress.committed {
                Some(_) => (position - to).max(0) + done_below(Offset::MAX) - done_below(to),
                None => 0,
            },
            skips: (to - position).max(0) - done_below(to),
        }
    }

    pub fn name(&self) -> Partition {
        Partition::new(self.topic.as_str(), self.partition)
    }
}
