//! The loop that feeds the core from Kafka and the sandbox, and does what it asks.
//!
//! It runs on one thread, and never waits for a broker or a slow guest: calls run on the executor,
//! questions on a pool of threads, and their results come back through the inbox.

mod bounded;
mod calls;
mod causes;
mod exile;
mod expiry;
mod flood;
mod inbox;
mod intake;
mod notices;
mod orders;
mod outputs;
mod questions;
mod sampler;
mod stalls;
mod state;
mod tenancy;
mod transactions;
mod versions;
mod watch;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use opentelemetry_sdk::trace::SdkTracer;
use tracing::{info, warn};
use wasmill_core::{Action, BadMap, Core, Payload, Rebalance};
use wasmill_kafka::{
    Consumer, Denied, GroupEvent, Producer, Settings, Subscription, drop_elsewhere,
};
use wasmill_record::{Outputs, Record};
use wasmill_sandbox::Handler;
use wasmill_state::Store;

use crate::cluster::admins::Admins;
use crate::cluster::preflight::Checked;
use crate::manifest::Manifest;
use crate::outputs::dead_letter::Fault;
use crate::outputs::{Recheck, Routes};
use crate::traces::Tracer;
use crate::{State, Status, Totals};
pub use inbox::{Inbox, Input};
pub use versions::{Swap, TrialTerms};
pub use watch::age;

/// The longest sleep. It keeps the group polled, and paces the checks that have no timer.
const LONGEST_SLEEP: Duration = Duration::from_millis(200);
/// The same while no record is waiting for anything.
const IDLE_SLEEP: Duration = Duration::from_secs(3);
/// On a host of many idle pipelines, more frequent surveys would be a quarter of all its work.
const TENANT_SURVEY_INTERVAL: Duration = Duration::from_secs(15);
const MANY_RUNS: usize = 512;
const NAP: Duration = Duration::from_micros(250);
const SEEK_RETRY: Duration = Duration::from_millis(5);
/// How long the end waits for the clients to close, which they cannot while the broker is away.
const CLOSE_DEADLINE: Duration = Duration::from_secs(4);

/// What passes through the core outside of tests.
pub enum Live {}

impl Payload for Live {
    type Record = Record;
    type Outputs = Outputs;
    type Failure = Arc<Fault>;
}

pub struct Driver {
    name: String,
    core: Core<Live>,
    now: Instant,
    inbox: Inbox,
    inputs: Receiver<Input>,

    consumer: Consumer,
    producer: Producer,
    admins: Arc<Admins>,
    membership: (Settings, String, Subscription),
    routes: Arc<Routes>,
    recheck: Arc<Recheck>,

    bad_map: BadMap,
    expiry: Option<expiry::Expiry>,
    exile: exile::Exile,

    intake: intake::Intake,
    calls: calls::Calls,
    versions: versions::Versions,
    lateness: outputs::Lateness,
    transaction: transactions::Transaction,
    state: Option<Store>,
    tenancy: Option<tenancy::Tenancy>,
    causes: causes::Causes,
    flood: flood::Flood,
    watch: watch::Watch,
    bounded: Option<bounded::Bounded>,
    totals: Totals,
    /// Why the pipeline is shutting down, if it was not asked to.
    failure: Option<Error>,
}

