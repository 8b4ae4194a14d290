//! A look at a pipeline's topics and group that changes nothing.

use std::collections::BTreeSet;

use anyhow::Result;
use wasmill_kafka::{Admin, Settings, drop_elsewhere};

use super::admins::ASKERS;
use super::{check_topics, complete, input_partitions, patiently, start_offsets};
use crate::Manifest;

/// What a pipeline would find if it started now.
pub struct Outlook {
    /// The input topics on which the group has no commit at all.
    pub uncommitted: BTreeSet<String>,
    /// If the group is new, about how many records lie between its start and the ends.
    pub backlog: Option<u64>,
}

impl Outlook {
    /// The outer error is that the cluster gave no answer; the inner, that a topic is missing.
    pub async fn take(manifest: &Manifest) -> Result<Result<Self>> {
        let manifest = manifest.clone();
        ASKERS
            .spawn_blocking(move || Self::take_blocking(&manifest))
            .await?
    }

    fn take_blocking(manifest: &Manifest) -> Result<Result<Self>> {
        let admin = Admin::new(&Settings::new(manifest.kafka.0.clone())?, manifest.group())?;
        let (cluster, subscription) = (admin.cluster()?, manifest.subscription()?);
        if let Err(missing) = check_topics(manifest, &subscription, &cluster) {
            return Ok(Err(missing));
        }
        let partitions = input_partitions(&subscription, &cluster);
        let commits = patiently(|| complete(admin.commits(&partitions)?, &partitions))?;
        let topics = |committed: bool| -> BTreeSet<String> {
            let fitting = commits.iter().filter(|(_, c)| c.is_some() == committed);
            fitting.map(|(p, _)| p.topic.to_string()).collect()
        };
        let committed = topics(true);
        let is_new = committed.is_empty() && !partitions.is_empty();
        let backlog = || {
            let starts = start_offsets(&admin, &partitions, manifest.input.start)?;
            let logs = complete(admin.logs(&partitions)?, &partitions)?;
            let left = logs.iter().map(|(p, log)| log.offsets.end - starts[p]);
            Ok(left.map(|records| records.max(0) as u64).sum())
        };
        let outlook = Self {
            uncommitted: &topics(false) - &committed,
            backlog: is_new.then(|| patiently(backlog)).transpose()?,
        };
        drop_elsewhere(admin);
        Ok(Ok(outlook))
    }
}
