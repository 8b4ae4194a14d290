//! The records that hosts write for a tenant to read. No host reads them.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wasmill_core::Offset;

use crate::grants::Grants;

/// A host reports at least this often.
pub const HEARTBEAT: Duration = Duration::from_secs(3);
/// A host that has not reported for this long is taken to be gone.
pub const SILENCE: Duration = Duration::from_secs(10);

/// All that one host has to say of one tenant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub host: String,
    pub pool: String,
    /// The host has acted on every control record below this offset.
    pub read_to: Offset,
    /// The host has stopped serving the tenant.
    pub leaving: bool,
    pub grants: Grants,
    pub pipelines: BTreeMap<String, Standing>,
}

/// One pipeline on one host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    pub state: Phase,
    /// The version that runs, if one does.
    pub version: Option<u64>,
    /// Why the version that should run does not. An older one may.
    pub failure: Option<Failure>,
    /// If the group was new when the pipeline started here, about how many records awaited it.
    pub backlog: Option<u64>,
    pub partitions: usize,
    /// Since the pipeline last started on this host.
    pub done: u64,
    pub dead_letters: u64,
    /// Why work waits.
    pub causes: Vec<String>,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Running,
    Paused,
    Pausing,
    #[default]
    Starting,
    Stopping,
    Holding,
    Failed,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub version: u64,
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogLine {
    /// RFC 3339, by the host's clock.
    pub time: String,
    pub host: String,
    pub level: String,
    /// Absent from a line about the tenant as a whole.
    pub pipeline: Option<String>,
    pub message: String,
    pub fields: BTreeMap<String, serde_json::Value>,
}
