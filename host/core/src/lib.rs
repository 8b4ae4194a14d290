//! wasmill's state machine: lanes, ledger, offset map, retries and rebalances.
//!
//! [`Core`] decides everything about one pipeline and does nothing: it has no I/O, threads, locks
//! or clock. A driver feeds it what happened through the `handle_*` methods, calls
//! [`Core::advance`] with the time, and carries out what the `poll_*` methods return. Records,
//! outputs and failures pass through as the opaque types of a [`Payload`].
//!
//! A record's way through it:
//!
//! 1. [`Core::handle_record`] queues it in its partition's assignment.
//! 2. [`Core::poll_run`] enters it in the ledger and its lane, and hands it out in a run.
//! 3. [`Core::handle_run_end`] stages its outputs, a retry or a dead letter.
//! 4. [`Core::poll_send`] hands those out, and [`Core::handle_delivery`] marks it done.
//! 5. [`Core::poll_action`] asks for a commit of the ledger.
//!
//! Under [`Guarantee::ExactlyOnce`], steps 4 and 5 take turns, and each turn is one transaction.

mod assignment;
mod config;
mod hold;
mod ids;
mod machine;
mod messages;
mod offset_map;
mod pace;
mod status;

pub use config::{BadMap, Batching, Config, Guarantee, OnFailure, Retry};
pub use ids::{Epoch, LaneKey, Offset, Partition, Position, RunId, Ticket, TopicId};
pub use machine::{Core, DEPARTURE_DEADLINE, Order, Steered};
pub use messages::*;
pub use offset_map::{MapError, Metadata, OffsetMap, Predecessor};
pub use status::{Counters, Finish, HoldStatus, Oldest, PartitionStatus, Phase, Status};
