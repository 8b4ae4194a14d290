//! Positions each assigned partition, and takes its records.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use rdkafka::bindings::RD_KAFKA_OFFSET_BEGINNING;
use tracing::debug;
use wasmill_core::{Epoch, Offset, Partition, Position};

use super::errors::{denial, divergence, trouble};
use super::{Assigned, Consumer, Fetch, GroupEvent, State};
use crate::ffi::{Code, Error, Event, List, LogEnd};
use crate::log;

/// The longest that waking the fetchers can keep a closing client open.
const WAKING: Duration = Duration::from_millis(100);

impl Consumer {
    #[inline]
    pub fn poll_fetch(&mut self) -> Result<Option<(Epoch, Fetch)>> {
        while self.batch.is_empty() && self.take_batch()? {}
        Ok(self.batch.pop_front())
    }

    /// The high watermark that came with the last fetch for this assignment.
    pub fn log_end(&self, epoch: Epoch) -> Option<Offset> {
        let (partition, _) = self
            .assigned
            .iter()
            .find(|(_, a)| a.fetching() == Some(epoch))?;
        self.client.cached_log_end(partition)
    }

    /// Takes effect at the next [`Consumer::seek`].
    pub fn fetch(&mut self, epoch: Epoch, partition: &Partition, from: Option<Position>) {
        self.set_state(partition, State::Seeking(epoch, from));
    }

    pub fn halt(&mut self, partition: &Partition) -> Result<()> {
        self.set_state(partition, State::Halted);
        Ok(self.client.pause(&List::at([partition], 0))?)
    }

    /// Starts the fetches that were asked for. Returns whether some must be tried again shortly,
    /// because the client has not started their fetchers yet.
    pub fn seek(&mut self) -> Result<bool> {
        let is_seeking = |a: &Assigned| matches!(a.state, State::Seeking(..));
        // While a revoke is open, any change of the assignment would count as its answer.
        if self.revoke_open || !self.assigned.values().any(is_seeking) {
            return Ok(false);
        }
        self.restart_stopped()?;
        let mut targets = BTreeMap::new();
        for (partition, assigned) in &self.assigned {
            if let State::Seeking(_, from) = assigned.state {
                targets.insert(partition.clone(), from);
            }
        }
        // The log's start is looked up last of all. If anything overtakes a lookup, even resuming,
        // librdkafka repeats it half a second later and jumps there. For the same reason, never
        // seek to the log's end: the records between would count as a gap.
        let started = self.seek_each(&targets, 0)?;
        if !started.is_empty() {
            // Stopping a fetcher undoes its forwarding, and one that takes a seek is past that.
            for partition in &started {
                self.fetches.take_over(partition);
            }
            self.client.resume(&List::at(&started, 0))?;
            // Only a change of a fetcher's state wakes the thread that fetches, before its next
            // turn within a second. Resuming is none, but any seek is, except one to offset 0.
            targets.retain(|partition, _| started.contains(partition));
            let at_zero = targets.extract_if(.., |_, to| to.is_some_and(|to| to.offset == 0));
            let at_zero: Vec<_> = at_zero.map(|(partition, _)| partition).collect();
            if !targets.is_empty() {
                self.seek_each(&targets, RD_KAFKA_OFFSET_BEGINNING.into())?;
            }
            if !at_zero.is_empty() {
                self.wake_leaders(at_zero);
            }
        }
        for partition in started {
            if let State::Seeking(epoch, from) = self.assigned[&partition].state {
                self.set_state(&partition, State::Fetching(epoch, from));
            }
        }
        Ok(self.assigned.values().any(is_seeking))
    }

    pub(super) fn set_state(&mut self, partition: &Partition, state: State) {
        if let Some(assigned) = self.assigned.get_mut(partition) {
            if let Some(old) = assigned.fetching() {
                self.batch.retain(|(epoch, _)| *epoch != old);
            }
            assigned.state = state;
        }
    }

    /// Any request to a partition's leader wakes the thread that fetches from it.
    fn wake_leaders(&self, partitions: Vec<Partition>) {
        let client = self.client.clone();
        let ask = move || {
            let starts = List::at(&partitions, RD_KAFKA_OFFSET_BEGINNING.into());
            client
                .list_offsets(&starts, LogEnd::HighWatermark, WAKING)
                .is_ok()
        };
        // A failure costs only that second.
        _ = std::thread::Builder::new().spawn(ask);
    }

