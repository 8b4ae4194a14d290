//! A pipeline's state at one moment, as `/status` shows it.

mod histogram;
mod records;
mod stall;

use std::collections::BTreeMap;

use serde::Serialize;
use wasmill_core::Counters;

pub use histogram::{BOUNDS, Histogram, Latency};
pub use records::{HotKey, KEY_BYTES, LastError, OldestRecord, RecentError, show_key};
pub use stall::{Reason, Stall};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Status {
    pub name: String,
    pub state: State,
    /// The digest of the component that new calls go to.
    pub component: Option<String>,
    /// False only for a partition that makes no progress for no known cause.
    pub healthy: bool,
    /// It has joined its group, and is not stopping.
    pub ready: bool,
    pub holding: bool,
    /// Why work waits, in words.
    pub causes: Vec<String>,
    /// Those that are not about one partition.
    pub stalls: Vec<Stall>,
    /// Of the partitions whose ends are known.
    pub backlog: u64,
    pub calls_in_flight: usize,
    pub outputs_in_flight: usize,
    pub buffered_bytes: usize,
    pub partitions: Vec<PartitionStatus>,
    /// Newest first.
    pub errors: Vec<RecentError>,
    pub hot_keys: Vec<HotKey>,
    pub latency: Latency,
    #[serde(serialize_with = "summarise")]
    pub totals: Totals,
    /// The handler's own metrics, as OpenMetrics text.
    #[serde(skip)]
    pub handler_metrics: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    #[default]
    Starting,
    Running,
    Paused,
    Stopping,
    Stopped,
}

#[derive(Clone, Debug, Serialize)]
pub struct PartitionStatus {
    pub topic: String,
    pub partition: i32,
    pub committed: Option<i64>,
    pub position: Option<i64>,
    pub log_end: Option<i64>,
    /// The offsets up to `log_end` that are not done.
    pub backlog: Option<u64>,
    /// The longest ranges that are done above the oldest record, each with its end left out.
    pub done: Vec<[i64; 2]>,
    pub oldest: Option<OldestRecord>,
    /// All that hold it up, the pipeline's included.
    pub stalls: Vec<Stall>,
    pub unfinished: usize,
    pub retrying: usize,
    pub blocked: usize,
    pub map_bytes: usize,
    pub map_full: bool,
    pub stalled: bool,
    /// Only where state is granted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<StateStatus>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "phase", rename_all = "kebab-case")]
pub enum StateStatus {
    /// In offsets of the changelog.
    Restoring {
        done: u64,
        total: u64,
    },
    Ready {
        bytes: u64,
    },
    /// The partition is stopped.
    Unreadable,
}

impl From<wasmill_core::PartitionStatus> for PartitionStatus {
    fn from(status: wasmill_core::PartitionStatus) -> Self {
        Self {
            topic: status.partition.topic.to_string(),
            partition: status.partition.index,
            committed: status.committed,
            position: status.position,
            log_end: status.log_end,
            backlog: status.backlog,
            done: records::coarsen(status.done),
            oldest: None,
            stalls: Vec::new(),
            unfinished: status.unfinished,
            retrying: status.retrying,
            blocked: status.blocked,
            map_bytes: status.map_bytes,
            map_full: status.map_full,
            stalled: status.stalled,
            state: None,
        }
    }
}

/// Counts since the pipeline started.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub core: Counters,
    /// By cause.
    pub guest_errors: BTreeMap<&'static str, u64>,
    pub delivery_errors: u64,
    pub consumer_rebuilds: u64,
    pub producer_rebuilds: u64,
}

impl Totals {
    /// Records that are behind the pipeline, however they ended.
    pub fn finished(&self) -> u64 {
        self.core.done + self.core.dead_letters + self.core.skipped
    }
}

/// The rest is in the metrics.
fn summarise<S: serde::Serializer>(totals: &Totals, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map([
        ("done", totals.core.done),
        ("dead_letters", totals.core.dead_letters),
        ("guest_errors", totals.guest_errors.values().sum()),
    ])
}
