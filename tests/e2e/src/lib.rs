//! A harness that uses the `wasmill` binary as an operator would.
//!
//! ```no_run
//! # use wasmill_e2e::{Pipeline, numbered};
//! let mut pipeline = Pipeline::new(8);
//! pipeline.set("processing.concurrency", 16);
//! pipeline.input.send(numbered(0..1000, 50));
//! pipeline.run_to_end();
//! pipeline.history().assert_promises_kept();
//! ```
//!
//! Everything here panics on failure, and a [`Run`] that is dropped by a panic prints its log.

mod background;
mod collector;
mod counts;
mod cpu;
mod fleet;
mod footprint;
mod history;
mod http;
mod issuer;
mod kafka;
mod pipeline;
mod produce;
mod protocol;
mod proxy;
mod read;
mod registry;
mod run;
mod topic;
mod wait;
mod wire;

pub use background::repeating;
pub use collector::{Collector, Span};
pub use counts::{Counting, count_entry, miscounts};
pub use fleet::{Deployed, Fleet};
pub use footprint::{Footprint, Trend};
pub use history::{number, numbered, obeying};
pub use http::http_get;
pub use issuer::{Issuer, token};
pub use kafka::{Kafka, StoredCommit, unique};
pub use pipeline::{Pipeline, guest};
pub use produce::Writer;
pub use protocol::Protocol;
pub use proxy::{Fault, Proxy};
pub use read::Stored;
pub use registry::{Outage, Registry, framed};
pub use run::{Exit, Run, cache_dir, peak_rss_bytes, profile_dir, target_dir, use_binary, wasmill};
pub use topic::Topic;
pub use wait::{DEADLINE, now_ms, wait_for, wait_until};
pub use wasmill_cluster::{Cluster, Listener, Signal};
pub use wasmill_guarantees::{Disruption, Event, History, Record};
pub use wire::bulk::Bulk;
pub use wire::{Api, batch};
