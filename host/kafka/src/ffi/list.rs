//! Lists of partitions, with their leader epochs and with their metadata as bytes.

use rdkafka::bindings as sys;
use wasmill_core::{Commit, Partition, Position};

use super::{Error, bytes, c_name, check, leader_epoch, text};

pub struct List(*mut sys::rd_kafka_topic_partition_list_t);

pub struct Entry {
    pub partition: Partition,
    pub position: Position,
    pub metadata: Vec<u8>,
    pub result: Result<(), Error>,
}

impl List {
    pub fn new<'a>(entries: impl IntoIterator<Item = (&'a Partition, Position, &'a [u8])>) -> Self {
        // SAFETY: has no preconditions, and aborts rather than return null.
        let list = Self(unsafe { sys::rd_kafka_topic_partition_list_new(0) });
        for (partition, position, metadata) in entries {
            let topic = c_name(&partition.topic);
            // SAFETY: the list is live, copies the name, and returns its new element. It frees
            // the metadata with the allocator that `rd_kafka_mem_malloc` uses.
            unsafe {
                let entry =
                    sys::rd_kafka_topic_partition_list_add(list.0, topic.as_ptr(), partition.index);
                (*entry).offset = position.offset;
                sys::rd_kafka_topic_partition_set_leader_epoch(
                    entry,
                    position.leader_epoch.unwrap_or(-1),
                );
                if !metadata.is_empty() {
                    let copy = sys::rd_kafka_mem_malloc(std::ptr::null_mut(), metadata.len());
                    copy.copy_from_nonoverlapping(metadata.as_ptr().cast(), metadata.len());
                    (*entry).metadata = copy;
                    (*entry).metadata_size = metadata.len();
                }
            }
        }
        list
    }

    pub fn of_commits(commits: &[(Partition, Commit)]) -> Self {
        let entries = commits.iter();
        Self::new(entries.map(|(p, commit)| (p, commit.position, &commit.metadata[..])))
    }

    /// Every partition at one offset, which may be one of librdkafka's logical ones.
    pub fn at<'a>(partitions: impl IntoIterator<Item = &'a Partition>, offset: i64) -> Self {
        Self::new(
            partitions
                .into_iter()
                .map(|partition| (partition, Position::at(offset), &[][..])),
        )
    }

    pub fn entries(&self) -> Vec<Entry> {
        // SAFETY: the list is live.
        unsafe { entries(self.0) }
    }

    pub(super) fn ptr(&self) -> *mut sys::rd_kafka_topic_partition_list_t {
        self.0
    }
}

impl Drop for List {
    fn drop(&mut self) {
        // SAFETY: the list is ours, and librdkafka copies any list that it keeps.
        unsafe { sys::rd_kafka_topic_partition_list_destroy(self.0) }
    }
}

/// # Safety
/// `list` is null or live.
pub unsafe fn entries(list: *const sys::rd_kafka_topic_partition_list_t) -> Vec<Entry> {
    // SAFETY: a live list has `cnt` live elements.
    unsafe {
        let Some(list) = list.as_ref() else {
            return Vec::new();
        };
        (0..list.cnt as usize)
            .map(|index| entry(list.elems.add(index)))
            .collect()
    }
}

/// # Safety
/// `element` is live.
pub unsafe fn entry(element: *const sys::rd_kafka_topic_partition_t) -> Entry {
    // SAFETY: a live element has a topic name, and metadata of the stated size or none.
    unsafe {
        let raw = &*element;
        Entry {
            partition: Partition::new(text(raw.topic), raw.partition),
            position: Position {
                offset: raw.offset,
                leader_epoch: leader_epoch(sys::rd_kafka_topic_partition_get_leader_epoch(element)),
            },
            metadata: bytes(raw.metadata, raw.metadata_size)
                .unwrap_or_default()
                .to_vec(),
            result: check(raw.err),
        }
    }
}
