//! A topic's shape and settings. Writing is in `produce`, reading in `read`.

use std::ops::Range;
use std::time::Duration;

use rdkafka::admin::{AlterConfig, NewPartitions, ResourceSpecifier};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::metadata::Metadata;
use rdkafka::{Offset, TopicPartitionList};

use crate::kafka::{admin_options, block_on, persist};
use crate::{Kafka, wait_until, wire};

/// Short, so that a question to a frozen broker is soon put to another.
const ASK: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Topic {
    pub kafka: Kafka,
    pub name: String,
}

impl Topic {
    pub fn exists(&self) -> bool {
        self.partitions() > 0
    }

    /// How many partitions it has: none if it does not exist.
    pub fn partitions(&self) -> i32 {
        self.metadata().topics()[0].partitions().len() as i32
    }

    /// The id of the broker that leads a partition, or -1.
    pub fn leader(&self, partition: i32) -> i32 {
        self.metadata().topics()[0].partitions()[partition as usize].leader()
    }

    pub fn replicas(&self, partition: i32) -> Vec<i32> {
        self.metadata().topics()[0].partitions()[partition as usize]
            .replicas()
            .to_vec()
    }

    pub fn in_sync_replicas(&self, partition: i32) -> Vec<i32> {
        self.metadata().topics()[0].partitions()[partition as usize]
            .isr()
            .to_vec()
    }

    /// From the partition's log start to its end.
    pub fn offsets(&self, partition: i32) -> Range<i64> {
        let client = self.kafka.admin.inner();
        let (start, end) = persist(&self.name, || {
            client.fetch_watermarks(&self.name, partition, ASK)
        });
        start..end
    }

    /// How many offsets have been written in all. Cheaper than reading, for waiting on.
    pub fn written(&self) -> i64 {
        (0..self.partitions())
            .map(|partition| self.offsets(partition).end)
            .sum()
    }

    /// Waits until no open transaction hides any of what has been written so far.
    pub fn await_stable(&self) {
        let reader: BaseConsumer = self.kafka.client_config().create().unwrap();
        for partition in 0..self.partitions() {
            let end = self.offsets(partition).end;
            wait_until("the open transactions to end", || {
                let stable = reader.fetch_watermarks(&self.name, partition, ASK);
                stable.is_ok_and(|(_, stable)| stable >= end)
            });
        }
    }

    /// The codec of a partition's first batch, as `compression.type` names it.
    pub fn codec(&self, partition: i32) -> &'static str {
        wire::codec(&self.stored_bytes(partition))
    }

    /// A partition's first batches, for what no client library shows.
    pub fn stored_bytes(&self, partition: i32) -> Vec<u8> {
        wire::fetch(&self.leader_address(partition), &self.name, partition).unwrap()
    }

    pub fn setting(&self, name: &str) -> String {
        let topic = ResourceSpecifier::Topic(&self.name);
        let results = block_on(
            self.kafka
                .admin
                .describe_configs([&topic], &admin_options()),
        );
        let settings = results.unwrap().remove(0).unwrap();
        settings
            .get(name)
            .and_then(|entry| entry.value.clone())
            .unwrap()
    }

    /// Replaces all the topic's own settings.
    pub fn configure(&self, settings: &[(&str, &str)]) {
        let mut change = AlterConfig::new(ResourceSpecifier::Topic(&self.name));
        change.entries.extend(settings.iter().copied());
        let results = block_on(self.kafka.admin.alter_configs([&change], &admin_options()));
        results.unwrap().remove(0).unwrap();
        let applied = || {
            settings
                .iter()
                .all(|&(name, value)| self.setting(name) == value)
        };
        wait_until("the topic's new settings", applied);
    }

    pub fn grow_to(&self, partitions: i32) {
        let change = NewPartitions::new(&self.name, partitions as usize);
        let results = block_on(
            self.kafka
                .admin
                .create_partitions([&change], &admin_options()),
        );
        results.unwrap().remove(0).unwrap();
        self.await_leaders(partitions);
    }

    /// Moves the partition's log start up to `offset`, as retention would.
    pub fn delete_before(&self, partition: i32, offset: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.name, partition, Offset::Offset(offset))
            .unwrap();
        block_on(self.kafka.admin.delete_records(&list, &admin_options())).unwrap();
        wait_until("the new log start", || {
            self.offsets(partition).start >= offset
        });
    }

    /// Does nothing if the topic does not exist.
    pub fn delete(&self) {
        block_on(
            self.kafka
                .admin
                .delete_topics(&[&self.name], &admin_options()),
        )
        .unwrap();
        wait_until("the topic to go", || !self.exists());
    }

    pub(crate) fn await_leaders(&self, partitions: i32) {
        wait_until("the topic's partitions", || self.partitions() == partitions);
        self.written();
    }

    pub(crate) fn leader_address(&self, partition: i32) -> String {
        let (metadata, id) = (self.metadata(), self.leader(partition));
        let leader = metadata
            .brokers()
            .iter()
            .find(|broker| broker.id() == id)
            .unwrap();
        format!("{}:{}", leader.host(), leader.port())
    }

    fn metadata(&self) -> Metadata {
        let client = self.kafka.admin.inner();
        persist("the cluster", || {
            client.fetch_metadata(Some(&self.name), ASK)
        })
    }
}
