//! Keeps one pipeline on one host as its tenant wishes it, whatever becomes of the others.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{Instrument, error, info};
use wasmill_runtime::{Pipeline, TrialOutcome};
use wasmill_sandbox::Handler;

use super::view::{Beacon, View};
use super::workshop::{Plan, Setback, Workshop};
use crate::config::Terms;
use crate::records::{self, Bad, Committed, Control, Failure, HEARTBEAT, Phase, Version};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const SLOWEST_RETRY: Duration = Duration::from_secs(60);
const QUICKEST_LOOK: Duration = Duration::from_millis(10);
/// Beyond the drain. A pipeline that takes longer to end is stuck, and is left behind.
const STOP_DEADLINE: Duration = Duration::from_secs(15);
/// How many questions in a row a pipeline may leave unanswered.
const MOST_SILENCES: u32 = 3;

#[derive(Clone, PartialEq)]
pub struct Wish {
    pub aim: Aim,
    pub paused: bool,
    pub committed: BTreeSet<Committed>,
}

/// A version, and the terms on which it is to run.
#[derive(Clone, PartialEq)]
pub struct Aim {
    pub version: Arc<Version>,
    pub terms: Arc<Terms>,
}

pub struct Supervisor {
    workshop: Arc<Workshop>,
    beacon: Beacon,
    view: View,
    /// What is being worked towards, or has been reached.
    aim: Option<Aim>,
    /// At most one step towards the aim. Replacing the set cancels it.
    job: JoinSet<Result<Step, Setback>>,
    retry_at: Option<Instant>,
    backoff: Duration,
    running: Option<Running>,
    /// The last version that was seen to work here, and so is there to fall back on.
    proven: Option<Arc<Version>>,
    /// Written again and again, until the control topic shows it.
    verdict: Option<Bad>,
}

struct Running {
    pipeline: Pipeline,
    plan: Plan,
    terms: Arc<Terms>,
    paused: bool,
    started: Instant,
    silences: u32,
    /// At most one trial's outcome, with the plan that the pipeline falls back on.
    trial: JoinSet<(TrialOutcome, Plan)>,
}

enum Step {
    Loaded(Plan, Handler),
    Started(Plan, Pipeline, bool, Option<u64>),
}

enum Event {
    Step(Result<Step, Setback>),
    Ended(Result<()>),
    Judged(TrialOutcome, Plan),
}

impl Supervisor {
    pub fn new(workshop: Arc<Workshop>, beacon: Beacon) -> Self {
        Self {
            workshop,
            beacon,
            view: View::default(),
            aim: None,
            job: JoinSet::new(),
            retry_at: None,
            backoff: FIRST_RETRY,
            running: None,
            proven: None,
            verdict: None,
        }
    }

    /// Ends, with its pipeline, once the wishes do.
    pub async fn run(mut self, mut wishes: watch::Receiver<Wish>) {
        let mut last_event = Instant::now();
        loop {
            let wish = wishes.borrow_and_update().clone();
            self.obey(&wish).await;
            self.look(&wish).await;
            // Often just after a change, since a deployer waits to hear of it.
            let pause = match self.view.standing.state {
                Phase::Starting | Phase::Pausing => last_event.elapsed() / 8,
                _ => HEARTBEAT,
            };
            let next_look = Instant::now() + pause.clamp(QUICKEST_LOOK, HEARTBEAT);
            let wake_at = self.retry_at.map_or(next_look, |at| at.min(next_look));
            tokio::select! {
                biased;
                changed = wishes.changed() => if changed.is_err() { break },
                event = next_event(&mut self.job, &mut self.running) => self.handle(event, &wish).await,
                () = sleep_until(wake_at) => continue,
            }
            last_event = Instant::now();
        }
        self.job = JoinSet::new();
        self.stop().await;
    }

    /// Ends what may no longer run, and begins what should.
    async fn obey(&mut self, wish: &Wish) {
        let Aim { version, terms } = &wish.aim;
        if self.aim.as_ref() != Some(&wish.aim) {
            self.aim = Some(wish.aim.clone());
            self.job = JoinSet::new();
            (self.retry_at, self.backoff) = (Some(Instant::now()), FIRST_RETRY);
            self.view.standing.failure = None;
            self.verdict.take_if(|bad| bad.number != version.number);
            self.proven.take_if(|proven| proven.since != version.since);
            if let Some(Running { plan, .. }) = &self.running
                && (plan.version.since != version.since
                    || self.workshop.plan(&plan.version, terms).is_err())
            {
                self.stop().await;
            }
        }
        if let Some(running) = self.running.as_mut().filter(|r| r.paused != wish.paused) {
            running.paused = wish.paused;
            match wish.paused {
                true => running.pipeline.pause(),
                false => running.pipeline.resume(),
            }
        }
        let is_due = self.retry_at.take_if(|at| *at <= Instant::now()).is_some();
        if is_due && self.verdict.is_none() {
            match self.workshop.plan(version, terms) {
                Ok(plan) => self.load(plan, wish),
                Err(error) => self.fail(Setback::Unfit(error), wish).await,
            }
        }
    }

