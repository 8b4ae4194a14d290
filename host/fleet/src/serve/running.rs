//! A pipeline that has started, and the versions that it goes through.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use tokio::task::JoinSet;
use tokio::time::{Duration, Instant, timeout};
use tracing::{error, info};
use wasmill_runtime::{Fallback, PartitionStatus, Pipeline, Status, TrialOutcome};
use wasmill_sandbox::Handler;

use super::workshop::{Plan, Workshop};
use crate::config::Terms;
use crate::records::{Committed, Version};

/// Beyond the drain. A pipeline that takes longer to end is stuck, and is left behind.
const STOP_DEADLINE: Duration = Duration::from_secs(15);

/// A version that is ready to be called.
#[derive(Clone)]
pub struct Loaded {
    pub plan: Plan,
    pub handler: Handler,
    /// Those under which the plan was last found to hold.
    pub terms: Arc<Terms>,
}

pub struct Running {
    pub pipeline: Pipeline,
    pub current: Loaded,
    pub started: Instant,
    paused: bool,
    /// At most one trial's outcome, with what the pipeline falls back on, if anything.
    trial: JoinSet<(TrialOutcome, Option<Loaded>)>,
}

pub enum News {
    Ended(Result<()>),
    /// The version with this number has failed its trial.
    FailedTrial(u64, String),
}

impl Loaded {
    /// `None` if `next` has no trial after this. Only a newer version on the same terms has one,
    /// and only on the same input: this one's requests must not be made for another's records.
    fn fallback_for(&self, next: &Loaded) -> Option<Fallback> {
        let (own, other) = (&self.plan.manifest, &next.plan.manifest);
        let has_trial = self.plan.version.number < next.plan.version.number
            && self.terms == next.terms
            && own.input == other.input;
        let stands_in = own.output == other.output && own.allow.state == other.allow.state;
        has_trial.then_some(if stands_in {
            Fallback::Previous
        } else {
            Fallback::Hold
        })
    }
}

impl Running {
    /// Starts paused, so that nothing runs before it is known to be wished. `replaced` is what the
    /// last pipeline ran.
    pub async fn start(
        workshop: &Workshop,
        next: Loaded,
        replaced: Option<Loaded>,
    ) -> Result<Self> {
        let fallback = (replaced.as_ref()).and_then(|replaced| replaced.fallback_for(&next));
        let mut first = fallback.and(replaced).unwrap_or(next.clone());
        first.plan.manifest = next.plan.manifest.clone();
        let mut running = Self {
            pipeline: workshop.start(&first.plan, first.handler.clone()).await?,
            current: first,
            started: Instant::now(),
            paused: true,
            trial: JoinSet::new(),
        };
        if fallback.is_some() {
            running.swap_with(next, fallback).await?;
        }
        Ok(running)
    }

    pub fn version(&self) -> &Arc<Version> {
        &self.current.plan.version
    }

    pub fn set_paused(&mut self, paused: bool) {
        match (std::mem::replace(&mut self.paused, paused), paused) {
            (false, true) => self.pipeline.pause(),
            (true, false) => self.pipeline.resume(),
            _ => {}
        }
    }

    /// Whether it does all that the plan says already, and can go on as it is under these terms.
    pub fn adopts(&mut self, plan: &Plan, terms: &Arc<Terms>) -> bool {
        // A trial could fall back on a handler that has what new terms withdraw.
        let adopts =
            self.current.plan == *plan && (self.trial.is_empty() || self.current.terms == *terms);
        if adopts {
            self.current.terms = terms.clone();
        }
        adopts
    }

    pub fn can_swap_to(&self, plan: &Plan) -> bool {
        let keys = self.current.plan.manifest.restart_keys(&plan.manifest);
        keys.is_empty()
    }

    pub async fn swap(&mut self, next: Loaded) -> Result<()> {
        let fallback = self.current.fallback_for(&next);
        self.swap_with(next, fallback).await
    }

    async fn swap_with(&mut self, next: Loaded, fallback: Option<Fallback>) -> Result<()> {
        self.trial = JoinSet::new();
        let (manifest, handler) = (&next.plan.manifest, next.handler.clone());
        if let Some(fallback) = fallback {
            let length = next.terms.upkeep.trial;
            let trial = self
                .pipeline
                .swap_on_trial(manifest, handler, length, fallback);
            let trial = trial.await?;
            let older = (fallback == Fallback::Previous).then(|| self.current.clone());
            (self.trial).spawn(async move { (trial.outcome().await, older) });
        } else {
            self.pipeline.swap_to(manifest, handler).await?;
        }
        self.current = next;
        Ok(())
    }

    /// Cancelling this loses nothing.
    pub async fn news(&mut self) -> News {
        loop {
            tokio::select! {
                Some(Ok((outcome, older))) = self.trial.join_next() => {
                    if let TrialOutcome::Failed { reason } = outcome {
                        let failed = self.version().number;
                        if let Some(older) = older {
                            self.current = older;
                        }
                        return News::FailedTrial(failed, reason);
                    }
                }
                result = self.pipeline.wait() => return News::Ended(result),
            }
        }
    }

    /// One for each topic on which the group is known to have committed.
    pub fn commit_marks(&self, status: &Status) -> BTreeSet<Committed> {
        let committed = status.partitions.iter().filter(|p| p.committed.is_some());
        let mark = |partition: &PartitionStatus| Committed {
            pipeline: self.version().pipeline.clone(),
            since: self.version().since,
            topic: partition.topic.clone(),
            group: self.current.plan.manifest.group().into(),
        };
        committed.map(mark).collect()
    }

    /// Drains, commits and leaves the group.
    pub async fn stop(self) -> Loaded {
        self.pipeline.shut_down();
        let deadline = self.current.plan.manifest.processing.drain + STOP_DEADLINE;
        match timeout(deadline, self.pipeline.wait()).await {
            Ok(_) => info!(version = self.version().number, "version stopped"),
            Err(_) => error!("the pipeline does not end, and is left behind"),
        }
        self.current
    }
}
