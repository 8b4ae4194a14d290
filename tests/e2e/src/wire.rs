//! A few requests framed by hand, for what librdkafka cannot send or does not show: any header
//! name, any timestamp, a batch's codec and a commit's metadata as bytes.

pub(crate) mod bulk;

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::slice;
use std::time::Duration;

use crc::{Crc, Table};

use crate::{Record, StoredCommit};

/// Kafka's API keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Produce = 0,
    Fetch = 1,
    ListOffsets = 2,
    Metadata = 3,
    OffsetCommit = 8,
    OffsetFetch = 9,
    FindCoordinator = 10,
    JoinGroup = 11,
    Heartbeat = 12,
    LeaveGroup = 13,
    SyncGroup = 14,
    CreateTopics = 19,
    DeleteRecords = 21,
    AddOffsetsToTxn = 25,
    EndTxn = 26,
    TxnOffsetCommit = 28,
    DescribeAcls = 29,
    CreateAcls = 30,
    DeleteAcls = 31,
    DescribeConfigs = 32,
    DeleteGroups = 42,
    IncrementalAlterConfigs = 44,
    DescribeCluster = 60,
    ListTransactions = 66,
    ConsumerGroupHeartbeat = 68,
}

/// The address of the group's coordinator, according to `broker`.
pub(crate) fn coordinator(broker: &str, group: &str) -> io::Result<String> {
    let request = Bytes::default().string(group).i8(0);
    let mut reply = call(broker, Api::FindCoordinator, 1, request)?;
    reply.skip(4).error()?;
    reply.string();
    let host = reply.skip(4).string();
    Ok(format!(
        "{}:{}",
        String::from_utf8_lossy(&host),
        reply.i32()
    ))
}

pub(crate) fn committed(
    coordinator: &str,
    group: &str,
    topic: &str,
    partition: i32,
) -> io::Result<Option<StoredCommit>> {
    let request = Bytes::default().string(group).only(topic, partition);
    let mut reply = call(coordinator, Api::OffsetFetch, 5, request)?;
    reply.skip(4).only()?;
    let commit = StoredCommit {
        offset: reply.i64(),
        leader_epoch: Some(reply.i32()).filter(|&epoch| epoch >= 0),
        metadata: reply.string(),
    };
    reply.error()?;
    reply.error()?;
    Ok((commit.offset >= 0).then_some(commit))
}

pub(crate) fn commit(
    coordinator: &str,
    group: &str,
    topic: &str,
    partition: i32,
    commit: &StoredCommit,
) -> io::Result<()> {
    let as_no_member = Bytes::default().string(group).i32(-1).string("");
    let request = as_no_member
        .only(topic, partition)
        .i64(commit.offset)
        .i32(commit.leader_epoch.unwrap_or(-1))
        .string(&commit.metadata);
    call(coordinator, Api::OffsetCommit, 6, request)?
        .skip(4)
        .only()?
        .error()
}

pub(crate) fn configure_group(
    broker: &str,
    group: &str,
    name: &str,
    value: &str,
) -> io::Result<()> {
    let (group_resource, set, validate_only) = (32, 0, 0);
    let request = Bytes::default().i32(1).i8(group_resource).string(group);
    let request = request
        .i32(1)
        .string(name)
        .i8(set)
        .string(value)
        .i8(validate_only);
    call(broker, Api::IncrementalAlterConfigs, 0, request)?
        .skip(8)
        .error()
}

/// Whether the broker knows a transactional id that holds this text.
pub(crate) fn knows_transactional_id(broker: &str, text: &str) -> io::Result<bool> {
    // The header's tagged fields, two empty filters, and the body's tagged fields.
    let request = Bytes::default().raw(&[0, 1, 1, 0]);
    let mut reply = call(broker, Api::ListTransactions, 0, request)?;
    reply.skip(1 + 4).error()?;
    Ok(String::from_utf8_lossy(&reply.bytes).contains(text))
}

pub(crate) fn delete_group(coordinator: &str, group: &str) -> io::Result<()> {
    let request = Bytes::default().i32(1).string(group);
    let mut reply = call(coordinator, Api::DeleteGroups, 1, request)?;
    reply.skip(8).string();
    reply.error()
}

/// A user, a kind of resource, its name and an operation. A name that ends in `*` is a prefix.
pub(crate) type Acl<'a> = [&'a str; 4];