    fn load(&mut self, plan: Plan, wish: &Wish) {
        // A trial could fall back on a handler that has what the new terms withdraw.
        if let Some(running) = &mut self.running
            && running.plan == plan
            && (running.trial.is_empty() || running.terms == wish.aim.terms)
        {
            running.terms = wish.aim.terms.clone();
            return;
        }
        let replaces = (self.running.as_ref()).is_some_and(|running| !running.can_swap_to(&plan));
        let (workshop, committed) = (self.workshop.clone(), wish.committed.clone());
        let job = async move {
            let handler = workshop.load(&plan).await?;
            // What works is not stopped for what is sure not to start.
            if replaces {
                workshop.survey(&plan, &committed).await?;
            }
            Ok(Step::Loaded(plan, handler))
        };
        self.job.spawn(job.in_current_span());
    }

    async fn handle(&mut self, event: Event, wish: &Wish) {
        match event {
            Event::Step(Ok(Step::Loaded(plan, handler))) => self.switch(plan, handler, wish).await,
            Event::Step(Ok(Step::Started(plan, pipeline, paused, backlog))) => {
                info!(version = plan.version.number, "version started");
                self.view.standing.backlog = backlog;
                self.running = Some(Running {
                    pipeline,
                    plan,
                    terms: wish.aim.terms.clone(),
                    paused,
                    started: Instant::now(),
                    silences: 0,
                    trial: JoinSet::new(),
                });
            }
            Event::Step(Err(setback)) => self.fail(setback, wish).await,
            Event::Ended(result) => {
                let error = result.err().unwrap_or(anyhow!("the pipeline has ended"));
                self.crash(error, wish).await;
            }
            Event::Judged(TrialOutcome::Failed { reason }, older) => {
                let running = self.running.as_mut().expect("the trial was its own");
                let bad = std::mem::replace(&mut running.plan, older).version.number;
                self.proven = Some(running.plan.version.clone());
                self.condemn(bad, reason);
            }
            Event::Judged(..) => {}
        }
    }

    async fn switch(&mut self, plan: Plan, handler: Handler, wish: &Wish) {
        if let Some(running) = self.running.as_mut().filter(|r| r.can_swap_to(&plan)) {
            self.view.standing.backlog = None;
            if let Err(error) = running.swap(plan, handler, &wish.aim.terms).await {
                self.crash(error, wish).await;
            }
            return;
        }
        self.stop().await;
        let (workshop, wish) = (self.workshop.clone(), wish.clone());
        let job = async move {
            let backlog = workshop.survey(&plan, &wish.committed).await?;
            let started = workshop.start(&plan, handler, wish.paused).await;
            let pipeline = started.map_err(Setback::Unfit)?;
            Ok(Step::Started(plan, pipeline, wish.paused, backlog))
        };
        self.job.spawn(job.in_current_span());
    }

    /// The running pipeline has ended unasked, or must be made to.
    async fn crash(&mut self, error: Error, wish: &Wish) {
        let Some(running) = &self.running else {
            return;
        };
        let was_the_aim = running.plan.version == wish.aim.version;
        if running.started.elapsed() > SLOWEST_RETRY {
            self.backoff = FIRST_RETRY;
        }
        self.view.restarts += 1;
        self.stop().await;
        if was_the_aim {
            return self.fail(Setback::Unfit(error), wish).await;
        }
        error!(reason = format!("{error:#}"), "pipeline failed");
        if self.job.is_empty() {
            self.retry_at.get_or_insert_with(Instant::now);
        }
    }

    /// The aim cannot be reached for now.
    async fn fail(&mut self, setback: Setback, wish: &Wish) {
        let version = &wish.aim.version;
        self.job = JoinSet::new();
        // The version is as it was, so the terms have changed, and it may not go on under the old.
        if (self.running.as_ref()).is_some_and(|running| running.plan.version == *version) {
            self.stop().await;
        }
        let has_fallback = (self.proven.as_ref()).is_some_and(|p| p.number < version.number);
        let error = match setback {
            Setback::Unfit(error) if has_fallback => {
                return self.condemn(version.number, format!("{error:#}"));
            }
            Setback::Unfit(error) | Setback::Passing(error) => error,
        };
        let failure = Failure {
            version: version.number,
            reason: records::brief(format!("{error:#}")),
        };
        if self.view.standing.failure.as_ref() != Some(&failure) {
            let reason = &failure.reason;
            error!(version = version.number, reason, "pipeline failed");
        }
        self.view.standing.failure = Some(failure);
        self.retry_at = Some(Instant::now() + self.backoff);
        self.backoff = SLOWEST_RETRY.min(2 * self.backoff);
    }

