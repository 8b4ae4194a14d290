//! Joins the state store to assignments and transactions.

use anyhow::{Result, anyhow};
use wasmill_core::{Commit, Epoch, Partition, TopicId};
use wasmill_kafka::Refusal;
use wasmill_state::{Event, Standing, Store};

use super::{Driver, Input};
use crate::{Reason, StateStatus, Status};

impl Driver {
    pub(super) fn restore(&mut self, epoch: Epoch, partition: Partition, topic: TopicId) {
        if let Some(store) = &self.state {
            store.restore(epoch, partition, topic, self.core.has_commit(epoch));
        }
    }

    pub(super) fn forget(&mut self, epoch: Epoch) {
        if let Some(store) = &mut self.state {
            store.forget(epoch);
        }
    }

    pub(super) fn start_runs(&mut self) {
        let store = self.state.as_ref();
        if store.is_none_or(Store::has_room) {
            while let Some(run) = self.core.poll_run() {
                let state = store.and_then(|store| store.state(run.epoch));
                // Its lanes are best freed before the next run is made, and the next turn is due at once.
                if self.calls.start(run, state, self.referee()) {
                    break;
                }
            }
        }
    }

    /// Adds to the open transaction the state of just those records that these commits name as
    /// done. It is read from the commits themselves, so the two cannot disagree.
    pub(super) fn send_state(&mut self, commits: &[(Partition, Commit)]) -> Result<()> {
        let Some(store) = &mut self.state else {
            return Ok(());
        };
        let (alone, now_ms) = (self.transaction.alone, wasmill_record::timestamp());
        for (partition, commit) in commits {
            let Some(cut) = store.cut(partition, commit.names_done()) else {
                continue;
            };
            let log = self.producer.changelog(alone, cut.changelog(), cut.epoch)?;
            cut.for_each(|key, entry| log.send(key, entry, now_ms))?;
        }
        Ok(())
    }

    pub(super) fn commit_state(&mut self) {
        self.state.iter_mut().for_each(Store::commit);
    }

    /// Keys move when the input gains partitions, and a record of one that has moved finds no
    /// state. So no transaction commits until a broker has said that the count is still the same.
    pub(super) fn topics_check(&self) -> Option<Box<dyn Fn() -> Result<()> + Send>> {
        let changelogs = self.state.as_ref()?.changelogs().clone();
        let inbox = self.inbox.clone();
        Some(Box::new(move || {
            changelogs.check_again().inspect_err(|error| {
                if error.is::<Refusal>() {
                    inbox.send(Input::State(Event::Failed(anyhow!("{error}"))));
                }
            })
        }))
    }

    pub(super) fn take_state_event(&mut self, event: Event) {
        match event {
            Event::Restored(epoch) => self.core.handle_restored(epoch),
            Event::Expired(epoch) => self.core.owe_commit(epoch),
            Event::Trouble(text) => self.trouble(text),
            // The job could never reach its end.
            Event::Unreadable(reason) if self.bounded.is_some() => self.fail(anyhow!(reason)),
            Event::Failed(error) => self.fail(error),
            Event::Room | Event::Unreadable(_) => {}
        }
    }

    pub(super) fn show_state(&self, status: &mut Status) {
        let Some(store) = &self.state else {
            return;
        };
        if !store.has_room() {
            (status.causes).push("no call starts until state is committed and saved".into());
        }
        let standings = store.standings();
        for shown in &mut status.partitions {
            let partition = Partition::new(&*shown.topic, shown.partition);
            shown.state = standings.get(&partition).map(|standing| match *standing {
                Standing::Restoring { done, total } => {
                    let cause =
                        format!("{partition} is restoring state: {done} of {total} offsets");
                    shown.stalls.push(Reason::Restoring.because(&cause));
                    status.causes.push(cause);
                    StateStatus::Restoring { done, total }
                }
                Standing::Ready { bytes } => StateStatus::Ready { bytes },
                Standing::Unreadable(ref reason) => {
                    shown.stalls.push(Reason::StateUnreadable.because(reason));
                    status.causes.push(reason.clone());
                    StateStatus::Unreadable
                }
            });
        }
    }
}
