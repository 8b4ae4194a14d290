//! Takes fetched messages off a queue in batches.

use std::ffi::{CStr, c_char};
use std::ptr;

use rdkafka::bindings as sys;
use wasmill_core::{Offset, Partition};
use wasmill_record::{Header, Record, RecordBuilder};

use super::{Client, Error, Queue, bytes, c_name, check, leader_epoch, text};

const BATCH: usize = 256;

/// A record, or news of its partition, while librdkafka still owns it.
pub struct Fetched<'a>(&'a sys::rd_kafka_message_t);

impl Queue {
    /// Has the partition's messages arrive here, for as long as the returned queue lives. The
    /// consumer's own queue will not do: taking batches off it swallows rebalances.
    pub fn take_over(&self, partition: &Partition) -> Self {
        let topic = c_name(&partition.topic);
        // SAFETY: the client and both queues are live.
        unsafe {
            let own = sys::rd_kafka_queue_get_partition(
                self.client.ptr(),
                topic.as_ptr(),
                partition.index,
            );
            let own = Self::own(&self.client, own);
            sys::rd_kafka_queue_forward(own.ptr, self.ptr);
            own
        }
    }

    /// Shows `each` the messages that are waiting, up to one batch. Returns whether there were any.
    pub fn take_batch(&self, mut each: impl FnMut(Fetched<'_>)) -> bool {
        let mut batch = [ptr::null_mut(); BATCH];
        // SAFETY: the queue is live and the array has room for `BATCH` pointers.
        let count =
            unsafe { sys::rd_kafka_consume_batch_queue(self.ptr, 0, batch.as_mut_ptr(), BATCH) };
        for &message in &batch[..count.max(0) as usize] {
            // SAFETY: each is a live message that is now ours, and `each` cannot keep the borrow.
            unsafe {
                each(Fetched(&*message));
                sys::rd_kafka_message_destroy(message);
            }
        }
        count > 0
    }
}

impl Client {
    /// The high watermark that the partition's last fetch brought. It makes no request.
    pub fn cached_log_end(&self, partition: &Partition) -> Option<Offset> {
        let topic = c_name(&partition.topic);
        let (mut low, mut high) = (-1, -1);
        // SAFETY: the client is live, and the other pointers are to locals.
        unsafe {
            sys::rd_kafka_get_watermark_offsets(
                self.ptr(),
                topic.as_ptr(),
                partition.index,
                &mut low,
                &mut high,
            )
        };
        (high >= 0).then_some(high)
    }
}

impl Fetched<'_> {
    /// Equal for messages of one partition within a batch, and cheaper than its name.
    pub fn source(&self) -> (usize, i32) {
        (self.0.rkt.addr(), self.0.partition)
    }

    pub fn partition(&self) -> Option<Partition> {
        let topic = self.0.rkt;
        // SAFETY: a message keeps its topic, and so the name, alive.
        let name = (!topic.is_null())
            .then(|| unsafe { CStr::from_ptr(sys::rd_kafka_topic_name(topic)) })?;
        Some(Partition::new(name.to_string_lossy(), self.0.partition))
    }

    pub fn offset(&self) -> Offset {
        self.0.offset
    }

    pub fn leader_epoch(&self) -> Option<i32> {
        // SAFETY: the message is live.
        leader_epoch(unsafe { sys::rd_kafka_message_leader_epoch(self.0) })
    }

    pub fn record(&self, builder: &mut RecordBuilder) -> Result<Record, Error> {
        let message = self.0;
        // SAFETY: the message is live, and owns its key, value, headers and error text.
        unsafe {
            check(message.err).map_err(|error| Error {
                text: text(sys::rd_kafka_message_errstr(message)),
                ..error
            })?;
            let timestamp = sys::rd_kafka_message_timestamp(message, ptr::null_mut());
            let mut headers = ptr::null_mut();
            sys::rd_kafka_message_headers(message, &mut headers);
            let count = if headers.is_null() {
                0
            } else {
                sys::rd_kafka_header_cnt(headers)
            };
            Ok(builder.build(
                message.offset,
                (timestamp >= 0).then_some(timestamp),
                bytes(message.key, message.key_len),
                bytes(message.payload, message.len),
                (0..count).map(|index| header(headers, index)),
            ))
        }
    }
}

/// How librdkafka's `rd_kafka_header_t` ends. Its API gives a name only as a C string, which
/// would cut one that holds a NUL.
#[repr(C)]
struct HeaderTail {
    name_size: usize,
    value: *const c_char,
    name: [c_char; 0],
}

/// # Safety
/// `headers` stays live for `'a` and has more than `index` headers.
unsafe fn header<'a>(headers: *const sys::rd_kafka_headers_t, index: usize) -> Header<'a> {
    let (mut name, mut value, mut value_size) = (ptr::null(), ptr::null(), 0);
    // SAFETY: `name` points at the last field of a live header, and librdkafka is linked
    // statically, at a version whose layout the tests of header names confirm.
    unsafe {
        sys::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut value_size);
        let tail = &*name
            .byte_sub(std::mem::offset_of!(HeaderTail, name))
            .cast::<HeaderTail>();
        assert_eq!(
            tail.value,
            value.cast(),
            "librdkafka's header layout has changed"
        );
        (
            bytes(name.cast(), tail.name_size).unwrap_or_default(),
            bytes(value, value_size),
        )
    }
}