    fn restart_stopped(&mut self) -> Result<(), Error> {
        let mut stopped = Vec::new();
        for (partition, assigned) in &mut self.assigned {
            if matches!(assigned.state, State::Seeking(..)) && std::mem::take(&mut assigned.stopped)
            {
                stopped.push(partition.clone());
            }
        }
        if stopped.is_empty() {
            return Ok(());
        }
        if self.incremental {
            self.client.remove_assigned(&List::at(&stopped, 0))?;
        }
        self.assign(&stopped)
    }

    /// Returns the partitions that took the seek.
    fn seek_each(
        &self,
        targets: &BTreeMap<Partition, Option<Position>>,
        otherwise: Offset,
    ) -> Result<Vec<Partition>, Error> {
        let or_else = |to: &Option<Position>| to.unwrap_or(Position::at(otherwise));
        let list = List::new(
            targets
                .iter()
                .map(|(partition, to)| (partition, or_else(to), &[][..])),
        );
        self.client.seek(&list)?;
        let moved = list
            .entries()
            .into_iter()
            .filter(|entry| entry.result.is_ok());
        Ok(moved.map(|entry| entry.partition).collect())
    }

    fn take_batch(&mut self) -> Result<bool> {
        let mut errors = Vec::new();
        // Sorted by partition. Records come in stretches, so the search is rare.
        let mut assigned: Vec<(&Partition, &mut Assigned)> = self.assigned.iter_mut().collect();
        let mut source = None;
        let mut index: Option<usize> = None;
        let any = self.fetches.take_batch(|message| {
            if source.replace(message.source()) != Some(message.source()) {
                let partition = message.partition();
                index = assigned
                    .binary_search_by(|(p, _)| Some(*p).cmp(&partition.as_ref()))
                    .ok();
            }
            let Some((partition, assigned)) = index.map(|index| &mut assigned[index]) else {
                return;
            };
            let fetch = match message.record(&mut self.builder) {
                Ok(record) => Fetch::Record {
                    record,
                    leader_epoch: message.leader_epoch(),
                },
                Err(error) if error.code == Code::PartitionEOF => Fetch::EndOfLog(message.offset()),
                Err(error) if error.code == Code::AutoOffsetReset => {
                    debug!(%error, "position refused");
                    assigned.stopped = true;
                    Fetch::PositionRefused {
                        diverges_at: divergence(&error.text),
                    }
                }
                Err(error) => return errors.push((partition.topic.clone(), error)),
            };
            if let State::Fetching(epoch, next) = &mut assigned.state {
                if let Fetch::Record {
                    record,
                    leader_epoch,
                } = &fetch
                {
                    *next = Some(Position {
                        offset: record.offset() + 1,
                        leader_epoch: *leader_epoch,
                    });
                }
                self.batch.push_back((*epoch, fetch));
            }
        });
        self.refuse_recreated();
        for (topic, error) in errors {
            let denied = denial(&error, Some(&topic)).map(GroupEvent::Denied);
            let event = denied.map_or_else(|| trouble(&self.client, error), Ok)?;
            self.pending.push_back(event);
        }
        Ok(any)
    }

    /// Puts a refusal ahead of whatever was fetched from a new topic at an old one's offset. The
    /// client logs the change before it makes such a fetch.
    fn refuse_recreated(&mut self) {
        self.read_log();
        for assigned in self.assigned.values_mut() {
            if let Some(epoch) = assigned.fetching()
                && std::mem::take(&mut assigned.recreated)
            {
                self.batch
                    .push_front((epoch, Fetch::PositionRefused { diverges_at: None }));
            }
        }
    }

    pub(super) fn read_log(&mut self) {
        while let Some(event) = self.log.poll(Duration::ZERO) {
            if let Event::Log {
                level,
                facility,
                text,
            } = event
            {
                log::forward(level, &facility, &text);
                self.joins.read(&facility, &text);
                self.lacks_protocol |= self.assigned.is_empty() && log::lacks_kip_848(&text);
                if let Some(topic) = log::recreated_topic(&text) {
                    for (partition, assigned) in &mut self.assigned {
                        assigned.recreated |= &*partition.topic == topic;
                    }
                }
            }
        }
    }
}
