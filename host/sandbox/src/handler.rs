//! A component set up for one pipeline: runs go in, and each ending is judged.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};

use crate::capabilities::Services;
use crate::failure::{HostFailure, diagnose};
use crate::instance::Instance;
use crate::pool::Pool;
use crate::progress::Progress;
use crate::supervise::{Interruption, Supervisor};
use crate::{Component, End, Failure, FailureKind, Finish, Run, Settings, Stop, Waiting};

#[derive(Clone)]
pub struct Handler(Arc<Parts>);

struct Parts {
    component: Component,
    services: Arc<Services>,
    pool: Arc<Pool>,
}

impl Handler {
    /// Makes a first instance, so that a handler that cannot start fails here and not on a record.
    pub async fn new(component: Component, settings: Settings) -> anyhow::Result<Handler> {
        let (memory, budget) = (settings.limits.memory, component.engine.0.budget.total);
        // Otherwise a guest that never stops allocating would always be the host's failure.
        ensure!(
            memory <= budget,
            "the memory limit of {memory} bytes is over the process's guest memory budget of {budget}; lower [limits] memory or give the process more"
        );
        let handler = Handler(Arc::new(Parts {
            component,
            pool: Pool::start(settings.limits.idle),
            services: Arc::new(Services::new(settings)?),
        }));
        let _ticking = handler.0.component.engine.0.ticker.keep_ticking();
        if let Some(instance) = handler.instantiate(&Stop::default()).await? {
            handler.0.pool.put(instance);
        }
        Ok(handler.clone())
    }

    pub fn component(&self) -> &Component {
        &self.0.component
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
        progress.grant_state(&self.0.services.settings);
        let mut supervisor = Supervisor::new(self.timeout(), stop, waiting);
        let end = if stop.is_triggered() {
            End::Stopped
        } else if progress.in_call() {
            self.serve(&mut progress, &mut supervisor, stop).await
        } else {
            End::Complete
        };
        if let End::HostFailed(_) = end {
            // Memory and mappings are what the host runs out of, and idle instances hold both.
            self.0.pool.shrink(Duration::ZERO);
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

    fn timeout(&self) -> Duration {
        self.0.services.settings.limits.timeout
    }

    async fn serve(
        &self,
        progress: &mut Progress,
        supervisor: &mut Supervisor<'_, impl FnOnce(Waiting)>,
        stop: &Stop,
    ) -> End {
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
        let interruption = supervisor.drive(progress, instance.serve()).await.err();
        instance.guest().console.flush(progress);
        if interruption.is_none() && !instance.guest().memory.is_worn() {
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
        let instance = Instance::new(&self.0.component, &self.0.services);
        let mut supervisor = Supervisor::new(self.timeout(), stop, drop);
        match supervisor.drive(&mut progress, instance).await {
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
        let limits = &self.0.services.settings.limits;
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