pub(crate) fn set_acl(broker: &str, acl: Acl, exists: bool) -> io::Result<()> {
    let api = if exists {
        Api::CreateAcls
    } else {
        Api::DeleteAcls
    };
    let request = Bytes::default().i32(1).raw(&acl_bytes(acl).0);
    call(broker, api, 1, request)?.skip(8).error()
}

pub(crate) fn has_acl(broker: &str, acl: Acl) -> io::Result<bool> {
    let mut reply = call(broker, Api::DescribeAcls, 1, acl_bytes(acl))?;
    reply.skip(4).error()?;
    reply.string();
    Ok(reply.i32() > 0)
}

fn acl_bytes([user, kind, name, operation]: Acl) -> Bytes {
    let code = |codes: &[(&str, i8)], word| codes.iter().find(|(w, _)| *w == word).unwrap().1;
    let kinds = [("topic", 2), ("group", 3), ("transactional id", 5)];
    let operations = [
        ("Read", 3),
        ("Write", 4),
        ("Create", 5),
        ("Describe", 8),
        ("DescribeConfigs", 10),
    ];
    let (literal, prefixed, allowed) = (3, 4, 3);
    let (name, pattern) = name
        .strip_suffix('*')
        .map_or((name, literal), |start| (start, prefixed));
    let resource = Bytes::default()
        .i8(code(&kinds, kind))
        .string(name)
        .i8(pattern);
    let from_anywhere = resource.string(format!("User:{user}")).string("*");
    from_anywhere.i8(code(&operations, operation)).i8(allowed)
}

/// Stores one record in an uncompressed batch of its own.
pub(crate) fn produce(
    leader: &str,
    topic: &str,
    partition: i32,
    record: &Record,
) -> io::Result<()> {
    let batch = batch(slice::from_ref(record));
    let (no_transaction, all_acks, timeout_ms) = (-1, -1, 30_000);
    let request = Bytes::default()
        .i16(no_transaction)
        .i16(all_acks)
        .i32(timeout_ms);
    let request = request
        .only(topic, partition)
        .i32(batch.len() as i32)
        .raw(&batch);
    call(leader, Api::Produce, 7, request)?.only()?.error()
}

/// The start of the partition's log, as it is stored.
pub(crate) fn fetch(leader: &str, topic: &str, partition: i32) -> io::Result<Vec<u8>> {
    let (no_replica, wait_ms, min_bytes, max_bytes) = (-1, 0, 1, 1 << 20);
    let request = Bytes::default()
        .i32(no_replica)
        .i32(wait_ms)
        .i32(min_bytes)
        .i32(max_bytes);
    // Isolation level, no fetch session; then no leader epoch, offset 0, no log start.
    let request = request.i8(0).i32(0).i32(-1).only(topic, partition);
    let request = request.i32(-1).i64(0).i64(-1).i32(max_bytes).i32(0);
    // Brokers give zstd batches to no version before 10.
    let mut reply = call(leader, Api::Fetch, 10, request)?;
    reply.skip(4).error()?;
    reply.skip(4).only()?.error()?;
    // Three offsets, and no aborted transactions.
    let size = reply.skip(24 + 4).i32();
    Ok(reply.take(size as usize).to_vec())
}

/// The codec of the first of these batches.
pub(crate) fn codec(batches: &[u8]) -> &'static str {
    const LOW_BYTE_OF_ATTRIBUTES: usize = 22;
    ["none", "gzip", "snappy", "lz4", "zstd"][usize::from(batches[LOW_BYTE_OF_ATTRIBUTES] & 7)]
}

/// One uncompressed batch, in which every record has the first one's timestamp.
pub fn batch(records: &[Record]) -> Vec<u8> {
    static CRC: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&crc::CRC_32_ISCSI);
    let (count, timestamp) = (records.len() as i32, records[0].timestamp.unwrap_or(-1));
    let mut checked = Bytes::default().i16(0).i32(count - 1);
    // No producer id, epoch or sequence.
    checked = (checked.i64(timestamp).i64(timestamp))
        .i64(-1)
        .i16(-1)
        .i32(-1)
        .i32(count);
    let mut body = Bytes::default();
    for (offset, record) in (0..).zip(records) {
        body.0.clear();
        // No attributes, and no distance from the batch's timestamp.
        body = (body.i8(0).varint(0).varint(offset))
            .field(record.key.as_deref())
            .field(record.value.as_deref())
            .varint(record.headers.len() as i64);
        for (name, value) in &record.headers {
            body = body.field(Some(name)).field(value.as_deref());
        }
        checked = checked.field(Some(&body.0));
    }
    let (crc, checked) = (CRC.checksum(&checked.0), checked.0);
    let sized = Bytes::default()
        .i32(-1)
        .i8(2)
        .i32(crc as i32)
        .raw(&checked)
        .0;
    Bytes::default()
        .i64(0)
        .i32(sized.len() as i32)
        .raw(&sized)
        .0
}

