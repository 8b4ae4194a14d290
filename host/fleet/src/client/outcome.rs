//! Waiting for every host to act on a change.

use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;
use tokio::time::{Instant, sleep};
use wasmill_core::Offset;
use wasmill_kafka::Item;

use crate::records::{Phase, Report};
use crate::{Client, Timeline};

/// How often the wait looks at the clock, for hosts that have fallen silent.
const TICK: Duration = Duration::from_millis(250);

/// A change that is in the control topic.
pub struct Receipt {
    pub(super) pipeline: String,
    pub(super) offset: Offset,
    pub(super) goal: Goal,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Run(u64),
    Delete(u64),
    Pause,
    Resume,
}

impl Receipt {
    /// The version that the change is, if it is one.
    pub fn version(&self) -> Option<u64> {
        match self.goal {
            Goal::Run(number) | Goal::Delete(number) => Some(number),
            Goal::Pause | Goal::Resume => None,
        }
    }
}

/// How a pipeline stands once a change has taken effect.
#[derive(Serialize)]
pub struct Outcome {
    pub pipeline: String,
    pub version: u64,
    /// `running`, `paused` or `deleted`.
    pub state: &'static str,
    pub hosts: Vec<String>,
    /// If a deploy started a new group, about how many records awaited it.
    pub backlog: Option<u64>,
}

impl Client {
    /// Waits until every live host has acted on the change. `on_backlog` is called once a host has
    /// found the group to be new.
    pub async fn outcome(
        &mut self,
        receipt: &Receipt,
        patience: Duration,
        on_backlog: impl FnOnce(u64),
    ) -> Result<Outcome> {
        let (began, name) = (Instant::now(), &receipt.pipeline);
        let (mut backlog, mut on_backlog) = (None, Some(on_backlog));
        let mut timeline = self.timeline(name)?;
        loop {
            let version = wanted(receipt, &timeline)?;
            let mut laggards = Vec::new();
            for report in self.hosts() {
                let standing = report.pipelines.get(name);
                let is_its = |version_there| receipt.goal == Goal::Run(version_there);
                let standing = standing.filter(|standing| standing.version.is_some_and(is_its));
                backlog = backlog.or(standing.and_then(|standing| standing.backlog));
                if !has_acted(report, receipt, &timeline, version)? {
                    laggards.push(report.host.as_str());
                }
            }
            if let Some(records) = backlog
                && let Some(tell) = on_backlog.take()
            {
                tell(records);
            }
            let hosts: Vec<_> = self.hosts().map(|report| report.host.clone()).collect();
            if hosts.is_empty() && matches!(receipt.goal, Goal::Run(_)) {
                bail!("version {version} of `{name}` is stored, but no host is left to run it");
            }
            if laggards.is_empty() {
                return Ok(Outcome {
                    pipeline: name.clone(),
                    version,
                    state: timeline.state(),
                    hosts,
                    backlog,
                });
            }
            if began.elapsed() > patience {
                bail!(
                    "the change to `{name}` is stored, but has not yet taken effect on {}; `wasmill list` shows how it stands",
                    laggards.join(", ")
                );
            }
            tokio::select! {
                () = self.hosts.hear() => {}
                item = self.control.next() => if let Item::Record(record) = item {
                    _ = self.catalog.apply(&record);
                    timeline = self.timeline(name)?;
                },
                () = sleep(TICK) => {}
            }
        }
    }
}

/// The version that the hosts should come to, unless the control topic says by now that they won't.
fn wanted(receipt: &Receipt, timeline: &Timeline) -> Result<u64> {
    let name = &receipt.pipeline;
    let current = timeline.current().map(|entry| entry.version.number);
    let now_wanted = current.unwrap_or(timeline.newest().number);
    let Some(number) = receipt.version() else {
        if timeline.paused != (receipt.goal == Goal::Pause) {
            bail!("another change to `{name}` has undone this one");
        }
        return Ok(now_wanted);
    };
    if let Some(bad) = timeline.find(number).and_then(|entry| entry.bad.as_ref()) {
        let sequel = current.map_or(String::new(), |n| format!(", so version {n} runs instead"));
        bail!(
            "version {number} of `{name}` failed on {}{sequel}: {}",
            bad.host,
            bad.reason
        );
    }
    if now_wanted != number {
        bail!("version {number} of `{name}` was replaced by {now_wanted} before it took effect");
    }
    Ok(number)
}

fn has_acted(report: &Report, receipt: &Receipt, timeline: &Timeline, wanted: u64) -> Result<bool> {
    if report.read_to <= receipt.offset {
        return Ok(false);
    }
    let Some(standing) = report.pipelines.get(&receipt.pipeline) else {
        return Ok(timeline.current().is_none());
    };
    if receipt.goal == Goal::Pause {
        return Ok(matches!(standing.state, Phase::Paused | Phase::Failed));
    }
    if let Some(failure) = (standing.failure.as_ref()).filter(|f| f.version == wanted) {
        let (name, host) = (&receipt.pipeline, &report.host);
        bail!(
            "version {wanted} of `{name}` failed on {host}: {}",
            failure.reason
        );
    }
    let settled = match timeline.paused {
        true => standing.state == Phase::Paused,
        false => matches!(standing.state, Phase::Running | Phase::Holding),
    };
    Ok(settled && standing.version == Some(wanted))
}

impl Timeline {
    /// What the tenant has asked for.
    pub fn state(&self) -> &'static str {
        match self.current() {
            _ if self.is_deleted() => "deleted",
            None => "failed",
            Some(_) if self.paused => "paused",
            Some(_) => "running",
        }
    }
}
