//! What goes on beside a test's own steps.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use crate::{Pipeline, numbered};

const KEYS: u64 = 64;

impl Pipeline {
    /// Runs `steps` while records, numbered from 0, flow into the input.
    pub fn with_traffic<T>(&self, per_second: u64, steps: impl FnOnce() -> T) -> T {
        self.with_traffic_from(0, per_second, steps)
    }

    pub fn with_traffic_from<T>(
        &self,
        first: u64,
        per_second: u64,
        steps: impl FnOnce() -> T,
    ) -> T {
        const BURSTS_PER_SECOND: u32 = 50;
        // A retry after a broker's failure must not store an input twice.
        let writer = self.input.writer(&[("enable.idempotence", "true")]);
        let (burst, mut next) = (per_second.div_ceil(BURSTS_PER_SECOND.into()), first);
        let send = || {
            writer.queue(None, numbered(next..next + burst, KEYS));
            next += burst;
        };
        let result = repeating(Duration::from_secs(1) / BURSTS_PER_SECOND, send, steps);
        writer.flush();
        result
    }

    /// Runs `steps` while the commits are [observed](Self::observe) again and again.
    pub fn observing<T>(&self, steps: impl FnOnce() -> T) -> T {
        repeating(Duration::from_millis(100), || self.observe(), steps)
    }
}

/// Runs `steps` while a chore is done again and again on another thread.
pub fn repeating<T>(
    pause: Duration,
    mut chore: impl FnMut() + Send,
    steps: impl FnOnce() -> T,
) -> T {
    thread::scope(|scope| {
        // Dropping the sender ends the chore, also when `steps` panics.
        let (_running, ended) = channel::<()>();
        scope.spawn(move || {
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                chore();
            }
        });
        steps()
    })
}
