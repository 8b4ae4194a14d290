//! The `wasmill` binary against Apache Kafka. One test program, because each takes long to link.

mod bad_input;
mod bytes;
mod command_line;
mod compatibility;
mod crashes;
mod delivery;
mod failures;
mod harness;
mod outages;
mod starting;
mod telemetry;
