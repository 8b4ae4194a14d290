//! The broker's answers to commits, look-ups and surveys.

use std::time::Duration;

use wasmill_core::{Commit, CommitError, Epoch, Log, Partition, Start, Survey};
use wasmill_guarantees::Disruption;

use crate::consumer::News;
use crate::journal::trace;
use crate::member::Input;
use crate::plan::{Fault, pick};
use crate::world::{MemberId, MemberStep, Step, World};

pub struct Request {
    client: u32,
    /// `None` takes the client's generation when the request at last goes out.
    generation: Option<u32>,
    commits: Vec<(Partition, Commit)>,
}

impl World {
    pub fn send_commit(&mut self, member: MemberId, commits: Vec<(Partition, Commit)>) {
        for (partition, commit) in &commits {
            let (used, limit) = (commit.metadata.len(), self.plan.config.map_limit);
            self.journal.measure("commit metadata", used, limit);
            let partition = partition.index as usize;
            let stream = self.members[member].client.streams.get(&partition);
            self.note_sent(member, partition, stream.map(|stream| stream.epoch));
        }
        if self.plan.config.is_transactional() {
            return self.commit_transaction(member, commits);
        }
        let client = &mut self.members[member].client;
        if std::mem::replace(&mut client.committing, true) {
            self.journal.find(format!("m{member} has two commits open"));
        }
        let mut request = Request {
            client: client.serial,
            generation: Some(client.generation),
            commits,
        };
        let mut delay = self.latency();
        if self.spoils(Fault::CommitTrouble, 10) {
            // The client waits for a coordinator. Nothing can guard against that if the group
            // also moves on by itself.
            delay = self.trouble();
            request
                .generation
                .take_if(|_| !self.plan.has(Fault::Supersede));
        }
        self.after(delay, Step::Of(member, MemberStep::Commit(request)));
    }

    pub fn store_commit(&mut self, member: MemberId, request: Request) {
        let client = &self.members[member].client;
        if client.serial != request.client {
            return;
        }
        let current = self.accepts_commit(member, request.generation.unwrap_or(client.generation));
        let answer_is_lost = self.spoils(Fault::CommitTrouble, 8);
        let mut failed = Vec::new();
        for (partition, commit) in request.commits {
            let error = if !current {
                Some(CommitError::Fenced)
            } else if commit.metadata.len() > self.plan.broker_map_limit {
                Some(CommitError::MetadataTooLarge)
            } else if self.spoils(Fault::CommitTrouble, 5) {
                Some(CommitError::Other)
            } else {
                self.keep_commit(&partition, commit);
                None
            };
            let error = answer_is_lost.then_some(CommitError::Other).or(error);
            failed.extend(error.map(|error| (partition, error)));
        }
        let delay = if answer_is_lost {
            self.trouble()
        } else {
            self.latency()
        };
        let answer = Input::News(request.client, News::Committed(failed));
        self.after(delay, Step::Of(member, MemberStep::Arrive(answer)));
    }

    pub fn keep_commit(&mut self, partition: &Partition, commit: Commit) {
        trace!(self, "stored {partition} at {}", commit.position.offset);
        self.journal
            .note_stored(partition.index as usize, commit.clone());
        self.logs[partition.index as usize].commit = Some(commit);
    }

    pub fn look_up(&mut self, member: MemberId, partitions: Vec<(Epoch, Partition)>) {
        for (epoch, partition) in partitions {
            if self.is_unstable(&partition) {
                self.journal.reached.insert("unstable commit");
                continue;
            }
            let log = &self.logs[partition.index as usize];
            let start = Start {
                topic: log.topic,
                commit: log.commit.clone(),
                until: log.until,
            };
            self.answer(member, Input::Start(epoch, partition, start));
        }
    }

    pub fn survey(&mut self, member: MemberId, survey: Survey) {
        for question in survey {
            let log = &self.logs[question.partition.index as usize];
            let (topic, offsets) = (log.topic, log.offsets.clone());
            self.answer(member, Input::Log(question, Log { topic, offsets }));
        }
    }

    fn answer(&mut self, member: MemberId, answer: Input) {
        if !self.spoils(Fault::LostAnswers, 3) {
            self.send(member, MemberStep::Arrive(answer));
        } else if self.rng.bool() {
            let delay = self.up_to(6_000);
            self.after(delay, Step::Of(member, MemberStep::Arrive(answer)));
        }
    }

    /// How long a commit is held up. Several of these can outlast a departure.
    pub fn trouble(&mut self) -> Duration {
        self.journal.disrupt(Disruption::Replay, "delayed commit");
        let most = pick(&mut self.rng, [300, 3_000, 25_000]);
        self.up_to(most)
    }
}
