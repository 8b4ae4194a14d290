//! The `wasmill` binary against Apache Kafka. One test program, because each takes long to link.

mod aborts;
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
mod fleet;
mod gaps;
mod harness;
mod idempotency;
mod maps;
mod memory;
mod outages;
mod rebalances;
mod replication;
mod stalls;
mod starting;
mod stops;
mod swaps;
mod telemetry;
mod transactions;
