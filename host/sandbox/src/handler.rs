//! A component set up for one pipeline: runs go in, and each ending is judged.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;

use crate::capabilities::Services;
use crate::codec::CodecAway;
use crate::failure::{HostFailure, diagnose};
use crate::holdings::{Holding, Holdings};
use crate::instance::Instance;
use crate::pool::Pool;
use crate::progress::Progress;
use crate::supervise::{Interruption, Supervisor};
use crate::ticker::TICK;
use crate::{Component, End, Failure, FailureKind, Finish, Run, Settings, Stop, Tenant, Waiting};

/// How long a new handler waits for memory: by default, any call that holds some is over by then.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(35);

#[derive(Clone)]
pub struct Handler(Arc<Parts>);

struct Parts {
    component: Component,
    services: Arc<Services>,
    pool: Arc<Pool>,
    holdings: Arc<Holdings>,
}

impl Handler {
    /// Makes a first instance, so that a handler that cannot start fails here and not on a record.
    pub async fn new(component: Component, settings: Settings) -> anyhow::Result<Handler> {
        let holdings = match &settings.tenant {
            Some(tenant) => tenant.0.holdings.clone(),
            None => component.engine.0.commons.clone(),
        };
        holdings.check_limit(settings.limits.memory)?;
        if let Some(codec) = &settings.codec {
            codec.start().await?;
        }
        let handler = Handler(Arc::new(Parts {
            component,
            pool: holdings.pools.start(settings.limits.idle),
            holdings,
            services: Arc::new(Services::new(settings)?),
        }));
        let _ticking = handler.0.component.engine.0.ticker.keep_ticking();
        let began = Instant::now();
        let instance = loop {
            match handler.instantiate(&Stop::default()).await {
                // A tenant at its quota must still be able to replace what keeps it there.
                Err(error) if error.is::<HostFailure>() && began.elapsed() < WAIT_FOR_ROOM => {
                    tokio::time::sleep(TICK).await;
                    handler.0.holdings.pools.empty();
                }
                result => break result?,
            }
        };
        if let Some(instance) = instance {
            handler.0.pool.put(instance);
        }
        Ok(handler.clone())
    }

    pub fn component(&self) -> &Component {
        &self.0.component
    }

    pub fn tenant(&self) -> Option<&Tenant> {
        self.settings().tenant.as_ref()
    }

    pub fn has_codec(&self) -> bool {
        self.settings().codec.is_some()
    }

    /// Calls the handler for each record in turn, until one fails, or the run has lasted about a
    /// tick or has about 1 MiB of outputs.
    ///
    /// `waiting` is called when a call first suspends on I/O or has computed for a whole tick,
    /// except for a batch handler. The run then ends with that call.
    pub async fn run(
        &self,
        run: impl Into<Arc<Run>>,
        stop: &Stop,
        waiting: impl FnOnce(Waiting) + Send,
    ) -> Finish {
        let mut progress = Progress::new(run.into(), self.component().is_batch());
        progress.grant_state(self.settings());
        let mut supervisor = Supervisor::new(self.settings(), stop, waiting);
        let end = if stop.is_triggered() {
            End::Stopped
        } else if progress.in_call() {
            self.serve(&mut progress, &mut supervisor, stop).await
        } else {
            End::Complete
        };
        if matches!(&end, End::HostFailed(error) if !error.is::<CodecAway>()) {
            // Memory and mappings are what the host runs out of, and idle instances hold both.
            self.0.holdings.pools.empty();
        }
        Finish {
            done: progress.done,
            end,
            waited: supervisor.waited,
        }
    }

    /// Appends the handler's own counters and histograms as OpenMetrics text, without `# EOF`.
    pub fn encode_metrics(&self, out: &mut String) {
        self.0.services.metrics.encode(out);
    }

    fn settings(&self) -> &Settings {
        &self.0.services.settings
    }

