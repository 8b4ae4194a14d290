//! Tells an outage from bad records, so that an outage does not empty a topic into the dead letters.

use std::time::{Duration, Instant};

use crate::assignment::lanes::SlotId;
use crate::{Epoch, HoldStatus, Offset, Retry};

/// A probe is one call, so probing this often burdens no service and keeps recovery quick.
const SLOWEST_PROBE: Duration = Duration::from_secs(1);

/// Names a record for as long as it is unfinished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RecordRef {
    pub epoch: Epoch,
    pub slot: SlotId,
    pub offset: Offset,
}

pub enum Hold {
    /// The records that have failed for the first time since the last success.
    Off(Vec<RecordRef>),
    On(Probing),
}

pub struct Probing {
    pub status: HoldStatus,
    pub next_probe: Instant,
    probes: u32,
}

impl Hold {
    pub fn probing(&self) -> Option<&Probing> {
        match self {
            Self::Off(_) => None,
            Self::On(probing) => Some(probing),
        }
    }

    /// Notes a record's first failure. If that starts a hold, returns the records to refund.
    pub fn first_failure(
        &mut self,
        record: RecordRef,
        retry: &Retry,
        now: Instant,
    ) -> Option<Vec<RecordRef>> {
        let (Self::Off(streak), Some(hold_after)) = (&mut *self, retry.hold_after) else {
            return None;
        };
        streak.push(record);
        if streak.len() < hold_after as usize {
            return None;
        }
        let streak = std::mem::take(streak);
        let mut probing = Probing {
            status: HoldStatus {
                since: now,
                needs_operator: false,
            },
            next_probe: now,
            probes: 0,
        };
        probing.schedule(retry, now);
        *self = Self::On(probing);
        Some(streak)
    }

    /// Notes a success, and returns whether it ended a hold.
    pub fn success(&mut self) -> bool {
        matches!(std::mem::replace(self, Self::Off(Vec::new())), Self::On(_))
    }
}

impl Probing {
    pub fn schedule(&mut self, retry: &Retry, now: Instant) {
        self.probes = self.probes.saturating_add(1);
        self.next_probe = now + retry.backoff_after(self.probes).min(SLOWEST_PROBE);
    }
}
