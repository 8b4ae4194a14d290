//! Holds what a member says and does against what the model knows to be so.

use std::time::Duration;

use wasmill_core::{DEPARTURE_DEADLINE, Epoch, Fate, Finish, MapRefusal, Notice};
use wasmill_guarantees::{Disruption, Event};

use crate::journal::trace;
use crate::plan::Fault;
use crate::records::Simulated;
use crate::world::{MemberId, World};

impl World {
    pub fn take_notice(&mut self, member: MemberId, notice: Notice<Simulated>) {
        let what = match notice {
            Notice::MapDiscarded(partition, why) => {
                let streams = &mut self.members[member].client.streams;
                if let Some(stream) = streams.get_mut(&(partition.index as usize)) {
                    stream.forget_map();
                }
                let partition = partition.index;
                self.journal.note(Event::MapRefused { partition });
                self.expect_cause(
                    "a refused map",
                    &[Fault::ForgedCommit, Fault::Truncation, Fault::Recreation],
                );
                match why {
                    MapRefusal::Unreadable(_) => "unreadable map",
                    MapRefusal::BeyondLogEnd { .. } => "map beyond the log end",
                    MapRefusal::Rewritten(_) => "map of a rewritten log",
                    MapRefusal::OtherTopic => "map of another topic",
                }
            }
            Notice::RecordsLost(..) => {
                let causes = [
                    Fault::Compaction,
                    Fault::Retention,
                    Fault::Truncation,
                    Fault::Recreation,
                ];
                self.expect_cause("lost records", &causes);
                "lost records"
            }
            Notice::Truncated(..) => {
                self.expect_cause("a truncation", &[Fault::Truncation, Fault::Recreation]);
                "truncation"
            }
            Notice::Stalled(_) => {
                self.journal.note(Event::Health {
                    healthy: false,
                    progressed: !self.members[member].client.wedged
                        && !self.plan.has(Fault::Freeze),
                    known_cause: false,
                });
                "stall"
            }
            Notice::GaveUp {
                fate: Fate::DeadLetter,
                ..
            } => "dead letter",
            Notice::GaveUp {
                partition,
                offset,
                fate,
                ..
            } => {
                // The dead letters behind it are set back, and their records may run again.
                self.members[member].condemned.clear();
                self.mend(partition.index as usize, offset);
                match fate {
                    Fate::DeadLetterRefused => "refused dead letter",
                    Fate::PipelineStopped => "stop on failure",
                    _ => "blocked key",
                }
            }
            Notice::TakingOver(..) => "imported map",
            Notice::MapLimitLowered(_) => "lowered map limit",
            Notice::Holding => "hold",
            Notice::HoldNeedsOperator => "hold that needs an operator",
            Notice::HoldEnded => "end of a hold",
            Notice::RebalanceAborted(_) => "abort",
            Notice::TransactionAborted(_) => "aborted transaction",
            Notice::Uncommitted(_) => "uncommitted departure",
        };
        trace!(self, "m{member} {what}");
        self.journal.reached.insert(what);
    }

    fn expect_cause(&mut self, what: &str, causes: &[Fault]) {
        if !causes.iter().any(|cause| self.plan.has(*cause)) {
            self.journal
                .find(format!("{what} was reported without cause"));
        }
    }

    pub fn check_finish(&mut self, member: MemberId) {
        let this = &mut self.members[member];
        this.finish = this.core.finish();
        if this.finish == Finish::Working {
            return;
        }
        let owned = this.core.status().partitions;
        let is_true = match this.finish {
            Finish::Blocked => owned.iter().any(|owned| owned.blocked > 0),
            _ => owned
                .iter()
                .all(|owned| self.logs[owned.partition.index as usize].is_consumed()),
        };
        if !is_true {
            self.journal
                .find(format!("m{member} is wrongly {:?}", this.finish));
        }
    }

    /// A departure that has to replace its client waits for the others that this begins.
    pub fn measure_departure(&mut self, member: MemberId, what: &'static str, since: Duration) {
        let departures = 1 + u32::from(self.plan.has(Fault::CommitTrouble));
        let limit = (self.plan.config.drain + DEPARTURE_DEADLINE) * departures;
        if self.members[member].frozen_until <= since {
            let used = (self.now - since).as_millis() as usize;
            self.journal.measure(what, used, limit.as_millis() as usize);
        }
    }

    pub fn note_sent(&mut self, member: MemberId, partition: usize, epoch: Option<Epoch>) {
        self.journal.note(Event::Sent {
            member: member as u32,
            partition: partition as i32,
            epoch: epoch.map_or(u64::MAX, |epoch| epoch.0),
        });
    }

    /// Notes work for a partition that has moved on, by a member that has not been told yet.
    pub fn note_if_late(&mut self, member: MemberId, partition: usize) {
        if self.readers[partition] != Some(member) {
            self.journal.disrupt(Disruption::LateWriter, "late writer");
        }
    }
}