    async fn serve(
        &self,
        progress: &mut Progress,
        supervisor: &mut Supervisor<'_, impl FnOnce(Waiting)>,
        stop: &Stop,
    ) -> End {
        if let Some(codec) = &self.settings().codec {
            let run = progress.run.clone();
            match stop.0.run_until_cancelled(codec.open(&run)).await {
                Some(Ok((codec, records))) => {
                    progress.codec = Some(codec);
                    progress.end_after(records);
                }
                Some(Err(away)) => return End::HostFailed(away.into()),
                None => return End::Stopped,
            }
        }
        let place = match self.tenant() {
            Some(tenant) => stop.0.run_until_cancelled(tenant.0.places.take()).await,
            None => None,
        };
        if place.is_none() && stop.is_triggered() {
            return End::Stopped;
        }
        let _ticking = self.0.component.engine.0.ticker.keep_ticking();
        let mut instance = match self.0.pool.take() {
            Some(instance) => instance,
            // Boxed, to keep its large future out of every run's.
            None => match Box::pin(self.instantiate(stop)).await {
                Ok(Some(instance)) => instance,
                Ok(None) => return End::Stopped,
                Err(error) => return End::HostFailed(error),
            },
        };
        let interruption = {
            let holding = instance.guest().memory.holding.clone();
            let guest = pin!(instance.serve());
            supervisor.drive(progress, holding.watch(guest)).await.err()
        };
        instance.guest().console.flush(progress);
        let is_surplus = || place.is_some() && self.0.holdings.memory.is_over_quota();
        if interruption.is_none() && !instance.guest().memory.is_worn() && !is_surplus() {
            self.0.pool.put(instance);
        }

        if let Some(failure) = progress.failure.take() {
            return End::Failed(self.finalise(failure, progress));
        }
        // What befalls a guest after its last answer costs it only the instance.
        let Some(interruption) = interruption.filter(|_| progress.in_call()) else {
            return End::Complete;
        };
        match self.explain(interruption, progress) {
            Ok(None) => End::Stopped,
            // Splitting a throttled batch would only send its server more requests.
            Ok(Some(failure))
                if progress.calls().len() > 1 && failure.kind != FailureKind::Throttled =>
            {
                End::BatchFailed(failure)
            }
            Ok(Some(failure)) => End::Failed(failure),
            Err(error) => End::HostFailed(error.into()),
        }
    }

    /// Returns nothing if it was stopped.
    async fn instantiate(&self, stop: &Stop) -> anyhow::Result<Option<Box<Instance>>> {
        let mut progress = Progress::default();
        let mut supervisor = Supervisor::new(self.settings(), stop, drop);
        let Parts {
            component,
            services,
            holdings,
            ..
        } = &*self.0;
        let holding = Holding::new(holdings)?;
        let instance = pin!(Instance::new(component, services, holding.clone()));
        match supervisor
            .drive(&mut progress, holding.watch(instance))
            .await
        {
            Ok(instance) => Ok(Some(Box::new(instance))),
            Err(interruption) => match self.explain(interruption, &mut progress)? {
                Some(failure) => Err(anyhow!(failure).context("cannot start the handler")),
                None => Ok(None),
            },
        }
    }

    /// Returns nothing for a stop, which is no failure.
    fn explain(
        &self,
        interruption: Interruption,
        progress: &mut Progress,
    ) -> Result<Option<Failure>, HostFailure> {
        let limits = &self.settings().limits;
        let failure = match interruption {
            Interruption::Stopped => return Ok(None),
            Interruption::Trapped(error) => diagnose(&error, &progress.notes().stderr, limits)?,
            Interruption::TimedOut => FailureKind::Timeout.because(format!(
                "the call ran past its timeout of {:?}; raise [limits] timeout if it needs longer",
                limits.timeout
            )),
        };
        Ok(Some(self.finalise(failure, progress)))
    }

    /// Every failure leaves through here, so none holds a secret.
    fn finalise(&self, mut failure: Failure, progress: &mut Progress) -> Failure {
        progress.notes().throttle.excuse(&mut failure);
        let redactor = &self.0.services.redactor;
        failure.message = redactor.clean(failure.message.trim_end(), &['\n', '\t']);
        failure
    }
}
