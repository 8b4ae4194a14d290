//! The handle on a running pipeline.

pub mod orders;
mod trial;

use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use opentelemetry_sdk::trace::SdkTracer;
use tokio::sync::{oneshot, watch};
use wasmill_kafka::Refusal;
use wasmill_sandbox::Handler;

use crate::cluster::preflight::Checked;
use crate::driver::{Driver, Inbox, Input, Swap, TrialTerms};
use crate::{Manifest, Status};
use orders::{Obeyed, Order};
pub use trial::{Fallback, Trial, TrialOutcome};

/// The driver never blocks, so one that takes this long to answer is stuck.
const STATUS_TIMEOUT: Duration = Duration::from_secs(5);

/// Dropping every clone shuts the pipeline down.
#[derive(Clone)]
pub struct Pipeline(Arc<Shared>);

struct Shared {
    inbox: Inbox,
    /// As it was at the start.
    manifest: Arc<Manifest>,
    backlog: Option<u64>,
    ended: watch::Receiver<Option<Ended>>,
}

struct Ended {
    status: Option<Status>,
    /// With its causes, as anyhow's errors cannot be cloned.
    error: Option<String>,
    is_refusal: bool,
}

impl Pipeline {
    pub(crate) fn spawn(
        manifest: Manifest,
        handler: Handler,
        checked: Checked,
        tracer: Option<SdkTracer>,
    ) -> Result<Self> {
        let backlog = checked.bounds.as_ref().map(|bounds| bounds.backlog);
        let (sender, inputs) = mpsc::channel();
        let (end, ended) = watch::channel(None);
        let executor = tokio::runtime::Handle::current();
        let own_sender = sender.clone();
        let manifest = Arc::new(manifest);
        let first_manifest = manifest.clone();
        // A thread of its own, so that no guest can keep it from answering the group.
        let thread = std::thread::Builder::new()
            .name("driver".into())
            .spawn(move || {
                let _executor = executor.enter();
                let _span = tracing::info_span!("pipeline", pipeline = manifest.name).entered();
                let inbox = Inbox::new(own_sender, std::thread::current());
                let driver = Driver::new(&manifest, handler, checked, tracer, inbox, inputs);
                let (status, result) = match driver {
                    Ok(driver) => {
                        let (status, result) = driver.run();
                        (Some(status), result)
                    }
                    Err(error) => (None, Err(error)),
                };
                let is_refusal = result.as_ref().is_err_and(|error| error.is::<Refusal>());
                let error = result.err().map(|error| format!("{error:#}"));
                end.send_replace(Some(Ended {
                    status,
                    error,
                    is_refusal,
                }));
            });
        let thread = thread.context("cannot start the pipeline's thread")?;
        let inbox = Inbox::new(sender, thread.thread().clone());
        Ok(Self(Arc::new(Shared {
            inbox,
            manifest: first_manifest,
            backlog,
            ended,
        })))
    }

    /// For a bounded job, about how many records it had before it at the start.
    pub fn backlog(&self) -> Option<u64> {
        self.0.backlog
    }

    /// Drains, commits and leaves the group. [`Pipeline::wait`] tells when that is over.
    pub fn shut_down(&self) {
        self.0.inbox.send(Input::ShutDown);
    }

    /// Stops calling the handler, and keeps the partitions.
    pub fn pause(&self) {
        self.0.inbox.send(Input::Pause);
    }

    pub fn resume(&self) {
        self.0.inbox.send(Input::Resume);
    }

    /// Moves to another handler, lane by lane and with no rebalance. It must have been made for
    /// the same output topics.
    pub fn swap(&self, handler: Handler) {
        self.0.inbox.send(Input::Swap(Box::new(Swap {
            handler,
            config: None,
            trial: None,
            _done: None,
        })));
    }

    /// As [`Pipeline::swap`], to a handler made from `manifest`, which must have no
    /// [restart keys](Manifest::restart_keys). Returns once no run starts on the old one.
    pub async fn swap_to(&self, manifest: &Manifest, handler: Handler) -> Result<()> {
        self.send_swap(manifest, handler, None).await
    }

    /// As [`Pipeline::swap_to`], but keeps the old version for at least `length`, and takes the
    /// `fallback` if the new one goes into a hold on records that the old one succeeds on.
    pub async fn swap_on_trial(
        &self,
        manifest: &Manifest,
        handler: Handler,
        length: Duration,
        fallback: Fallback,
    ) -> Result<Trial> {
        let (outcome, trial) = oneshot::channel();
        let terms = TrialTerms {
            length,
            fallback,
            outcome,
        };
        self.send_swap(manifest, handler, Some(terms)).await?;
        Ok(Trial(trial))
    }

    async fn send_swap(
        &self,
        manifest: &Manifest,
        handler: Handler,
        trial: Option<TrialTerms>,
    ) -> Result<()> {
        manifest.validate()?;
        let keys = self.0.manifest.restart_keys(manifest).join(", ");
        ensure!(
            keys.is_empty(),
            "a swap cannot carry the change to {keys}: restart the pipeline"
        );
        let (done, swapped) = oneshot::channel();
        self.0.inbox.send(Input::Swap(Box::new(Swap {
            handler,
            config: Some(manifest.core_config(1, true)),
            trial,
            _done: Some(done),
        })));
        _ = swapped.await;
        Ok(())
    }

    /// Moves stuck records, or ends a hold.
    pub async fn order(&self, order: Order) -> Result<Obeyed> {
        let (reply, answer) = oneshot::channel();
        self.0.inbox.send(Input::Order(order, reply));
        let answer = tokio::time::timeout(STATUS_TIMEOUT, answer).await;
        let answer = answer.context("the pipeline does not answer, and may yet obey")?;
        answer.context("the pipeline has ended")?
    }

    /// How the pipeline stands, or how it stood at its end.
    pub async fn status(&self) -> Result<Status> {
        let (reply, answer) = oneshot::channel();
        self.0.inbox.send(Input::Status(reply));
        match tokio::time::timeout(STATUS_TIMEOUT, answer).await {
            Ok(Ok(status)) => Ok(status),
            Ok(Err(_)) => self
                .after_end(|ended| ended.status.clone())
                .await?
                .context("the pipeline did not start"),
            Err(_) => Err(anyhow!("the pipeline does not answer")),
        }
    }

    /// Waits for the pipeline's end. An error is why it could not go on: a [`Refusal`] if that lies
    /// with the pipeline itself.
    pub async fn wait(&self) -> Result<()> {
        let ended = self.after_end(|ended| (ended.error.clone(), ended.is_refusal));
        match ended.await? {
            (None, _) => Ok(()),
            (Some(error), true) => Err(Refusal(error).into()),
            (Some(error), false) => Err(anyhow!(error)),
        }
    }

    async fn after_end<T>(&self, read: impl FnOnce(&Ended) -> T) -> Result<T> {
        let mut ended = self.0.ended.clone();
        let ended = ended.wait_for(Option::is_some).await;
        ended
            .ok()
            .and_then(|ended| ended.as_ref().map(read))
            .context("the pipeline's driver panicked")
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.inbox.send(Input::ShutDown);
    }
}