impl Driver {
    /// Must be called on the thread that will run it, which is the one that the clients wake.
    pub fn new(
        manifest: &Manifest,
        handler: Handler,
        checked: Checked,
        tracer: Option<SdkTracer>,
        inbox: Inbox,
        inputs: Receiver<Input>,
    ) -> Result<Self> {
        let Checked {
            settings,
            subscription,
            admins,
            routes,
            bounds,
            state,
        } = checked;
        let now = Instant::now();
        let cores = tokio::runtime::Handle::current().metrics().num_workers();
        let mut config = manifest.core_config(cores, handler.component().is_batch());
        if handler.tenant().is_some() {
            config.survey_interval = TENANT_SURVEY_INTERVAL;
        }
        let (topics, batch_limit) = (
            routes.names(),
            outputs::batch_limit(&routes, state.is_some()),
        );
        let producer = match manifest.uses_transactions() {
            true => Producer::transactional(&settings, manifest.group(), topics, batch_limit),
            false => Producer::new(&settings, topics, batch_limit),
        };
        let routes = Arc::new(routes);
        let recheck = Recheck::new(routes.clone(), settings.clone(), &admins);
        let tracer = tracer.map(|tracer| Arc::new(Tracer::new(tracer, manifest, routes.clone())));
        info!(
            group = manifest.group(),
            component = handler.component().digest(),
            "starting"
        );
        let reports = inbox.clone();
        let report = move |event| reports.send(Input::State(event));
        let tenancy = (handler.tenant()).map(|tenant| tenancy::Tenancy::new(tenant, &config));
        let mut core = Core::new(config, fastrand::u64(..), now);
        if manifest.hosted {
            core.pause();
        }
        Ok(Self {
            name: manifest.name.clone(),
            core,
            now,
            producer: producer?,
            consumer: Consumer::join(
                &settings,
                manifest.group(),
                subscription.clone(),
                manifest.uses_transactions(),
            )?,
            admins,
            membership: (settings, manifest.group().to_owned(), subscription),
            intake: intake::Intake::new(manifest.processing.ordering, now),
            versions: versions::Versions::new(manifest.core_config(cores, true)),
            bad_map: manifest.bad_map(),
            exile: exile::Exile::new(manifest.processing.stall_timeout),
            expiry: manifest.hosted.then(Default::default),
            calls: calls::Calls::new(handler, recheck.clone(), tracer, inbox.clone()),
            lateness: outputs::Lateness::new(now),
            transaction: Default::default(),
            state: state
                .map(|config| Store::start(config, report))
                .transpose()?,
            tenancy,
            causes: Default::default(),
            flood: flood::Flood::new(now),
            watch: watch::Watch::new(now),
            bounded: bounds.map(|bounds| bounded::Bounded::new(bounds.logs, now)),
            totals: Totals::default(),
            failure: None,
            routes,
            recheck,
            inbox,
            inputs,
        })
    }

    /// Runs the pipeline to its end, and returns its last status.
    pub fn run(mut self) -> (Status, Result<()>) {
        while !self.core.has_shut_down() {
            match self.turn() {
                Ok(sleep) => self.rest(sleep),
                // What is finished can still be committed, unless that fails too.
                Err(error) if self.failure.is_none() => self.fail(error),
                Err(_) => break,
            }
        }
        self.calls.interrupt_all();
        self.flood.end_round();
        let status = Status {
            state: State::Stopped,
            ready: false,
            ..self.status()
        };
        // An aborted transaction keeps readers waiting until the new producer has ended it.
        let is_settling = self.transaction.beginning;
        let Self {
            consumer,
            producer,
            admins,
            failure,
            inputs,
            state,
            ..
        } = self;
        drop(inputs);
        drop_elsewhere(admins);
        // What is not saved in time is replayed at the next start.
        let saved = state.map(Store::close);
        let (settled, deadline) = (drop_elsewhere(producer), Instant::now() + CLOSE_DEADLINE);
        if drop_elsewhere(consumer).recv_timeout(CLOSE_DEADLINE)
            == Err(mpsc::RecvTimeoutError::Timeout)
        {
            warn!(
                "the broker did not confirm leaving the group, which will notice when the session expires"
            );
        }
        for closing in is_settling.then_some(settled).into_iter().chain(saved) {
            let _ = closing.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        }
        (status, failure.map_or(Ok(()), Err))
    }

    /// Until something wakes the thread, or for `longest`.
    fn rest(&self, mut longest: Duration) {
        // Many calls are about to end, or many partitions' outputs to be acknowledged. A turn for
        // each would cost more than its news is worth.
        if self.calls.open() >= MANY_RUNS || self.core.outputs_full() {
            std::thread::sleep(longest.min(NAP));
            longest = longest.saturating_sub(NAP);
        }
        std::thread::park_timeout(longest);
    }

    /// Does all that can be done now, and returns how long to sleep if nothing wakes the thread.
    fn turn(&mut self) -> Result<Duration> {
        self.now = Instant::now();
        self.core.set_time(self.now);
        self.flood.set_time(self.now);
        self.watch.set_time(self.now);
        // The group comes first: a result must not be acted on for a partition already lost.
        self.take_group_events()?;
        while let Ok(input) = self.inputs.try_recv() {
            self.take_input(input);
        }
        self.take_deliveries()?;
        self.take_fetches()?;

        self.heed_quotas();
        self.check_trial();
        self.check_exile();
        self.core.advance();
        self.act()?;
        self.check_begun()?;
        let seeking = self.consumer.seek()?;
        self.start_runs();
        let next_wave = self.producer.busy_until(self.now);
        if next_wave.is_none() {
            self.send_outputs()?;
        }
        self.check_lateness();
        self.check_end();

        if self.core.has_shut_down() {
            return Ok(Duration::ZERO);
        }
        let longest = if seeking {
            SEEK_RETRY
        } else if self.bounded.is_none() && self.core.is_idle() {
            IDLE_SLEEP.min(self.membership.0.rebalance_timeout() / 4)
        } else {
            LONGEST_SLEEP
        };
        let until_due = |at: Instant| at.saturating_duration_since(Instant::now());
        let due = [self.core.wake_at(), self.next_intake(), next_wave]
            .into_iter()
            .flatten();
        Ok(due.map(until_due).fold(longest, Duration::min))
    }

