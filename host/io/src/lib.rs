//! What several of wasmill's crates do alike: reading users' files, and setting up HTTP clients.

mod file;
pub mod http;

pub use file::{read_bytes, read_text, tidy};
