//! The sandbox, driven through its public interface with real guests.
//!
//! `cargo xtask guests` builds the guests.

mod added;
mod batches;
mod capabilities;
mod compiling;
mod http;
mod limits;
mod loading;
mod runs;
mod server;
mod state;
mod support;
mod tenants;