fn call(broker: &str, api: Api, version: i16, body: Bytes) -> io::Result<Reply> {
    let request = Bytes::header(api, version);
    let bytes = exchange(broker, &request.raw(&body.0).0)?;
    Ok(Reply { bytes, at: 4 })
}

/// Sends a request on a connection of its own, and returns the reply.
pub(crate) fn exchange(broker: &str, request: &[u8]) -> io::Result<Vec<u8>> {
    let mut stream = TcpStream::connect(broker)?;
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    write_frame(&mut stream, request)?;
    read_frame(&mut stream)
}

pub(crate) fn read_frame(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut size = [0; 4];
    from.read_exact(&mut size)?;
    let mut frame = vec![0; u32::from_be_bytes(size) as usize];
    from.read_exact(&mut frame)?;
    Ok(frame)
}

pub(crate) fn write_frame(to: &mut impl Write, frame: &[u8]) -> io::Result<()> {
    to.write_all(&Bytes::default().i32(frame.len() as i32).raw(frame).0)
}

#[derive(Default)]
struct Bytes(Vec<u8>);

impl Bytes {
    fn header(api: Api, version: i16) -> Self {
        let correlation_id = 0;
        (Self::default().i16(api as i16).i16(version))
            .i32(correlation_id)
            .string("e2e")
    }

    fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn i8(self, n: i8) -> Self {
        self.raw(&n.to_be_bytes())
    }

    fn i16(self, n: i16) -> Self {
        self.raw(&n.to_be_bytes())
    }

    fn i32(self, n: i32) -> Self {
        self.raw(&n.to_be_bytes())
    }

    fn i64(self, n: i64) -> Self {
        self.raw(&n.to_be_bytes())
    }

    fn string(self, text: impl AsRef<[u8]>) -> Self {
        self.i16(text.as_ref().len() as i16).raw(text.as_ref())
    }

    /// The start of a list of one topic with one partition.
    fn only(self, topic: &str, partition: i32) -> Self {
        self.i32(1).string(topic).i32(1).i32(partition)
    }

    fn varint(mut self, n: i64) -> Self {
        let mut zigzag = ((n << 1) ^ (n >> 63)) as u64;
        while zigzag >= 0x80 {
            self.0.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.raw(&[zigzag as u8])
    }

    /// Bytes, or null, as a record holds them.
    fn field(self, bytes: Option<&[u8]>) -> Self {
        match bytes {
            Some(bytes) => self.varint(bytes.len() as i64).raw(bytes),
            None => self.varint(-1),
        }
    }
}

struct Reply {
    bytes: Vec<u8>,
    at: usize,
}

impl Reply {
    fn take(&mut self, count: usize) -> &[u8] {
        self.at += count;
        &self.bytes[self.at - count..self.at]
    }

    fn skip(&mut self, count: usize) -> &mut Self {
        self.at += count;
        self
    }

    fn i16(&mut self) -> i16 {
        i16::from_be_bytes(self.take(2).try_into().unwrap())
    }

    fn i32(&mut self) -> i32 {
        i32::from_be_bytes(self.take(4).try_into().unwrap())
    }

    fn i64(&mut self) -> i64 {
        i64::from_be_bytes(self.take(8).try_into().unwrap())
    }

    /// A null string reads as empty.
    fn string(&mut self) -> Vec<u8> {
        let length = self.i16().max(0);
        self.take(length as usize).to_vec()
    }

    /// Passes over what [`Bytes::only`] wrote. A refused request may list no topic.
    fn only(&mut self) -> io::Result<&mut Self> {
        if self.i32() != 1 {
            return Err(io::Error::other("the reply names no topic"));
        }
        self.string();
        Ok(self.skip(8))
    }

    fn error(&mut self) -> io::Result<()> {
        match self.i16() {
            0 => Ok(()),
            code => Err(io::Error::other(format!("Kafka error code {code}"))),
        }
    }
}
