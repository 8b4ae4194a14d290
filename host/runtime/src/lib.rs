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

mod admins;
mod audit;
mod codec;
mod dead_letter;
mod driver;
mod host;
pub mod manifest;
mod metrics;
pub mod operate;
pub mod orders;
mod pipeline;
mod preflight;
mod routes;
mod server;
mod status;
mod stored_state;
mod survey;
mod text_file;
mod traces;
mod trial;

pub use audit::{Finding, Login, Severity};
pub use host::{Host, Until};
pub use manifest::Manifest;
pub use metrics::Metrics;
pub use pipeline::Pipeline;
pub use server::{Solo, Subject, listen};
pub use status::{
    Histogram, HotKey, LastError, Latency, OldestRecord, PartitionStatus, Reason, RecentError,
    Stall, State, StateStatus, Status, Totals,
};
pub use stored_state::{look_up_state, remove_cached_state};
pub use survey::Survey;
pub use text_file::read_text;
pub use traces::Traces;
pub use trial::{Fallback, Trial, TrialOutcome};
pub use wasmill_sandbox::{
    Capability, EngineConfig, Handler, Quota, Settings, Tenant, Usage, wasmtime,
};
