//! The rig's side of the driver's loop.

use wasmill_core::*;

use super::{Broker, Call, Commits, Message, Plain, RECORD_BYTES, Reader, Rig, Sent, Step};

fn indexes<'a>(partitions: impl IntoIterator<Item = &'a Partition>) -> Vec<i32> {
    partitions
        .into_iter()
        .map(|partition| partition.index)
        .collect()
}

impl Rig {
    /// Turns the driver's loop until there is nothing more to do at this instant.
    pub fn settle(&mut self) {
        loop {
            let mut moved = self.fetch();
            self.core.advance();
            while let Some(action) = self.core.poll_action() {
                self.act(action);
                moved = true;
            }
            while let Some(Outgoing {
                ticket,
                record,
                content,
                alone,
                ..
            }) = self.core.poll_send()
            {
                let sent = match content {
                    Content::Output { index, .. } => Sent::Output(*record, index),
                    Content::DeadLetter { attempts, .. } => Sent::DeadLetter(*record, attempts),
                };
                self.messages.push(Message {
                    ticket,
                    sent,
                    alone,
                });
            }
            while let Some(run) = self.core.poll_run() {
                self.start(run);
                moved = true;
            }
            let is_due = self.core.wake_at().is_some_and(|at| at <= self.now);
            if !(moved || is_due || self.fetch()) {
                return;
            }
        }
    }

    /// Outside batches every call waits, which cuts each run down to one call.
    fn start(&mut self, mut run: Run<Plain>) {
        if self.config.batching.is_none() {
            run.calls.truncate(1);
            self.core
                .handle_slow_call(run.id, Vec::new(), Slow::Waiting);
        }
        let partition = run.partition.index;
        let call = |(offset, attempt)| Call {
            partition,
            offset,
            attempt,
        };
        let calls: Vec<_> = run.calls.into_iter().map(call).collect();
        self.calls.extend(&calls);
        self.runs.insert(run.id, calls);
    }

    fn fetch(&mut self) -> bool {
        let (broker, mut moved) = (&self.broker, false);
        for (&index, reader) in self.readers.iter_mut().filter(|_| broker.answers_fetches) {
            let (log, epoch) = (&broker.partitions[index as usize], reader.epoch);
            let log_end = || broker.tells_log_end.then_some(log.offsets.end);
            if reader.next < log.offsets.start || reader.next > log.offsets.end {
                self.core.handle_position_refused(epoch, None);
                return true;
            }
            for (&offset, &(lane, leader_epoch)) in log.records.range(reader.next..) {
                if !self.core.wants_records() {
                    return moved;
                }
                let fetched = Fetched {
                    offset,
                    leader_epoch: Some(leader_epoch),
                    lane,
                    bytes: RECORD_BYTES,
                    record: offset,
                };
                self.core.handle_record(epoch, fetched, log_end);
                (reader.next, reader.at_end, moved) = (offset + 1, false, true);
            }
            if !reader.at_end || reader.next < log.offsets.end {
                self.core.handle_end_of_log(epoch, log.offsets.end, log_end);
                (reader.next, reader.at_end, moved) = (log.offsets.end, true, true);
            }
        }
        moved
    }

    fn act(&mut self, action: Action<Plain>) {
        let Broker {
            topic,
            partitions: logs,
            ..
        } = &self.broker;
        let (topic, log) = (*topic, |partition: &Partition| {
            &logs[partition.index as usize]
        });
        match action {
            Action::Accept(partitions) => self.steps.push(Step::Accept(indexes(&partitions))),
            Action::Release(partitions) => self.steps.push(Step::Release(indexes(&partitions))),
            Action::Rejoin => self.steps.push(Step::Rejoin),
            Action::LookUp(partitions) => {
                for (epoch, partition) in partitions {
                    let (commit, until) = (log(&partition).commit.clone(), log(&partition).until);
                    self.core.handle_start(
                        epoch,
                        &partition,
                        Start {
                            topic,
                            commit,
                            until,
                        },
                    );
                }
            }
            Action::Survey(survey) => {
                for question in survey.iter().filter(|_| self.broker.tells_log_end) {
                    let offsets = log(&question.partition).offsets.clone();
                    self.core.handle_log(question, Log { topic, offsets });
                }
            }
            Action::Fetch(epoch, partition, from) => {
                let next = from.map_or(log(&partition).offsets.start, |from| from.offset);
                self.readers.insert(
                    partition.index,
                    Reader {
                        epoch,
                        next,
                        at_end: false,
                    },
                );
            }
            Action::Halt(partition) => drop(self.readers.remove(&partition.index)),
            Action::Commit(commits) => self.commit(commits),
            Action::Interrupt(id) => {
                self.interrupted.push(id);
                if self.obeys_interrupts {
                    self.runs.remove(&id);
                    self.core.handle_run_end(id, Vec::new(), RunEnd::Stopped);
                }
            }
            Action::Purge => {
                self.messages.clear();
                if self.config.is_transactional() {
                    self.written.clear();
                }
                self.steps.push(Step::Purge);
            }
            Action::Begin { .. } if self.broker.answers_begins => self.core.handle_begun(),
            Action::Begin { .. } => {}
            Action::Committed if self.written.is_empty() => {}
            Action::Committed => self.transactions.push(std::mem::take(&mut self.written)),
            Action::Restore(epoch, ..) => self.steps.push(Step::Restore(epoch)),
            Action::Forget(epoch) => self.steps.push(Step::Forget(epoch)),
            Action::Report(notice) => self.notices.push(notice),
        }
    }

    fn commit(&mut self, commits: Vec<(Partition, Commit)>) {
        self.steps.push(Step::Commit(indexes(
            commits.iter().map(|(partition, _)| partition),
        )));
        let mut failed = Vec::new();
        for (partition, commit) in commits {
            match self.broker.commits {
                Commits::Hang => return,
                Commits::Fail(error) => failed.push((partition, error)),
                Commits::Pass if commit.metadata.len() > self.broker.map_limit => {
                    failed.push((partition, CommitError::MetadataTooLarge));
                }
                Commits::Pass => {
                    self.broker.partitions[partition.index as usize].commit = Some(commit)
                }
            }
        }
        self.core.handle_commit(&failed);
    }
}
