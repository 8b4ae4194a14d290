//! Writing records.

use std::slice;
use std::sync::OnceLock;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, ProducerContext};

use crate::{DEADLINE, Record, Topic, wait_until, wire};

impl Topic {
    /// Stores records, each in its key's partition, and waits for the acknowledgements.
    pub fn send(&self, records: impl IntoIterator<Item = Record>) {
        self.writer(&[]).send(records);
    }

    pub fn send_to(&self, partition: i32, records: impl IntoIterator<Item = Record>) {
        self.writer(&[]).send_to(Some(partition), records);
    }

    /// Stores records exactly as they are, one uncompressed batch each. Unlike `send`, this keeps
    /// a timestamp that is absent or 0, and takes header names that are not UTF-8.
    pub fn send_exactly(&self, partition: i32, records: impl IntoIterator<Item = Record>) {
        let leader = self.leader_address(partition);
        for record in records {
            wire::produce(&leader, &self.name, partition, &record).unwrap();
        }
    }

    /// Pads a record's value until one byte more would be too large for this topic.
    pub fn pad_to_limit(&self, record: &mut Record) {
        let limit: usize = self.setting("max.message.bytes").parse().unwrap();
        // Twice, because the lengths in front of the value grow with it.
        for _ in 0..2 {
            let size = wire::batch(slice::from_ref(record)).len();
            let value = record.value.get_or_insert_default();
            let length = value.len() + limit - size;
            // Random bytes, so that no codec can make room.
            value.resize_with(length, || fastrand::u8(..));
        }
        assert_eq!(wire::batch(slice::from_ref(record)).len(), limit);
    }

    /// A producer to keep, for a trickle of records or for settings of its own.
    pub fn writer(&self, settings: &[(&str, &str)]) -> Writer {
        let mut config = self.kafka.client_config();
        config.set("partitioner", "murmur2_random");
        // Keeps the order through retries, as idempotence would, without waiting for a producer id.
        config.set("max.in.flight", "1");
        for &(name, value) in settings {
            config.set(name, value);
        }
        Writer {
            producer: config.create_with_context(FirstError::default()).unwrap(),
            topic: self.name.clone(),
        }
    }
}

pub struct Writer {
    producer: BaseProducer<FirstError>,
    topic: String,
}

impl Writer {
    pub fn send(&self, records: impl IntoIterator<Item = Record>) {
        self.send_to(None, records);
    }

    pub fn send_to(&self, partition: Option<i32>, records: impl IntoIterator<Item = Record>) {
        self.queue(partition, records);
        self.flush();
    }

    /// Hands records to the client, and waits for no acknowledgement.
    pub fn queue(&self, partition: Option<i32>, records: impl IntoIterator<Item = Record>) {
        for record in records {
            let mut message = BaseRecord::<[u8], [u8]>::to(&self.topic);
            message.partition = partition;
            message.key = record.key.as_deref();
            message.payload = record.value.as_deref();
            message.timestamp = record.timestamp;
            message.headers = headers(&record);
            while let Err((error, unsent)) = self.producer.send(message) {
                assert_eq!(
                    error.rdkafka_error_code(),
                    Some(RDKafkaErrorCode::QueueFull)
                );
                self.producer.poll(Duration::from_millis(10));
                message = unsent;
            }
        }
        self.serve_reports();
    }

    pub fn flush(&self) {
        wait_until("acknowledgements", || self.serve_reports() == 0);
        assert_eq!(
            self.producer.context().0.get(),
            None,
            "a write to {} failed",
            self.topic
        );
    }

    /// Stores records in a transaction. The writer needs a `transactional.id`.
    pub fn transact(&self, records: impl IntoIterator<Item = Record>, commit: bool) {
        self.producer.init_transactions(DEADLINE).unwrap();
        self.producer.begin_transaction().unwrap();
        self.send(records);
        match commit {
            true => self.producer.commit_transaction(DEADLINE).unwrap(),
            false => self.producer.abort_transaction(DEADLINE).unwrap(),
        }
    }

    /// Serves delivery reports until none is ready, and returns how many records are still out.
    fn serve_reports(&self) -> i32 {
        loop {
            let before = self.producer.in_flight_count();
            self.producer.poll(Duration::ZERO);
            if self.producer.in_flight_count() >= before {
                return self.producer.in_flight_count();
            }
        }
    }
}

fn headers(record: &Record) -> Option<OwnedHeaders> {
    let add = |headers: OwnedHeaders, (name, value): &(Vec<u8>, Option<Vec<u8>>)| {
        let key = str::from_utf8(name).expect("only send_exactly takes such a header name");
        headers.insert(Header {
            key,
            value: value.as_deref(),
        })
    };
    (!record.headers.is_empty()).then(|| record.headers.iter().fold(OwnedHeaders::new(), add))
}

#[derive(Default)]
struct FirstError(OnceLock<KafkaError>);

impl ClientContext for FirstError {}

impl ProducerContext for FirstError {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult, (): ()) {
        if let Err((error, _)) = result {
            self.0.get_or_init(|| error.clone());
        }
    }
}
