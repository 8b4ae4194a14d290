//! Avro's binary encoding to JSON and back, each in one pass and with no tree of values between.

mod clock;
mod decode;
mod defaults;
mod encode;
mod parse;
mod plan;
mod types;

pub use decode::decode;
pub use encode::encode;
pub use parse::parse;
pub use plan::Plan;
pub use types::Schema;