    /// Has every host leave the version, and run the last good one.
    fn condemn(&mut self, number: u64, reason: String) {
        let reason = records::brief(reason);
        error!(version = number, reason, "version marked bad");
        let Some(Aim { version, .. }) = &self.aim else {
            return;
        };
        let bad = Bad {
            pipeline: version.pipeline.clone(),
            number,
            host: self.workshop.link.host.clone(),
            reason,
        };
        if number == version.number {
            self.verdict = Some(bad);
        } else {
            self.workshop.link.write(&Control::Bad(bad));
        }
    }

    /// Asks the pipeline how it stands, and tells the control topic and the tenant what follows.
    async fn look(&mut self, wish: &Wish) {
        if let Some(bad) = &self.verdict {
            self.workshop.link.write(&Control::Bad(bad.clone()));
        }
        let Some(running) = &mut self.running else {
            self.view.show_nothing();
            return self.beacon.show(&self.view);
        };
        let status = match running.pipeline.status().await {
            Ok(status) => status,
            Err(error) => {
                running.silences += 1;
                if running.silences == MOST_SILENCES {
                    self.crash(error, wish).await;
                }
                return;
            }
        };
        running.silences = 0;
        let version = &running.plan.version;
        if status.ready {
            self.proven = Some(version.clone());
            let failure = &mut self.view.standing.failure;
            failure.take_if(|failure| failure.version == version.number);
        }
        for mark in running.marks(&status).difference(&wish.committed) {
            self.workshop.link.write(&Control::Committed(mark.clone()));
        }
        self.view.show(&running.pipeline, version.number, &status);
        self.beacon.show(&self.view);
    }

    async fn stop(&mut self) {
        let Some(running) = self.running.take() else {
            return;
        };
        self.view.standing.state = Phase::Stopping;
        self.beacon.show(&self.view);
        running.pipeline.shut_down();
        let deadline = running.plan.manifest.processing.drain + STOP_DEADLINE;
        match timeout(deadline, running.pipeline.wait()).await {
            Ok(_) => info!(version = running.plan.version.number, "version stopped"),
            Err(_) => error!("the pipeline does not end, and is left behind"),
        }
        self.view.show_nothing();
    }
}

impl Running {
    fn can_swap_to(&self, plan: &Plan) -> bool {
        self.plan.manifest.restart_keys(&plan.manifest).is_empty()
    }

    /// Only a newer version on the same terms goes on trial: nothing else has a fallback that may run.
    async fn swap(&mut self, plan: Plan, handler: Handler, terms: &Arc<Terms>) -> Result<()> {
        self.trial = JoinSet::new();
        let (number, manifest) = (plan.version.number, &plan.manifest);
        if number > self.plan.version.number && self.terms == *terms {
            let length = terms.upkeep.trial;
            let trial = self.pipeline.swap_on_trial(manifest, handler, length);
            let (trial, older) = (trial.await?, self.plan.clone());
            (self.trial).spawn(async move { (trial.outcome().await, older) });
        } else {
            self.pipeline.swap_to(manifest, handler).await?;
        }
        info!(version = number, "version swapped in");
        (self.plan, self.terms) = (plan, terms.clone());
        Ok(())
    }

    /// One for each topic on which the group is known to have committed.
    fn marks(&self, status: &wasmill_runtime::Status) -> BTreeSet<Committed> {
        let committed = status.partitions.iter().filter(|p| p.committed.is_some());
        let mark = |partition: &wasmill_runtime::PartitionStatus| Committed {
            pipeline: self.plan.version.pipeline.clone(),
            since: self.plan.version.since,
            topic: partition.topic.clone(),
            group: self.plan.manifest.group().into(),
        };
        committed.map(mark).collect()
    }
}

async fn next_event(
    job: &mut JoinSet<Result<Step, Setback>>,
    running: &mut Option<Running>,
) -> Event {
    let of_running = async {
        let Some(running) = running else {
            return pending().await;
        };
        tokio::select! {
            Some(Ok((outcome, older))) = running.trial.join_next() => Event::Judged(outcome, older),
            result = running.pipeline.wait() => Event::Ended(result),
        }
    };
    tokio::select! {
        event = of_running => event,
        Some(joined) = job.join_next() => {
            Event::Step(joined.unwrap_or_else(|panic| Err(Setback::Passing(panic.into()))))
        }
    }
}
