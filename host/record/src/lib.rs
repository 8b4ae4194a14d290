//! A Kafka record, a handler's outputs and a key's state, as wasmill's crates pass them around.
//!
//! Everything is bytes, and null stays distinct from empty: keys, values, header values, and
//! header names too, which Kafka does not require to be UTF-8.

mod clock;
mod output;
mod record;
mod state;

pub use clock::{now_ms, timestamp};
pub use output::{Message, Output, Outputs, Overrides, OwnedHeader, Value};
pub use record::{Header, Headers, Record, RecordBuilder};
pub use state::{Named, NamedValues, State, Values};
