//! Swaps to a new version, and judges one that is on trial.
//!
//! A hold alone says nothing against a version: it may be an outage. So during a trial, a probe
//! that fails is run on the previous version, and if that succeeds, on the new one again, in case
//! the outage ended in between. All three calls are one run to the core, so the key stays locked.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tracing::{info, warn};
use wasmill_core::Config;
use wasmill_record::{State, Values};
use wasmill_sandbox::{End, Failure, FailureKind, Finish, Handler, Run, Stop};

use super::Driver;
use crate::{Fallback, TrialOutcome};

/// How many probes in a row must tell against a version. A service that is half up can make any
/// one of them do so.
const PROOF: u32 = 3;

pub struct Swap {
    pub handler: Handler,
    /// `None` keeps the settings.
    pub config: Option<Config>,
    pub trial: Option<TrialTerms>,
    /// Dropped once new runs go to the handler.
    pub _done: Option<oneshot::Sender<()>>,
}

pub struct TrialTerms {
    pub length: Duration,
    pub fallback: Fallback,
    pub outcome: oneshot::Sender<TrialOutcome>,
}

pub struct Versions {
    /// The current version's, with the batching that it has if it is a batch handler.
    config: Config,
    trial: Option<OnTrial>,
}

struct OnTrial {
    previous: (Handler, Config),
    not_before: Instant,
    has_succeeded: bool,
    /// Probes in a row, in this hold, that only the previous version succeeded on.
    evidence: u32,
    /// Both versions have failed in this hold, so it is most likely an outage.
    both_failed: bool,
    terms: TrialTerms,
}

/// What trying a failed probe on the previous version has shown.
pub enum Comparison {
    OnlyNewFails(Failure),
    BothFail,
}

impl Versions {
    pub fn new(config: Config) -> Self {
        let trial = None;
        Self { config, trial }
    }
}

/// Follows up a probe that `new` has finished. Only what `new` does counts as the record's result.
pub async fn cross_check(
    (new, previous): (&Handler, &Handler),
    probe: Arc<Run>,
    stop: &Stop,
    finish: Finish,
) -> (Finish, Option<Comparison>) {
    if fault(&finish).is_none() {
        return (finish, None);
    }
    let rehearsal = Run {
        state: Some(Arc::new(ReadOnly(probe.state.clone()))),
        ..Run::clone(&probe)
    };
    match previous.run(rehearsal, stop, drop).await.end {
        End::Complete => {}
        End::Failed(_) | End::BatchFailed(_) => return (finish, Some(Comparison::BothFail)),
        _ => return (finish, None),
    }
    let again = new.run(probe, stop, drop).await;
    let comparison = fault(&again).cloned().map(Comparison::OnlyNewFails);
    (again, comparison)
}

/// State that forgets what is written to it. It is empty if the new version has given state up, as the
/// previous one would fail on every record without any.
#[derive(Debug)]
struct ReadOnly(Option<Arc<dyn State>>);

impl State for ReadOnly {
    fn read(&self, key: &[u8]) -> Result<Values, String> {
        (self.0.as_ref()).map_or(Ok(Values::default()), |state| state.read(key))
    }

    fn write(&self, _: i64, _: &[u8], _: Values, _: i64) {}

    fn total_bytes(&self) -> u64 {
        self.0.as_ref().map_or(0, |state| state.total_bytes())
    }
}

/// A failure of the kinds that lead to a hold.
fn fault(finish: &Finish) -> Option<&Failure> {
    let End::Failed(failure) = &finish.end else {
        return None;
    };
    (!failure.kind.is_final() && failure.kind != FailureKind::Throttled).then_some(failure)
}

impl Driver {
    pub(super) fn swap(&mut self, swap: Swap) {
        info!(component = swap.handler.component().digest(), "swapping");
        let previous = (self.calls.handler().clone(), self.versions.config.clone());
        self.install(swap.handler, swap.config.unwrap_or(previous.1.clone()));
        self.versions.trial = swap.trial.map(|terms| OnTrial {
            previous,
            not_before: self.now + terms.length,
            has_succeeded: false,
            evidence: 0,
            both_failed: false,
            terms,
        });
    }

    /// The version that the next run is to be checked against, if it is a probe during a trial.
    pub(super) fn referee(&self) -> Option<Handler> {
        let trial = self.versions.trial.as_ref()?;
        self.core.hold().map(|_| trial.previous.0.clone())
    }

    /// A run of the current version has ended, and the core knows.
    pub(super) fn hear(&mut self, succeeded: bool, comparison: Option<Comparison>) {
        let Some(trial) = &mut self.versions.trial else {
            return;
        };
        trial.has_succeeded |= succeeded;
        match comparison.filter(|_| self.core.hold().is_some()) {
            Some(Comparison::BothFail) => (trial.evidence, trial.both_failed) = (0, true),
            Some(Comparison::OnlyNewFails(failure)) => {
                (trial.evidence, trial.both_failed) = (trial.evidence + 1, false);
                if let Some(trial) = self.versions.trial.take_if(|t| t.evidence == PROOF) {
                    self.fall_back(trial, &failure);
                }
            }
            None => {}
        }
    }

    pub(super) fn check_trial(&mut self) {
        let trial = &mut self.versions.trial;
        if self.core.hold().is_none() {
            if let Some(passed) = trial.take_if(|t| t.has_succeeded && t.not_before <= self.now) {
                _ = passed.terms.outcome.send(TrialOutcome::Passed);
            } else if let Some(trial) = trial {
                (trial.evidence, trial.both_failed) = (0, false);
            }
        }
        let is_suspect = trial.as_ref().is_some_and(|trial| !trial.both_failed);
        self.core.probe_failed_records(is_suspect);
    }

    fn fall_back(&mut self, trial: OnTrial, failure: &Failure) {
        let (handler, config) = trial.previous;
        let reason = format!(
            "it went into a hold on records that the previous version succeeds on: {}: {}",
            failure.kind.name(),
            failure.message
        );
        if trial.terms.fallback == Fallback::Previous {
            let component = handler.component().digest();
            warn!(component, reason, "back on the previous version");
            self.calls.disown();
            self.install(handler, config);
            self.core.forgive();
        }
        _ = trial.terms.outcome.send(TrialOutcome::Failed { reason });
    }

    fn install(&mut self, handler: Handler, config: Config) {
        self.core.retune(&config);
        let is_batch = handler.component().is_batch();
        self.core.swap(config.batching.filter(|_| is_batch));
        self.calls.swap(handler);
        self.versions.config = config;
    }
}
