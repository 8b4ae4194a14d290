//! A load as Kafka stores it: encoded once, and written again for each burst.

use std::ptr;

use rdkafka::bindings::rd_kafka_msg_partitioner_murmur2;
use wasmill_e2e::{batch, now_ms};

use crate::load::{Load, Records};

const BATCH_BYTES: usize = 64 << 10;
const MOST_CHUNK_BYTES: usize = 4 << 20;

/// Consecutive records, as one batch for each partition that has any.
pub type Chunk = Vec<(i32, Vec<u8>)>;

pub struct Feed {
    records: Records,
    pub chunk_records: u64,
    chunks: Vec<Chunk>,
}

impl Feed {
    /// With batches as a busy producer makes them, but at most so many records in a chunk.
    pub fn new(load: Load, most_records: u64) -> Self {
        let bytes = (load.partitions as usize * BATCH_BYTES).min(MOST_CHUNK_BYTES);
        Self {
            records: Records::new(load),
            chunk_records: ((bytes / load.record_bytes()) as u64).clamp(1, most_records),
            chunks: Vec::new(),
        }
    }

    pub fn load(&self) -> Load {
        self.records.load
    }

    /// The first records, which must be a whole number of chunks.
    pub fn first(&mut self, records: u64) -> &[Chunk] {
        let count = (records / self.chunk_records) as usize;
        while self.chunks.len() < count {
            let chunk = self.encode(self.chunks.len() as u64 * self.chunk_records);
            self.chunks.push(chunk);
        }
        &self.chunks[..count]
    }

    fn encode(&self, first: u64) -> Chunk {
        let partitions = self.load().partitions;
        let mut batches = vec![Vec::new(); partitions as usize];
        let now = now_ms();
        for n in first..first + self.chunk_records {
            let mut record = self.records.record(n);
            record.timestamp = Some(now);
            let partition = match &record.key {
                Some(key) => partition_of(key, partitions) as usize,
                None => n as usize % batches.len(),
            };
            batches[partition].push(record);
        }
        let filled = (0..).zip(batches).filter(|(_, batch)| !batch.is_empty());
        filled
            .map(|(partition, records)| (partition, batch(&records)))
            .collect()
    }
}

/// Where every system here puts a key.
#[expect(unsafe_code)]
fn partition_of(key: &[u8], partitions: i32) -> i32 {
    let (no_topic, unused) = (ptr::null(), ptr::null_mut());
    let (key, length) = (key.as_ptr().cast(), key.len());
    // SAFETY: this partitioner reads the key's bytes, and none of the other pointers.
    unsafe { rd_kafka_msg_partitioner_murmur2(no_topic, key, length, partitions, unused, unused) }
}
