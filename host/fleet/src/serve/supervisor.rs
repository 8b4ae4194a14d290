//! Keeps one pipeline on one host as its tenant wishes it, whatever becomes of the others.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tracing::{Instrument, error, info};

use super::running::{Loaded, News, Running};
use super::view::{Beacon, View};
use super::workshop::{Plan, Setback, Workshop};
use crate::config::Terms;
use crate::records::{self, Bad, Committed, Control, Failure, HEARTBEAT, Phase, Version, Worked};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const SLOWEST_RETRY: Duration = Duration::from_secs(60);
const QUICKEST_LOOK: Duration = Duration::from_millis(10);
/// How many questions in a row a pipeline may leave unanswered.
const MOST_SILENCES: u32 = 3;

#[derive(Clone, PartialEq)]
pub struct Wish {
    pub aim: Aim,
    pub paused: bool,
    pub committed: BTreeSet<Committed>,
    /// The newest good version that has worked on any host.
    pub worked: Option<u64>,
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
    /// What was stopped for the aim, until that has started: its trial is against this.
    replaced: Option<Loaded>,
    silences: u32,
    /// The last version that has worked on this host.
    worked: Option<Arc<Version>>,
    /// Written again and again, until the control topic shows it.
    verdict: Option<Bad>,
}

enum Step {
    Loaded(Box<Loaded>),
    /// With the backlog of a new group.
    Started(Box<Running>, Option<u64>),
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
            replaced: None,
            silences: 0,
            worked: None,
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
            let news = async {
                match &mut self.running {
                    Some(running) => running.news().await,
                    None => pending().await,
                }
            };
            tokio::select! {
                biased;
                changed = wishes.changed() => if changed.is_err() { break },
                news = news => self.take_news(news, &wish).await,
                Some(step) = self.job.join_next() => {
                    let step = step.unwrap_or_else(|panic| Err(Setback::Passing(panic.into())));
                    self.take_step(step, &wish).await;
                }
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
            (self.aim, self.replaced) = (Some(wish.aim.clone()), None);
            self.job = JoinSet::new();
            (self.retry_at, self.backoff) = (Some(Instant::now()), FIRST_RETRY);
            self.view.standing.failure = None;
            self.verdict.take_if(|bad| bad.number != version.number);
            self.worked.take_if(|worked| worked.since != version.since);
            if let Some(old) = self.running.as_ref().map(Running::version)
                && (old.since != version.since || self.workshop.plan(old, terms).is_err())
            {
                self.stop().await;
            }
        }
        if let Some(running) = &mut self.running {
            running.set_paused(wish.paused);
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
        let terms = wish.aim.terms.clone();
        if (self.running.as_mut()).is_some_and(|running| running.adopts(&plan, &terms)) {
            return;
        }
        let restarts = (self.running.as_ref()).is_some_and(|running| !running.can_swap_to(&plan));
        let (workshop, committed) = (self.workshop.clone(), wish.committed.clone());
        let job = async move {
            let handler = workshop.load(&plan).await?;
            // What works is not stopped for what is sure not to start.
            if restarts {
                workshop.outlook(&plan, &committed).await?;
            }
            let loaded = Loaded {
                plan,
                handler,
                terms,
            };
            Ok(Step::Loaded(Box::new(loaded)))
        };
        self.job.spawn(job.in_current_span());
    }

    async fn take_step(&mut self, step: Result<Step, Setback>, wish: &Wish) {
        match step {
            Ok(Step::Loaded(next)) => self.switch(*next, wish).await,
            Ok(Step::Started(running, backlog)) => {
                info!(version = running.version().number, "version started");
                if !running.current.plan.manifest.allow.state {
                    (self.workshop).remove_cached_state(&running.version().pipeline);
                }
                self.view.standing.backlog = backlog;
                (self.running, self.replaced, self.silences) = (Some(*running), None, 0);
            }
            Err(setback) => self.fail(setback, wish).await,
        }
    }

