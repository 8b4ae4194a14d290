//! Asks the cluster what the core wants to know, off the driver's thread.

use anyhow::Result;
use wasmill_core::{Epoch, Partition, Start, Survey};

use super::{Driver, Input};
use crate::cluster::admins::{ASKERS, Admins};

impl Driver {
    pub(super) fn ask(&self, question: impl FnOnce(&Admins) -> Result<Input> + Send + 'static) {
        let (admins, inbox) = (self.admins.clone(), self.inbox.clone());
        ASKERS.spawn_blocking(move || {
            inbox.send(
                question(&admins).unwrap_or_else(|error| Input::Trouble(format!("{error:#}"))),
            );
        });
    }

    pub(super) fn look_up(&self, wanted: Vec<(Epoch, Partition)>) {
        self.ask(move |admins| {
            let admin = admins.group()?;
            let partitions: Vec<_> = wanted
                .iter()
                .map(|(_, partition)| partition.clone())
                .collect();
            let mut commits = admin.commits(&partitions)?;
            let ids = admin.topic_ids(&partitions)?;
            let start = |(epoch, partition): (Epoch, Partition)| {
                let (topic, commit) = (*ids.get(&*partition.topic)?, commits.remove(&partition)?);
                Some((
                    epoch,
                    partition,
                    Start {
                        topic,
                        commit,
                        until: None,
                    },
                ))
            };
            Ok(Input::Starts(
                wanted.into_iter().filter_map(start).collect(),
            ))
        });
    }

    /// No commits are likely to be read before the next rebalance.
    pub(super) fn end_look_ups(&self) {
        let admins = self.admins.clone();
        ASKERS.spawn_blocking(move || admins.rest());
    }

    pub(super) fn take_starts(&mut self, starts: Vec<(Epoch, Partition, Start)>) {
        self.end_look_ups();
        for (epoch, partition, start) in starts {
            self.check_expiry(&partition, &start);
            let until = self
                .bounded
                .as_ref()
                .map(|bounded| bounded.end_of(&partition));
            self.core
                .handle_start(epoch, &partition, Start { until, ..start });
        }
    }

    pub(super) fn survey(&self, survey: Survey) {
        self.ask(move |admins| {
            let partitions: Vec<_> = survey
                .iter()
                .map(|question| question.partition.clone())
                .collect();
            let mut logs = admins.cluster.logs(&partitions)?;
            let answers = survey.into_iter().filter_map(|question| {
                let log = logs.remove(&question.partition)?;
                Some((question, log))
            });
            Ok(Input::Logs(answers.collect()))
        });
    }
}
