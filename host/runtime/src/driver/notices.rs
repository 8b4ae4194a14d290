//! Turns the core's notices into log lines.

use anyhow::anyhow;
use tracing::{error, info, warn};
use wasmill_core::{Fate, Notice, Partition};
use wasmill_kafka::Refusal;

use super::{Driver, Live};
use crate::outputs::dead_letter::REFUSED;

/// A target of their own, for a program that shows the dead letters themselves.
const DEAD_LETTERS: &str = concat!(module_path!(), "::dead_letters");

pub fn list(partitions: &[Partition]) -> String {
    partitions
        .iter()
        .map(Partition::to_string)
        .collect::<Vec<_>>()
        .join(" ")
}

/// Logs a warning about a partition, with its topic and index as fields.
macro_rules! warn_of {
    ($partition:expr, $($rest:tt)*) => {
        warn!(topic = &*$partition.topic, partition = $partition.index, $($rest)*)
    };
}

impl Driver {
    pub(super) fn report(&mut self, notice: Notice<Live>) {
        match notice {
            Notice::MapDiscarded(partition, reason) if self.bad_map.stops_for(&reason) => self.fail(anyhow!(
                "the offset map of {partition} is refused: {reason}. To resume at the committed offset, which may repeat finished records, set [input] bad-map to \"discard\""
            )),
            Notice::MapDiscarded(partition, reason) => warn_of!(partition, %reason, "offset map discarded"),
            Notice::TakingOver(partition, from) => {
                info!(topic = &*partition.topic, partition = partition.index, %from, "taking over");
            }
            Notice::MapLimitLowered(limit) => warn!(
                limit,
                "the broker refused an offset map as too long; set [processing] offset-map-limit to its offset.metadata.max.bytes"
            ),
            Notice::RecordsLost(partition, range) => {
                if self.flood.admits("records lost", &partition.topic) {
                    warn_of!(partition, from = range.start, to = range.end, "records lost");
                }
            }
            Notice::Truncated(partition, range) => {
                warn_of!(partition, from = range.start, to = range.end, "log truncated");
            }
            Notice::GaveUp { partition, offset, attempts, failure, fate } => {
                let (cause, message) = (failure.cause, &failure.message);
                let outcome = match fate {
                    Fate::DeadLetter => "dead letter",
                    Fate::BlockedKey => "key blocked",
                    Fate::DeadLetterRefused => "key blocked, as its dead letter was refused",
                    Fate::PipelineStopped => {
                        return self.fail(anyhow!(Refusal(format!(
                            "offset {offset} of {partition} failed after {attempts} attempt(s), and [retry] on-failure is \"stop\": {cause}: {message}"
                        ))));
                    }
                };
                // Other failures were noted as their calls ended.
                if cause == REFUSED {
                    self.watch.note_error((&partition, Some(offset)), None, &failure);
                }
                if self.flood.admits(outcome, message) {
                    let (topic, partition) = (&*partition.topic, partition.index);
                    if matches!(fate, Fate::DeadLetter) {
                        error!(target: DEAD_LETTERS, topic, partition, offset, attempts, cause, "{outcome}: {message}");
                    } else {
                        error!(topic, partition, offset, attempts, cause, "{outcome}: {message}");
                    }
                }
            }
            Notice::Holding => warn!(
                reason = "many records have failed with no success between them, so failures cost no attempts until one succeeds",
                "holding"
            ),
            Notice::HoldNeedsOperator => warn!("the hold has no untried record left, and may need an operator"),
            Notice::HoldEnded => info!("hold ended"),
            Notice::RebalanceAborted(partitions) => warn!(partitions = list(&partitions), "rebalance aborted"),
            Notice::TransactionAborted(partitions) => warn!(
                partitions = list(&partitions),
                reason = "these start again from their stored commits, at no attempt's cost",
                "transaction aborted"
            ),
            Notice::Stalled(partition) => warn_of!(partition, "partition stalled"),
            Notice::Uncommitted(partition) => {
                warn_of!(partition, "the last commit did not arrive, so some finished records will run again");
            }
        }
    }
}
