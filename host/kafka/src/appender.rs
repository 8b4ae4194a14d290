//! Writes single records to chosen partitions, in order.

use std::sync::{Arc, Weak};

use anyhow::{Context, Result};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, Message};
use tokio::sync::oneshot;
use wasmill_core::{Offset, Partition};

use crate::Settings;
use crate::closing::Detached;
use crate::producer::hasten;

const PROPERTIES: [(&str, &str); 7] = [
    ("acks", "all"),
    ("compression.type", "zstd"),
    // It keeps the order even without idempotence.
    ("max.in.flight", "1"),
    ("linger.ms", "0"),
    // The broker judges a record's size, compressed.
    ("message.max.bytes", "16777216"),
    ("message.timeout.ms", "30000"),
    ("queue.buffering.max.kbytes", "32768"),
];

/// Unlike a pipeline's producer, it gives up on a record after 30 s.
pub struct Appender(Detached<Arc<ThreadedProducer<Replies>>>);

impl Appender {
    /// A retry can store a record twice, so this is for those that can bear it.
    pub fn new(settings: &Settings) -> Result<Self> {
        Self::open(settings, false)
    }

    /// One that stores each record once. It must first get a producer id, for which the login
    /// needs Write on `topic`.
    pub fn idempotent(settings: &Settings, topic: &str) -> Result<Self> {
        let appender = Self::open(settings, true)?;
        let (producer, topic) = (Arc::clone(&appender.0), topic.to_owned());
        hasten(move |wait| producer.client().fetch_metadata(Some(&topic), wait).is_ok());
        Ok(appender)
    }

    fn open(settings: &Settings, is_idempotent: bool) -> Result<Self> {
        let mut config = settings.plain();
        config.set("enable.idempotence", is_idempotent.to_string());
        for (name, value) in PROPERTIES {
            config.set(name, value);
        }
        let producer = config.open(|config| config.create_with_context(Replies))?;
        Ok(Self(Detached::new(producer)))
    }

    /// Queues the record at once, whether or not the result is awaited. No value is a tombstone.
    pub fn append(&self, to: &Partition, key: &str, value: Option<&[u8]>) -> Appended {
        let (reply, delivery) = oneshot::channel();
        let record = BaseRecord::with_opaque_to(&to.topic, Box::new(reply));
        let mut record = record.partition(to.index).key(key);
        record.payload = value;
        if let Err((error, record)) = self.0.send(record) {
            _ = record.delivery_opaque.send(Err(reason(&error)));
        }
        let topic = to.topic.clone();
        let producer = Arc::downgrade(&self.0);
        Appended {
            topic,
            delivery,
            producer,
        }
    }
}

/// A record on its way.
pub struct Appended {
    topic: Arc<str>,
    delivery: oneshot::Receiver<Result<Offset, String>>,
    producer: Weak<ThreadedProducer<Replies>>,
}

impl Appended {
    /// Waits for the broker to acknowledge it.
    pub async fn offset(self) -> Result<Offset> {
        let delivery = self.delivery.await.context("the client has closed");
        // A client that has failed for good, as when it is refused an id, says only "purged" of a record.
        let fatal = || Some(self.producer.upgrade()?.client().fatal_error()?.1);
        let explain = |reason| anyhow::Error::msg(fatal().unwrap_or(reason));
        let offset = delivery.and_then(|result| result.map_err(explain));
        offset.with_context(|| format!("cannot write to `{}`", self.topic))
    }
}

struct Replies;

impl ClientContext for Replies {}

impl ProducerContext for Replies {
    type DeliveryOpaque = Box<oneshot::Sender<Result<Offset, String>>>;

    fn delivery(&self, result: &DeliveryResult<'_>, reply: Self::DeliveryOpaque) {
        _ = reply.send(match result {
            Ok(message) => Ok(message.offset()),
            Err((error, _)) => Err(reason(error)),
        });
    }
}

fn reason(error: &KafkaError) -> String {
    let code = error.rdkafka_error_code();
    code.map_or_else(|| error.to_string(), |code| code.to_string())
}
