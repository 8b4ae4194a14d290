//! Deliberate stops: each lets running calls drain until a deadline, then interrupts them.

use std::time::Instant;

use super::Core;
use crate::{Action, Epoch, Payload, StopCause};

/// A stop that one run is under.
#[derive(Clone, Copy)]
pub struct Stop {
    pub cause: StopCause,
    /// `None` once the run has been interrupted, which fixes the cause.
    interrupt_at: Option<Instant>,
}

impl<P: Payload> Core<P> {
    /// Starts no more calls until [`Core::resume`]. The partitions stay owned.
    pub fn pause(&mut self) {
        self.runs.paused = true;
        self.stop_runs(None, StopCause::Pause, self.now + self.config.drain);
    }

    pub fn resume(&mut self) {
        self.runs.paused = false;
    }

    /// The handler has been replaced. Each lane moves to the new one as its running call ends.
    pub fn swap(&mut self, batching: Option<crate::Batching>) {
        self.config.batching = batching;
        self.stop_runs(None, StopCause::Swap, self.now + self.config.drain);
    }

    /// Stops the runs of one assignment, or all. Of two stops, the earlier deadline stands.
    pub(super) fn stop_runs(&mut self, of: Option<Epoch>, cause: StopCause, at: Instant) {
        for run in self.runs.open.values_mut() {
            let sooner = |stop: Stop| stop.interrupt_at.is_some_and(|planned| at < planned);
            if of.is_none_or(|epoch| epoch == run.epoch) && run.stop.is_none_or(sooner) {
                let interrupt_at = Some(at);
                run.stop = Some(Stop {
                    cause,
                    interrupt_at,
                });
            }
        }
        self.next_interrupt = Some(self.next_interrupt.map_or(at, |next| next.min(at)));
    }

    pub(super) fn advance_stops(&mut self) {
        if !self.next_interrupt.is_some_and(|at| self.is_due(at)) {
            return;
        }
        for (id, run) in &mut self.runs.open {
            if let Some(stop) = &mut run.stop
                && stop.interrupt_at.take_if(|at| *at <= self.now).is_some()
            {
                self.actions.push_back(Action::Interrupt(*id));
            }
        }
        let planned = self
            .runs
            .open
            .values()
            .filter_map(|run| run.stop?.interrupt_at);
        self.next_interrupt = planned.min();
        if let Some(at) = self.next_interrupt {
            self.is_due(at);
        }
    }
}
