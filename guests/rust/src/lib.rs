//! Write a wasmill handler in Rust. Build it as a `cdylib` for the target `wasm32-wasip2`.
//!
//! ```ignore
//! use wasmill_sdk::{Record, Result, Verdict};
//!
//! wasmill_sdk::handler!(shout);
//!
//! fn shout(record: &Record) -> Result<Verdict> {
//!     let Some(value) = record.value() else { return Ok(Verdict::Forward) };
//!     Ok(Verdict::Replace(value.to_ascii_uppercase()))
//! }
//! ```
//!
//! Clocks, sleep, `println!` and granted directories work through `std`. A panic fails the record
//! with its message and source line.

#[doc(hidden)]
pub mod bindings;
#[doc(hidden)]
pub mod entry;
mod failure;
mod host;
pub mod http;
#[cfg(feature = "json")]
mod json;
mod output;
mod record;
mod state;
mod verdict;

pub use failure::{Failure, Result};
pub use host::{config, log, metrics, secret};
#[cfg(feature = "json")]
pub use json::{map_json, to_json};
pub use output::Output;
pub use record::{Header, Record};
#[cfg(feature = "json")]
pub use serde_json;
pub use state::State;
pub use verdict::{Acknowledgement, Verdict};
