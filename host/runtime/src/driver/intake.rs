//! Takes records from the consumer, just before they are needed.
//!
//! A record that is copied, called and produced in quick succession stays in the CPU's cache. So
//! while a run's worth is queued, intake only creeps on, for the sake of partitions whose records
//! are further back in the consumer's queue.

use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use anyhow::Result;
use wasmill_core::{Epoch, Fetched, LaneKey};
use wasmill_kafka::Fetch;

use super::Driver;
use crate::manifest::Ordering;

/// Taken in before the driver turns to its other duties.
const RECORDS_PER_TURN: usize = 1024;
const BYTES_PER_TURN: usize = 512 << 10;
const CREEP: Duration = Duration::from_millis(5);

pub struct Intake {
    ordering: Ordering,
    key_hasher: foldhash::quality::RandomState,
    last_turn: Instant,
    /// The consumer may have more than the last turn took.
    unfinished: bool,
}

impl Intake {
    pub fn new(ordering: Ordering, now: Instant) -> Self {
        Self {
            ordering,
            key_hasher: Default::default(),
            last_turn: now,
            unfinished: false,
        }
    }
}

impl Driver {
    pub(super) fn take_fetches(&mut self) -> Result<()> {
        self.intake.unfinished = true;
        if self.next_intake().is_none_or(|at| at > self.now) {
            return Ok(());
        }
        self.intake.last_turn = self.now;
        let mut bytes = 0;
        for _ in 0..RECORDS_PER_TURN {
            if bytes >= BYTES_PER_TURN || !self.core.wants_records() {
                break;
            }
            let Some((epoch, fetch)) = self.consumer.poll_fetch()? else {
                self.intake.unfinished = false;
                break;
            };
            if let Fetch::Record { record, .. } = &fetch {
                bytes += record.size();
            }
            self.take_fetch(epoch, fetch);
        }
        Ok(())
    }

    /// When to take more without being woken: the consumer wakes the driver only once it has run dry.
    pub(super) fn next_intake(&self) -> Option<Instant> {
        let pause = match self.core.has_a_run_queued() {
            false => Duration::ZERO,
            // No partition can run anything until the broker catches up.
            true if self.core.outputs_full() => return None,
            true => CREEP,
        };
        (self.intake.unfinished && self.core.wants_records()).then(|| self.intake.last_turn + pause)
    }

    #[inline]
    fn take_fetch(&mut self, epoch: Epoch, fetch: Fetch) {
        let log_end = || self.consumer.log_end(epoch);
        match fetch {
            Fetch::Record {
                record,
                leader_epoch,
            } => {
                let lane = match self.intake.ordering {
                    Ordering::Key => record
                        .key()
                        .map(|key| LaneKey(self.intake.key_hasher.hash_one(key))),
                    Ordering::Partition => Some(LaneKey(0)),
                    Ordering::None => None,
                };
                let (offset, bytes) = (record.offset(), record.size());
                self.core.handle_record(
                    epoch,
                    Fetched {
                        offset,
                        leader_epoch,
                        lane,
                        bytes,
                        record,
                    },
                    log_end,
                );
            }
            Fetch::EndOfLog(offset) => self.core.handle_end_of_log(epoch, offset, log_end),
            Fetch::PositionRefused { diverges_at } => {
                self.core.handle_position_refused(epoch, diverges_at)
            }
        }
    }
}
