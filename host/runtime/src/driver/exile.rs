//! Replaces a client that has lost its partitions and does not get back into the group.
//!
//! After a broker's restart, librdkafka can stay outside for good and report nothing. The core's
//! watchdog cannot tell, as it judges only partitions that are owned.

use std::time::{Duration, Instant};

use wasmill_core::Rebalance;

use super::Driver;

pub struct Exile {
    /// From a loss until the next grant, which comes even to a member that is given nothing.
    since: Option<Instant>,
    patience: Duration,
}

impl Exile {
    pub fn new(patience: Duration) -> Self {
        let since = None;
        Self { since, patience }
    }

    pub fn note(&mut self, rebalance: &Rebalance, now: Instant) {
        match rebalance {
            Rebalance::Lost(_) => self.since = Some(now),
            Rebalance::Granted(_) => self.since = None,
            Rebalance::Revoked(_) => {}
        }
    }
}

impl Driver {
    pub(super) fn check_exile(&mut self) {
        let Exile { since, patience } = &mut self.exile;
        if since.is_some_and(|since| self.now >= since + *patience) {
            *since = Some(self.now);
            self.trouble("the group has granted nothing since the partitions were lost".into());
            self.core.rejoin();
        }
    }
}
