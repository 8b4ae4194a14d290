//! A Kafka record and a handler's outputs, as wasmill's crates pass them around.
//!
//! Everything is bytes, and null stays distinct from empty: keys, values, header values, and
//! header names too, which Kafka does not require to be UTF-8.

mod output;
mod record;

pub use output::{Message, Output, Outputs, Overrides, OwnedHeader, Value};
pub use record::{Header, Headers, Record, RecordBuilder};
