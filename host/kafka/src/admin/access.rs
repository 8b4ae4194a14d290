//! Who is in a group, and what this login may do.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use wasmill_core::Partition;

use super::{Admin, Cluster, TIMEOUT};
use crate::client::consumer_client;
use crate::ffi::Code;
use crate::{Denied, Settings};

/// How long a new topic may take to be known to every broker.
const PROPAGATION: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Group {
    pub members: Vec<Member>,
    /// Absent if the broker does not tell.
    pub rights: Option<Rights>,
}

pub struct Member {
    pub id: String,
    /// Its address, as the broker sees it.
    pub host: String,
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Copy)]
pub struct Rights {
    pub read: bool,
    pub write: bool,
    pub see_settings: bool,
}

impl Admin {
    /// One that reads the commits as they are, and does not wait for an open transaction's.
    pub fn onlooker(settings: &Settings, group: &str) -> Result<Self> {
        let mut config = settings.admin(group);
        config.set("isolation.level", "read_uncommitted");
        Ok(Self::on(consumer_client(&config)?, settings))
    }

    /// `None` if this login may not describe it. One that does not exist has no members.
    pub fn group(&self, name: &str) -> Result<Option<Group>> {
        match self.client.describe_group(name, TIMEOUT) {
            Ok(group) => Ok(Some(group)),
            Err(error) if error.code == Code::GroupIdNotFound => Ok(Some(Group::default())),
            Err(error) if error.code == Code::GroupAuthorizationFailed => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot describe the group `{name}`")),
        }
    }

    /// For those of the topics that exist, where the broker tells.
    pub fn rights(&self, cluster: &Cluster, topics: &[String]) -> Result<BTreeMap<String, Rights>> {
        (self.client.topic_rights(cluster.contact, topics, TIMEOUT))
            .context("cannot describe the topics")
    }

    /// Fails if this login may not write to a topic that has just been created, or read it if it
    /// `is_read`. One that the broker is slow to show gets the benefit of the doubt.
    pub fn require(&self, cluster: &Cluster, topic: &str, is_read: bool) -> Result<(), Denied> {
        let deadline = Instant::now() + PROPAGATION;
        while Instant::now() < deadline {
            let rights = self.rights(cluster, &[topic.into()]).unwrap_or_default();
            match rights.get(topic) {
                Some(may) if is_read && !may.read => return Err(Denied::Read(topic.into())),
                Some(may) if !may.write => return Err(Denied::Write(topic.into())),
                Some(_) => break,
                None => std::thread::sleep(PROPAGATION / 100),
            }
        }
        Ok(())
    }
}
