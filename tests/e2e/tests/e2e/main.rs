//! The `wasmill` binary against Apache Kafka. One test program, because each takes long to link.

mod author;
mod bad_input;
mod batches;
mod bytes;
mod capabilities;
mod command_line;
mod compatibility;
mod crashes;
mod delivery;
mod failures;
mod harness;
mod outages;
mod starting;
mod telemetry;
