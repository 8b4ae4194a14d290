//! librdkafka's simple consumer, which reads a partition with no group and so needs no right to one.

use rdkafka::bindings as sys;
use wasmill_core::{Offset, Partition};

use super::{Error, Queue, Topic, check};

/// A partition's messages arrive on a queue for as long as this lives.
pub struct Reading {
    topic: Topic,
    partition: i32,
}

impl Reading {
    pub fn start(queue: &Queue, partition: &Partition, from: Offset) -> Result<Self, Error> {
        let topic = Topic::new(&queue.client, &partition.topic)?;
        // SAFETY: the topic and the queue are live, and librdkafka takes references of its own.
        unsafe {
            if sys::rd_kafka_consume_start_queue(topic.ptr, partition.index, from, queue.ptr) != 0 {
                check(sys::rd_kafka_last_error())?;
            }
        }
        Ok(Self {
            topic,
            partition: partition.index,
        })
    }
}

impl Drop for Reading {
    /// Waits for librdkafka's thread, not for a broker.
    fn drop(&mut self) {
        // SAFETY: the topic is live.
        unsafe { sys::rd_kafka_consume_stop(self.topic.ptr, self.partition) };
    }
}
