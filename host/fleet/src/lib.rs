//! Many tenants' pipelines on a fleet of hosts, with Kafka as the only control plane.
//!
//! A tenant's [`Client`] writes versions to the tenant's control topic. Each [`Server`] follows
//! that topic, runs what the operator's [`HostConfig`] grants, and reports on the status topic.
//! Both read the control topic through one [`Catalog`], so they agree on what is to run.

mod catalog;
mod chunks;
mod client;
mod config;
mod grants;
mod records;
mod serve;
mod stored;
mod tenant;

pub use catalog::{Catalog, Entry, Timeline};
pub use client::{Client, Download, Outcome, Receipt};
pub use config::HostConfig;
pub use records::{LogLine, Phase, Report, Standing};
pub use serve::{Logs, Overview, Server};
pub use stored::{Draft, Login};
pub use tenant::TenantName;
