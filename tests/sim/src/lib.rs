//! The real core, as several members of one group, under a model of brokers, group and guests.
//!
//! A seed decides the settings, the records, which kinds of fault occur, and every delay. Faults
//! strike for a while and then end, after which everything must finish and be committed. The
//! checkers of `wasmill-guarantees` then judge the history.
//!
//! Time is virtual and there is one thread, so a seed always plays out in the same way.

mod commits;
mod consumer;
mod counters;
mod faults;
mod fetching;
mod group;
mod guest;
mod journal;
mod log;
mod member;
mod observer;
mod orders;
mod plan;
mod producer;
mod records;
mod transactions;
mod world;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::world::World;

#[derive(Debug, PartialEq, Eq)]
pub struct Outcome {
    /// What went wrong, if anything.
    pub findings: Vec<String>,
    /// The notable things that happened, to show what the seeds reach.
    pub reached: BTreeSet<&'static str>,
    /// Every step, one to a line, if it was asked for.
    pub trace: String,
}

pub fn simulate(seed: u64, traced: bool) -> Outcome {
    let mut world = World::new(seed, traced);
    if catch_unwind(AssertUnwindSafe(|| world.run())).is_err() {
        world.journal.find("it panicked".into());
    }
    world.judge()
}
