//! How one pipeline's handler is set up.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::codec::Codec;
use crate::{Grants, HttpStub, StateStub, Tenant};

#[derive(Clone, Default)]
pub struct Settings {
    /// Labels the handler's log lines and metrics.
    pub pipeline: String,
    /// The consumer group, which sets this pipeline's idempotency keys apart from all others'.
    pub group: String,
    /// All that the handler may write to. The first is the default.
    pub output_topics: Vec<String>,
    pub limits: Limits,
    pub config: BTreeMap<String, String>,
    /// Resolved values, which are redacted from logs, metrics and failure messages.
    pub secrets: BTreeMap<String, String>,
    pub grants: Grants,
    /// Answers granted HTTP requests in place of the network.
    pub http_stub: Option<HttpStub>,
    /// Holds granted state for the runs that bring none.
    pub state_stub: Option<StateStub>,
    /// Translates keys and values. With none the handler sees Kafka's bytes.
    pub codec: Option<Arc<dyn Codec>>,
    /// Whose quotas it runs under. With none it takes no turns, so it should be alone in its process.
    pub tenant: Option<Tenant>,
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("pipeline", &self.pipeline)
            .field("output_topics", &self.output_topics)
            .field("limits", &self.limits)
            .field("config", &self.config)
            .field("secrets", &self.secrets.keys())
            .field("grants", &self.grants)
            .field("tenant", &self.tenant)
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Wall-clock time per call, computing and waiting alike. Default 30 s.
    pub timeout: Duration,
    /// Linear memory and tables per instance. Default 128 MiB.
    pub memory: u64,
    /// Bytes emitted per call. Default 16 MiB.
    pub output_bytes: u64,
    /// What reaches the host's log, over all instances; the rest is dropped. Default 64 KiB.
    pub log_bytes_per_second: u64,
    /// Bytes logged per call, dropped or not, before the call fails. Default 16 MiB.
    pub log_bytes_per_call: u64,
    /// Files, streams, requests and the like that one instance may hold open. Default 1,024.
    pub handles: usize,
    /// Distinct series of the handler's own metrics. Default 1,000.
    pub metric_series: usize,
    /// One value of a key's state. Default 256 KiB.
    pub state_value_bytes: u64,
    /// A key with all its names and values. Default 512 KiB.
    pub state_key_bytes: u64,
    /// The state of all keys that the pipeline has in this process. Default 10 GiB.
    pub state_total_bytes: u64,
    /// An instance that is unused for this long is dropped. Default 60 s.
    pub idle: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(30),
            memory: 128 << 20,
            output_bytes: 16 << 20,
            log_bytes_per_second: 64 << 10,
            log_bytes_per_call: 16 << 20,
            handles: 1024,
            metric_series: 1000,
            state_value_bytes: 256 << 10,
            state_key_bytes: 512 << 10,
            state_total_bytes: 10 << 30,
            idle: Duration::from_secs(60),
        }
    }
}
