//! How long the next run should be, learnt from how the last ones went.
//!
//! Long runs spread the cost of crossing threads, but all that lies behind a slow or failed call
//! is handed back unused. So runs double while they complete, and shrink to what did complete.

use crate::Slow;

const LONGEST_RUN: usize = 512;

pub struct Pace {
    length: usize,
    calls_wait: bool,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            length: 1,
            calls_wait: false,
        }
    }
}

impl Pace {
    pub fn length(&self) -> usize {
        self.length
    }

    /// Whether the next run can be expected to wait at once, and so to need no core.
    pub fn calls_wait(&self) -> bool {
        self.calls_wait
    }

    pub fn met_slow_call(&mut self, done: usize, slow: Slow) {
        self.cut_short(done);
        self.calls_wait = done == 0 && slow == Slow::Waiting;
    }

    pub fn cut_short(&mut self, done: usize) {
        self.length = done.max(1);
    }

    pub fn completed(&mut self, done: usize, waited: bool) {
        self.calls_wait = waited;
        self.length = self.length.max(2 * done).min(LONGEST_RUN);
    }
}
