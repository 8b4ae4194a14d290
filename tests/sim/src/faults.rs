//! The faults that strike at a moment, and the operator who mends what only a person can.

use wasmill_core::{Commit, Finish, Offset, OffsetMap, Position, TopicId};
use wasmill_guarantees::Disruption;

use crate::journal::trace;
use crate::log::{Entry, Log};
use crate::member::Input;
use crate::plan::{Fault, draw_batching, pick};
use crate::producer::DEAD_LETTERS;
use crate::records::{LARGEST_RECORD, Record};
use crate::world::{MemberId, MemberStep, Step, World};

/// More than the core charges for a record's place.
const RECORD_OVERHEAD: usize = 256;

impl World {
    pub fn strike(&mut self, fault: Fault) {
        let most = pick(&mut self.rng, [300, 3_000, 20_000]);
        let (span, partition) = (self.up_to(most), self.rng.usize(..self.logs.len()));
        let Some(member) = self.rng.choice(self.living()) else {
            return;
        };
        trace!(
            self,
            "{fault:?} (m{member}, partition {partition}, {span:?})"
        );
        match fault {
            Fault::Join if self.living().len() < 4 => self.spawn(),
            Fault::ShutDown => self.arrive(member, Input::ShutDown),
            Fault::Reassign | Fault::Supersede => self.reassign(),
            Fault::Pause => {
                self.arrive(member, Input::Pause);
                self.after(span, Step::Of(member, MemberStep::Arrive(Input::Resume)));
            }
            Fault::Swap => {
                let batching = draw_batching(&mut self.rng);
                self.arrive(member, Input::Swap(batching));
            }
            Fault::Crash => {
                self.journal.disrupt(Disruption::Replay, "crash");
                self.end_member(member);
                let session = self.up_to(3_000);
                self.after(session, Step::Evict(member));
            }
            Fault::Freeze => {
                self.journal.disrupt(Disruption::Replay, "freeze");
                let frozen_until = &mut self.members[member].frozen_until;
                *frozen_until = (self.now + span).max(*frozen_until);
                if self.rng.bool() {
                    self.expel(member);
                }
            }
            Fault::Expel => self.expel(member),
            Fault::Wedge => self.members[member].client.wedged = true,
            Fault::GuestOutage => self.guests_fail_until = self.now + span,
            Fault::OutputOutage => {
                if span.as_secs() >= 2 || self.now < self.unavailable.1 {
                    self.journal
                        .disrupt(Disruption::Replay, "long output outage");
                }
                self.unavailable = (self.rng.u32(..=DEAD_LETTERS), self.now + span);
            }
            Fault::BrokenProducer => {
                self.journal.disrupt(Disruption::Replay, "broken producer");
                self.arrive(member, Input::BrokenProducer);
            }
            _ => self.strike_log(fault, partition),
        }
    }

    fn strike_log(&mut self, fault: Fault, partition: usize) {
        let log = &mut self.logs[partition];
        let (start, end) = (log.offsets.start, log.offsets.end);
        let point = self.rng.i64(start..=end);
        match fault {
            Fault::Election => log.elect(end),
            Fault::Compaction => {
                // The newest record is never compacted.
                let newest = log.entries.last().map_or(0, |entry| entry.offset);
                let mut rng = self.rng.fork();
                self.remove_entries(partition, |entry| entry.offset < newest && rng.u8(..4) == 0);
            }
            Fault::Retention => {
                log.offsets.start = point;
                self.remove_entries(partition, |entry| entry.offset < point);
            }
            // The position that a truncation leaves has no leader epoch to show a second one by.
            Fault::Truncation if !std::mem::replace(&mut log.was_truncated, true) => {
                log.elect(point);
                self.remove_entries(partition, |entry| entry.offset >= point);
                self.refill(partition, end - point);
            }
            Fault::Recreation => {
                let (topic, commit) = (TopicId([log.topic.0[0] + 1; 16]), log.commit.take());
                let length = log.entries.len() as Offset;
                self.remove_entries(partition, |_| true);
                self.logs[partition] = Log::new(topic);
                // The broker drops a deleted topic's commits, but not at once.
                self.logs[partition].commit = commit.filter(|_| self.rng.bool());
                self.refill(partition, length);
            }
            _ => return,
        }
        self.wake_fetchers();
    }

