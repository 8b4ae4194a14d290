//! Notices that commits have expired while this member was out of its group.

use std::collections::{BTreeMap, BTreeSet};

use wasmill_core::{Partition, Start, TopicId};

use super::Driver;

#[derive(Default)]
pub struct Expiry {
    /// The topic that each partition belonged to when it was last granted.
    topics: BTreeMap<Partition, TopicId>,
    committed: BTreeSet<Partition>,
}

impl Driver {
    /// Must be called before partitions leave the core.
    pub(super) fn note_commits(&mut self) {
        if let Some(expiry) = &mut self.expiry {
            let owned = self.core.status().partitions.into_iter();
            let committed = owned.filter(|status| status.committed.is_some());
            expiry.committed.extend(committed.map(|s| s.partition));
        }
    }

    /// Ends the pipeline if the partition had a commit and has none now. Deleting a topic deletes
    /// its commits too, so a new topic of the same name is no such case.
    pub(super) fn check_expiry(&mut self, partition: &Partition, start: &Start) {
        let Some(expiry) = &mut self.expiry else {
            return;
        };
        let same_topic = expiry.topics.insert(partition.clone(), start.topic) == Some(start.topic);
        if expiry.committed.remove(partition) && same_topic && start.commit.is_none() {
            self.fail(anyhow::anyhow!(
                "the group's commit for {partition} has expired or was deleted"
            ));
        }
    }
}
