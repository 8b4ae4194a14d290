//! A stateful handler, which counts the records of each key, and the changelog that keeps count.

use std::collections::BTreeMap;

use wasmill_core::{Commit, Epoch, Partition, TopicId};
use wasmill_guarantees::Event;

use crate::member::Input;
use crate::records::Handle;
use crate::world::{MemberId, MemberStep, Step, World};

/// A partition, the first byte of its topic's id, and a key.
pub type Counter = (usize, u8, u8);

/// One assignment's state.
pub struct Store {
    partition: Partition,
    topic: TopicId,
    /// With every write of a successful call, committed or not.
    latest: BTreeMap<Counter, u64>,
    uncommitted: Vec<Write>,
}

pub struct Write {
    record: Handle,
    counter: Counter,
    count: u64,
}

impl World {
    pub fn restore(
        &mut self,
        member: MemberId,
        epoch: Epoch,
        partition: Partition,
        topic: TopicId,
    ) {
        let store = Store {
            partition,
            topic,
            latest: self.changelog.clone(),
            uncommitted: Vec::new(),
        };
        self.members[member].stores.insert(epoch, store);
        let delay = match self.rng.u8(..10) {
            0 => self.up_to(2_000),
            _ => self.latency(),
        };
        let restored = MemberStep::Arrive(Input::Restored(epoch));
        self.after(delay, Step::Of(member, restored));
    }

    pub fn forget(&mut self, member: MemberId, epoch: Epoch) {
        if self.members[member].stores.remove(&epoch).is_none() {
            self.journal
                .find(format!("m{member} forgets {epoch:?}, which has no state"));
        }
    }

    /// Keeps the writes of calls that have succeeded.
    pub fn count(&mut self, member: MemberId, calls: Vec<Handle>) {
        for handle in calls {
            let record = &self.records[handle.serial];
            let store = self.members[member].stores.get_mut(&handle.epoch);
            if let (Some(store), Some(key)) = (store, record.key) {
                let counter = (record.partition, store.topic.0[0], key);
                let count = store.latest.entry(counter).or_default();
                *count += 1;
                store.uncommitted.push(Write {
                    record: handle,
                    counter,
                    count: *count,
                });
            }
        }
    }

    /// The writes of the records that the member's commit has as done.
    pub fn take_writes(&mut self, member: MemberId, commits: &[(Partition, Commit)]) -> Vec<Write> {
        let (this, mut writes) = (&mut self.members[member], Vec::new());
        for (partition, commit) in commits {
            let is_done = commit.names_done();
            let is_done = |write: &mut Write| is_done(self.records[write.record.serial].offset);
            let mut stores = this.stores.values_mut();
            if let Some(store) = stores.find(|store| store.partition == *partition) {
                writes.extend(store.uncommitted.extract_if(.., is_done));
            }
        }
        writes
    }

    pub fn store_write(&mut self, write: Write) {
        self.journal.reached.insert("committed state");
        self.changelog.insert(write.counter, write.count);
        let (partition, topic, key) = write.counter;
        let event = Event::Counted {
            partition: partition as i32,
            counter: vec![topic, key],
            count: write.count,
            id: Some(self.records[write.record.serial].id()),
        };
        self.journal.note_about(write.record, event);
    }
}