    fn take_group_events(&mut self) -> Result<()> {
        while let Some(event) = self.consumer.poll_event()? {
            match event {
                GroupEvent::Rebalance(rebalance) => {
                    match &rebalance {
                        Rebalance::Granted(all) => {
                            info!(partitions = notices::list(all), "partitions granted")
                        }
                        Rebalance::Revoked(all) => {
                            info!(partitions = notices::list(all), "partitions revoked")
                        }
                        Rebalance::Lost(all) => {
                            warn!(partitions = notices::list(all), "partitions lost")
                        }
                    }
                    self.note_commits();
                    self.exile.note(&rebalance, self.now);
                    self.core.handle_rebalance(rebalance);
                }
                GroupEvent::Committed(failed, reason) => self.take_commit(&failed, reason),
                GroupEvent::Trouble(text) => self.trouble(text),
                GroupEvent::Denied(denied) => self.fail(denied.into()),
            }
        }
        Ok(())
    }

    fn take_input(&mut self, input: Input) {
        match input {
            Input::SlowCall(id, done, slow) => {
                self.count_refusals(&done);
                self.core.handle_slow_call(id, done, slow);
            }
            Input::RunEnded(id, ended) => self.end_run(id, ended),
            Input::Starts(starts) => self.take_starts(starts),
            Input::Logs(logs) => logs
                .into_iter()
                .for_each(|(question, log)| self.core.handle_log(&question, log)),
            Input::Trouble(text) => self.trouble(text),
            Input::Diagnosis(causes) => self.take_diagnosis(causes),
            Input::OthersDone(done) => self.take_others_done(done),
            Input::State(event) => self.take_state_event(event),
            Input::ShutDown => self.core.shut_down(),
            Input::Pause => self.core.pause(),
            Input::Resume => self.core.resume(),
            Input::Swap(swap) => self.swap(*swap),
            Input::Order(order, reply) => drop(reply.send(self.obey(order))),
            Input::Status(reply) => drop(reply.send(self.status())),
        }
    }

    fn act(&mut self) -> Result<()> {
        while let Some(action) = self.core.poll_action() {
            match action {
                Action::Accept(partitions) => {
                    self.consumer.accept(&partitions)?;
                    if partitions.is_empty() {
                        self.end_look_ups();
                    }
                }
                Action::Release(partitions) => {
                    self.consumer.release(&partitions)?;
                    info!(
                        partitions = notices::list(&partitions),
                        "partitions released"
                    );
                }
                Action::Rejoin => {
                    warn!("joining the group again with a new client");
                    let (settings, group, subscription) = &self.membership;
                    let is_transactional = self.producer.is_transactional();
                    let fresh =
                        Consumer::join(settings, group, subscription.clone(), is_transactional)?;
                    drop_elsewhere(std::mem::replace(&mut self.consumer, fresh));
                    self.totals.consumer_rebuilds += 1;
                }
                Action::LookUp(partitions) => self.look_up(partitions),
                Action::Survey(survey) => self.survey(survey),
                Action::Fetch(epoch, partition, from) => {
                    self.consumer.fetch(epoch, &partition, from)
                }
                Action::Halt(partition) => self.consumer.halt(&partition)?,
                Action::Commit(commits) => self.commit(commits)?,
                Action::Begin { alone } => self.begin(alone),
                Action::Restore(epoch, partition, topic) => self.restore(epoch, partition, topic),
                Action::Committed => self.commit_state(),
                Action::Forget(epoch) => self.forget(epoch),
                Action::Interrupt(id) => self.calls.interrupt(id),
                Action::Purge => self.purge()?,
                Action::Report(notice) => self.report(notice),
            }
        }
        Ok(())
    }

    /// Shuts down, to end with this error.
    fn fail(&mut self, error: Error) {
        match error.is::<Denied>() {
            true => self.core.shut_down_at_once(),
            false => self.core.shut_down(),
        }
        self.failure.get_or_insert(error);
        std::thread::current().unpark();
    }
}
