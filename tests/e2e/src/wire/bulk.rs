//! Requests about all partitions of a topic at once, for the benchmarks. No client library can
//! write batches that are already encoded, which costs the writer next to nothing.

use std::io::{BufWriter, Write};
use std::net::TcpStream;

use super::{Api, Bytes, Reply, read_frame};
use crate::{DEADLINE, Topic};

const TIMEOUT_MS: i32 = 30_000;
/// To ListOffsets and DeleteRecords, the end of the log.
const END: i64 = -1;

/// A connection to the one broker that leads every partition of a topic.
pub struct Bulk {
    stream: TcpStream,
    topic: String,
    partitions: i32,
}

impl Topic {
    pub fn bulk(&self) -> Bulk {
        let stream = TcpStream::connect(self.leader_address(0)).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Bulk {
            stream,
            topic: self.name.clone(),
            partitions: self.partitions(),
        }
    }
}

impl Bulk {
    /// Stores one [`batch`](super::batch) in each of these partitions.
    pub fn append(&self, batches: &[(i32, Vec<u8>)]) {
        let (no_transaction, all_acks) = (-1, -1);
        let start = Bytes::default().i16(no_transaction).i16(all_acks);
        let entries = batches.iter().map(|(partition, batch)| {
            let head = Bytes::default().i32(*partition).i32(batch.len() as i32);
            (head, batch.as_slice())
        });
        let mut reply = self.call(Api::Produce, 7, start.i32(TIMEOUT_MS), entries, &[]);
        for _ in 0..reply.partitions() {
            reply.skip(4).error().unwrap();
            reply.skip(24);
        }
    }

    /// How many offsets a reader of committed records can reach, in all.
    pub fn stable_offsets(&self) -> i64 {
        let (no_replica, read_committed) = (-1, 1);
        let start = Bytes::default().i32(no_replica).i8(read_committed);
        let mut reply = self.call(Api::ListOffsets, 2, start, entries(&self.ends()), &[]);
        let partitions = reply.skip(4).partitions();
        let end = |_| {
            reply.skip(4).error().unwrap();
            reply.skip(8).i64()
        };
        (0..partitions).map(end).sum()
    }

    /// Deletes every record.
    pub fn clear(&self) {
        self.delete_before(&self.ends());
    }

    /// Moves the start of each partition up to its offset.
    pub fn delete_before(&self, offsets: &[i64]) {
        let (start, timeout) = (Bytes::default(), TIMEOUT_MS.to_be_bytes());
        let mut reply = self.call(Api::DeleteRecords, 1, start, entries(offsets), &timeout);
        for _ in 0..reply.skip(4).partitions() {
            reply.skip(12).error().unwrap();
        }
    }

    fn ends(&self) -> Vec<i64> {
        vec![END; self.partitions as usize]
    }

    /// Sends `start`, the topic with an entry of two parts for each partition, and `end`.
    fn call<'a>(
        &self,
        api: Api,
        version: i16,
        start: Bytes,
        entries: impl Iterator<Item = (Bytes, &'a [u8])>,
        end: &[u8],
    ) -> Reply {
        let entries: Vec<_> = entries.collect();
        let head = Bytes::header(api, version).raw(&start.0);
        let head = head.i32(1).string(&self.topic).i32(entries.len() as i32);
        let mut parts = vec![head.0.as_slice()];
        parts.extend(entries.iter().flat_map(|(head, rest)| [&head.0[..], rest]));
        parts.push(end);
        let size = parts.iter().map(|part| part.len() as i32).sum::<i32>();
        let mut writer = BufWriter::new(&self.stream);
        for part in [&size.to_be_bytes()[..]].into_iter().chain(parts) {
            writer.write_all(part).unwrap();
        }
        writer.flush().unwrap();
        let bytes = read_frame(&mut &self.stream).unwrap();
        Reply { bytes, at: 4 }
    }
}

fn entries(offsets: &[i64]) -> impl Iterator<Item = (Bytes, &'static [u8])> {
    let entry = |(partition, &offset)| (Bytes::default().i32(partition).i64(offset), &[][..]);
    (0..).zip(offsets).map(entry)
}

impl Reply {
    /// Passes over the one topic's name, and reads how many partitions follow.
    fn partitions(&mut self) -> i32 {
        self.skip(4).string();
        self.i32()
    }
}
