//! A new version's trial, as whoever swapped to it sees it.

use tokio::sync::oneshot;

/// Dropping it does not end the trial.
pub struct Trial(pub(crate) oneshot::Receiver<TrialOutcome>);

/// What a pipeline does once a version has failed its trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    Previous,
    /// It stays in its hold, as the version before was made for other outputs or state.
    Hold,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TrialOutcome {
    /// Its time is over, it has succeeded on a record, and it is not in a hold.
    Passed,
    /// It went into a hold, and the version before it succeeded on the same records. The pipeline
    /// has taken its [`Fallback`], and no record in the hold has spent an attempt.
    Failed { reason: String },
    /// Another swap came first, or the pipeline's end.
    Abandoned,
}

impl Trial {
    pub async fn outcome(self) -> TrialOutcome {
        self.0.await.unwrap_or(TrialOutcome::Abandoned)
    }
}
