//! Reading records back.

use std::collections::HashSet;
use std::ffi::CStr;
use std::ops::Deref;
use std::{ptr, slice};

use rdkafka::bindings::{rd_kafka_header_get_all, rd_kafka_message_headers};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as OK;
use rdkafka::{Message, Offset, TopicPartitionList};
use wasmill_guarantees::Header;

use crate::{DEADLINE, Record, Topic};

/// A record and its place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    pub partition: i32,
    pub offset: i64,
    pub record: Record,
}

impl Deref for Stored {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.record
    }
}

impl Topic {
    /// Every committed record, by partition and offset. A topic that does not exist has none.
    pub fn read(&self) -> Vec<Stored> {
        let mut all = Vec::new();
        self.for_each(|stored| all.push(stored));
        all.sort_by_key(|stored| (stored.partition, stored.offset));
        all
    }

    /// The values of [`read`](Self::read), which must be text.
    pub fn texts(&self) -> Vec<String> {
        self.read()
            .iter()
            .map(|stored| stored.text().unwrap().into())
            .collect()
    }

    /// Visits every committed record, each partition's in order.
    pub fn for_each(&self, mut visit: impl FnMut(Stored)) {
        let mut unread: HashSet<i32> = (0..self.partitions()).collect();
        let mut assignment = TopicPartitionList::new();
        for &partition in &unread {
            assignment
                .add_partition_offset(&self.name, partition, Offset::Beginning)
                .unwrap();
        }
        let consumer: BaseConsumer = (self.kafka.client_config())
            .set("group.id", "e2e-reader")
            .set("enable.auto.commit", "false")
            .set("enable.partition.eof", "true")
            .set("fetch.queue.backoff.ms", "5")
            .set("fetch.wait.max.ms", "10")
            .create()
            .unwrap();
        consumer.assign(&assignment).unwrap();
        while !unread.is_empty() {
            match consumer.poll(DEADLINE) {
                Some(Ok(message)) => visit(stored(&message)),
                Some(Err(KafkaError::PartitionEOF(partition))) => drop(unread.remove(&partition)),
                // The client reports a broker that is down, and turns to the others by itself.
                Some(Err(error)) => eprintln!("while reading {}: {error}", self.name),
                None => panic!("partitions {unread:?} of {} cannot be read", self.name),
            }
        }
    }
}

fn stored(message: &BorrowedMessage) -> Stored {
    Stored {
        partition: message.partition(),
        offset: message.offset(),
        record: Record {
            key: message.key().map(Vec::from),
            value: message.payload().map(Vec::from),
            headers: headers(message),
            timestamp: message.timestamp().to_millis(),
        },
    }
}

/// Through the C API, because the crate panics on a name that is not UTF-8.
#[expect(unsafe_code)]
fn headers(message: &BorrowedMessage) -> Vec<Header> {
    let mut found = Vec::new();
    let mut list = ptr::null_mut();
    let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
    // SAFETY: the list and its entries belong to the message, which outlives the copies made here.
    // After a successful call, `name` ends in a NUL and `value` is null or `size` bytes long.
    unsafe {
        if rd_kafka_message_headers(message.ptr(), &mut list) == OK {
            while rd_kafka_header_get_all(list, found.len(), &mut name, &mut value, &mut size) == OK
            {
                let value =
                    (!value.is_null()).then(|| slice::from_raw_parts(value.cast::<u8>(), size));
                found.push((
                    CStr::from_ptr(name).to_bytes().to_vec(),
                    value.map(Vec::from),
                ));
            }
        }
    }
    found
}
