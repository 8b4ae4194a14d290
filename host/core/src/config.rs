//! The settings that the core decides by. The defaults here are the manifest's.

use std::time::Duration;

use crate::{MapError, MapRefusal};

#[derive(Clone, Debug)]
pub struct Config {
    pub guarantee: Guarantee,
    /// A call can see what earlier calls of its lane have written. Needs exactly-once.
    pub stateful: bool,
    /// The most calls in flight.
    pub concurrency: usize,
    /// The most runs in flight that compute rather than wait. More would only share the same
    /// cores, and stretch each call towards its timeout.
    pub parallelism: usize,
    /// Set for a batch handler.
    pub batching: Option<Batching>,
    pub retry: Retry,
    /// Bytes of fetched, unfinished records.
    pub input_budget: usize,
    /// Bytes of unacknowledged outputs, above which no call starts.
    pub output_budget: usize,
    pub commit_interval: Duration,
    /// How long a deliberate stop waits for running calls before it interrupts them.
    pub drain: Duration,
    /// The longest commit metadata that the broker takes. Too small a limit turns maps off.
    pub map_limit: usize,
    pub bad_map: BadMap,
    /// How long records may wait in the log, unfetched for no known cause.
    pub stall_timeout: Duration,
    /// How often the leaders are asked where the logs end, unless the stall timeout needs more.
    pub survey_interval: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            guarantee: Guarantee::default(),
            stateful: false,
            concurrency: 256,
            parallelism: 4,
            batching: None,
            retry: Retry::default(),
            input_budget: 64 << 20,
            output_budget: 8 << 20,
            commit_interval: Duration::from_secs(1),
            drain: Duration::from_secs(10),
            map_limit: 4096,
            bad_map: BadMap::default(),
            stall_timeout: Duration::from_secs(60),
            survey_interval: Duration::from_secs(5),
        }
    }
}

impl Config {
    #[inline]
    pub fn is_transactional(&self) -> bool {
        self.guarantee == Guarantee::ExactlyOnce
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Guarantee {
    #[default]
    AtLeastOnce,
    /// Messages and the commits that cover their records are written in transactions.
    ExactlyOnce,
}

#[derive(Clone, Copy, Debug)]
pub struct Batching {
    pub records: usize,
    pub bytes: usize,
    /// How long a batch that is not full waits for more.
    pub wait: Duration,
}

impl Default for Batching {
    fn default() -> Self {
        Self {
            records: 500,
            bytes: 1 << 20,
            wait: Duration::from_millis(50),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Retry {
    /// `None` is unlimited.
    pub attempts: Option<u32>,
    pub backoff: Duration,
    pub max_backoff: Duration,
    pub on_failure: OnFailure,
    /// How many records must fail for the first time, with no success between them, to start a
    /// hold. `None` never holds.
    pub hold_after: Option<u32>,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            attempts: Some(10),
            backoff: Duration::from_millis(100),
            max_backoff: Duration::from_secs(30),
            on_failure: OnFailure::default(),
            hold_after: Some(20),
        }
    }
}

impl Retry {
    /// The wait after `failures` failures, before jitter.
    pub(crate) fn backoff_after(&self, failures: u32) -> Duration {
        let doublings = 2u32.saturating_pow(failures.saturating_sub(1));
        self.backoff.saturating_mul(doublings).min(self.max_backoff)
    }
}

/// What follows a record's last attempt.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    serde::Deserialize,
    serde::Serialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum OnFailure {
    #[default]
    DeadLetter,
    /// The record stays unfinished, and no later record of its lane runs.
    BlockKey,
    /// The record stays unfinished, and the pipeline shuts down.
    Stop,
}

/// What follows commit metadata that cannot be believed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum BadMap {
    /// Resume at the committed offset, which may repeat finished records.
    #[default]
    Discard,
    Stop,
    /// Stop only where resuming could repeat a finished record.
    NoRepeats,
}

impl BadMap {
    pub fn stops_for(self, refusal: &MapRefusal) -> bool {
        let names_nothing_in_the_log = matches!(
            refusal,
            MapRefusal::Unreadable(MapError::Foreign)
                | MapRefusal::OtherTopic
                | MapRefusal::Rewritten(_)
        );
        match self {
            Self::Discard => false,
            Self::Stop => true,
            Self::NoRepeats => !names_nothing_in_the_log,
        }
    }
}