    fn remove_entries(&mut self, partition: usize, mut goes: impl FnMut(&Entry) -> bool) {
        for entry in self.logs[partition]
            .entries
            .extract_if(.., |entry| goes(entry))
        {
            self.records[entry.serial].excused = true;
        }
    }

    /// Writes new records over `lost` old ones: none, fewer or more.
    fn refill(&mut self, partition: usize, lost: Offset) {
        self.journal.disrupt(Disruption::Replay, "rewritten log");
        for _ in 0..pick(&mut self.rng, [0, lost / 2, lost + 3]) {
            self.append(partition);
        }
    }

    /// Leaves a commit at offset 0 whose metadata must not be believed.
    pub fn forge_commit(&mut self) {
        let map = OffsetMap {
            done: vec![0..2, 3..2_000_000_000],
            // Without one, there is no telling which records it still speaks of after a truncation.
            leader_epoch: (self.plan.has(Fault::Truncation) || self.rng.bool()).then_some(0),
            ..OffsetMap::default()
        };
        let forged = map.encode(0).into_bytes();
        let cut_short = forged[..forged.len() - 5].to_vec();
        self.logs[0].commit = Some(Commit {
            position: Position::at(0),
            metadata: pick(
                &mut self.rng,
                [forged.clone(), forged, cut_short, b"\xff\x00".to_vec()],
            ),
        });
    }

    /// Mends a record that blocks its key or stops the pipeline, for the next member that tries it.
    pub fn mend(&mut self, partition: usize, offset: Offset) {
        // Later records of its key may have had their outputs written already.
        self.journal.disrupt(Disruption::Replay, "mended record");
        let at = |record: &&mut Record| (record.partition, record.offset) == (partition, offset);
        self.records
            .iter_mut()
            .filter(at)
            .for_each(|record| record.mend());
    }

    pub fn operate(&mut self) {
        for member in self.living() {
            self.operate_on(member);
        }
        if self.plan.config.retry.attempts.is_none() && self.now > self.plan.storm {
            self.mend_failing();
        }
    }

    /// Reads status, which does not wake the core.
    fn operate_on(&mut self, member: MemberId) {
        let this = &self.members[member];
        let status = this.core.status();
        let overshoot = self.plan.partitions * (LARGEST_RECORD + RECORD_OVERHEAD);
        let limit = self.plan.config.input_budget + overshoot;
        self.journal
            .measure("buffered bytes", status.buffered_bytes, limit);
        for partition in &status.partitions {
            let states = [
                (partition.map_full, "full map"),
                (partition.buffer_full, "full buffer"),
            ];
            let holding = states.into_iter().filter(|(holds, _)| *holds);
            self.journal.reached.extend(holding.map(|(_, what)| what));
        }
        if self.plan.has(Fault::Orders) {
            return self.give_orders(member, &status);
        }
        // Waiting until all else stands still shows that a blocked key holds up nothing more.
        let is_stuck = match self.plan.bounded {
            true => this.finish == Finish::Blocked,
            false => status.partitions.iter().any(|p| p.blocked > 0) && status.output_bytes == 0,
        };
        if is_stuck {
            self.arrive(member, Input::ShutDown);
        }
        if status.hold.is_some_and(|hold| hold.needs_operator) {
            self.mend_failing();
        }
    }

    fn mend_failing(&mut self) {
        let failing = self.records.iter_mut().filter(|record| record.failures > 0);
        failing.for_each(|record| record.mend());
    }
}
