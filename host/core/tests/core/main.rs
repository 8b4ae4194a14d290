//! The core's rules, one at a time, on a virtual clock. `tests/sim` tries them all at once.

mod batches;
mod budgets;
mod failures;
mod holds;
mod imports;
mod logs;
mod maps;
mod ordering;
mod orders;
mod outputs;
mod pace;
mod rebalances;
mod rig;
mod status;
mod stops;
mod transactions;
