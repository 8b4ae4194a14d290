//! What the core does for a new version of the handler, and for a return to the one before.

use std::cmp::Reverse;

use super::Core;
use crate::assignment::lanes::State;
use crate::{Config, Notice, Payload};

impl<P: Payload> Core<P> {
    /// Takes over those of the settings that can change while the pipeline runs.
    pub fn retune(&mut self, config: &Config) {
        self.config.concurrency = config.concurrency;
        self.config.drain = config.drain;
        self.config.retry = config.retry;
    }

    /// What is held beyond a lowered budget stays until it is done.
    pub fn set_budgets(&mut self, input: usize, output: usize) {
        (self.config.input_budget, self.config.output_budget) = (input, output);
    }

    /// Whether a hold probes with the records that have failed, ahead of untried ones. That tells
    /// less of an outage, and more of a version that is suspected of failing them.
    pub fn probe_failed_records(&mut self, first: bool) {
        self.probes_failed_first = first;
    }

    /// Every failure so far was the fault of a handler that is gone. Ends any hold, refunds all
    /// attempts, and cuts every backoff short.
    pub fn forgive(&mut self) {
        if self.hold.success() {
            self.report(Notice::HoldEnded);
        }
        let assignments = self.assignments.values_mut();
        for slot in assignments.flat_map(|assignment| assignment.lanes.iter_mut()) {
            match slot.state {
                State::Shipping(_) | State::Blocked => continue,
                State::Reprieved(_) => slot.state = State::Backoff,
                _ => {}
            }
            (slot.attempts_spent, slot.has_failed) = (0, false);
        }
        for Reverse((at, record)) in std::mem::take(&mut self.timers) {
            let assignment = self.assignments.get_mut(&record.epoch);
            let slot = assignment.and_then(|a| a.lanes.find(record.slot, record.offset));
            let backs_off = slot.is_some_and(|slot| matches!(slot.state, State::Backoff));
            let at = if backs_off { self.now } else { at };
            self.timers.push(Reverse((at, record)));
        }
    }
}
