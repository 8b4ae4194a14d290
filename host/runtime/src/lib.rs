//! Runs wasmill pipelines: the driver that joins Kafka, the core and the sandbox.
//!
//! ```no_run
//! use wasmill_runtime::{Host, Manifest, Until};
//!
//! # async fn run() -> anyhow::Result<()> {
//! let manifest = Manifest::load("wasmill.toml".as_ref())?;
//! let host = Host::new(Default::default())?;
//! let handler = host.load(&manifest).await?;
//! let pipeline = host.start(&manifest, handler, Until::End).await?;
//! pipeline.wait().await?;
//! println!("{} records done", pipeline.status().await?.totals.core.done);
//! # Ok(())
//! # }
//! ```
//!
//! A [`Capability`] lets handlers call into the program that embeds this crate.

mod cluster;
mod codec;
mod driver;
mod host;
pub mod manifest;
mod metrics;
pub mod operate;
mod outputs;
mod pipeline;
mod server;
mod status;
mod traces;

pub use cluster::audit::{Finding, Login, Severity};
pub use cluster::outlook::Outlook;
pub use cluster::stored_state::{look_up_state, remove_cached_state};
pub use host::{Host, Until};
pub use manifest::{Manifest, read_text};
pub use metrics::Metrics;
pub use pipeline::{Fallback, Pipeline, Trial, TrialOutcome, orders};
pub use server::{Solo, Subject, listen};
pub use status::{
    Histogram, HotKey, LastError, Latency, OldestRecord, PartitionStatus, Reason, RecentError,
    Stall, State, StateStatus, Status, Totals,
};
pub use traces::Traces;
pub use wasmill_kafka::Refusal;
pub use wasmill_sandbox::{
    Capability, EngineConfig, Handler, Quota, Settings, Tenant, Usage, wasmtime,
};