    async fn switch(&mut self, next: Loaded, wish: &Wish) {
        if let Some(running) = self.running.as_mut().filter(|r| r.can_swap_to(&next.plan)) {
            self.view.standing.backlog = None;
            return match running.swap(next).await {
                Ok(()) => info!(version = wish.aim.version.number, "version swapped in"),
                Err(error) => self.fail(Setback::Unfit(error), wish).await,
            };
        }
        self.replaced = self.stop().await.or(self.replaced.take());
        let replaced = self.replaced.clone();
        let (workshop, committed) = (self.workshop.clone(), wish.committed.clone());
        let job = async move {
            let backlog = workshop.outlook(&next.plan, &committed).await?;
            let running = Running::start(&workshop, next, replaced).await;
            let running = running.map_err(Setback::of_start)?;
            Ok(Step::Started(Box::new(running), backlog))
        };
        self.job.spawn(job.in_current_span());
    }

    async fn take_news(&mut self, news: News, wish: &Wish) {
        match news {
            News::Ended(result) => {
                let error = result.err().unwrap_or(anyhow!("the pipeline has ended"));
                self.crash(error, wish).await;
            }
            News::FailedTrial(number, reason) => self.condemn(number, reason, wish),
        }
    }

    /// The running pipeline has ended unasked, or must be made to.
    async fn crash(&mut self, error: Error, wish: &Wish) {
        let Some(running) = &self.running else {
            return;
        };
        let was_the_aim = *running.version() == wish.aim.version;
        if running.started.elapsed() > SLOWEST_RETRY {
            self.backoff = FIRST_RETRY;
        }
        self.view.restarts += 1;
        self.stop().await;
        match was_the_aim {
            true => self.fail(Setback::of_end(error), wish).await,
            // Its successor is on its way.
            false => error!(reason = format!("{error:#}"), "pipeline failed"),
        }
    }

    /// The aim cannot be reached for now.
    async fn fail(&mut self, setback: Setback, wish: &Wish) {
        let version = &wish.aim.version;
        self.job = JoinSet::new();
        // The version is as it was, so the terms have changed, and it may not go on under the old.
        if (self.running.as_ref()).is_some_and(|running| running.version() == version) {
            self.stop().await;
        }
        if !wish.aim.terms.grants.state {
            self.workshop.remove_cached_state(&version.pipeline);
        }
        let worked = self.worked.as_ref().map(|version| version.number);
        let has_fallback = (worked.or(wish.worked)).is_some_and(|older| older < version.number);
        let error = match setback {
            Setback::Unfit(error) if has_fallback => {
                return self.condemn(version.number, format!("{error:#}"), wish);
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
    fn condemn(&mut self, number: u64, reason: String, wish: &Wish) {
        let reason = records::brief(reason);
        error!(version = number, reason, "version marked bad");
        let bad = Bad {
            pipeline: wish.aim.version.pipeline.clone(),
            number,
            host: self.workshop.link.host.clone(),
            reason,
        };
        if number == wish.aim.version.number {
            self.verdict = Some(bad);
        } else {
            self.workshop.link.write(&Control::Bad(bad));
        }
    }

    /// Asks the pipeline how it stands, and tells the control topic and the tenant what follows.
    async fn look(&mut self, wish: &Wish) {
        let link = self.workshop.link.clone();
        if let Some(bad) = &self.verdict {
            link.write(&Control::Bad(bad.clone()));
        }
        let Some(running) = &self.running else {
            self.view.show_nothing();
            return self.beacon.show(&self.view);
        };
        let status = match running.pipeline.status().await {
            Ok(status) => status,
            Err(error) => {
                self.silences += 1;
                if self.silences == MOST_SILENCES {
                    self.crash(error, wish).await;
                }
                return;
            }
        };
        self.silences = 0;
        let version = running.version();
        if status.ready {
            self.worked = Some(version.clone());
            let failure = &mut self.view.standing.failure;
            failure.take_if(|failure| failure.version == version.number);
            if *version == wish.aim.version && wish.worked != Some(version.number) {
                let (pipeline, number) = (version.pipeline.clone(), version.number);
                link.write(&Control::Worked(Worked { pipeline, number }));
            }
        }
        for mark in running.commit_marks(&status).difference(&wish.committed) {
            link.write(&Control::Committed(mark.clone()));
        }
        self.view.show(&running.pipeline, version.number, &status);
        self.beacon.show(&self.view);
    }

    /// Returns what was running.
    async fn stop(&mut self) -> Option<Loaded> {
        let running = self.running.take()?;
        self.view.standing.state = Phase::Stopping;
        self.beacon.show(&self.view);
        let stopped = running.stop().await;
        self.view.show_nothing();
        Some(stopped)
    }
}
