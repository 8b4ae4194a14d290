//! Takes fetched messages off a queue in batches.

use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::ptr;

use rdkafka::bindings as sys;
use wasmill_core::{Offset, Partition};
use wasmill_record::{Record, RecordBuilder};

use super::{Client, Error, Queue, bytes, c_name, check, leader_epoch, text};

const BATCH: usize = 256;

/// A record, or news of its partition, while librdkafka still owns it.
pub struct Fetched<'a>(*const sys::rd_kafka_message_t, PhantomData<&'a Queue>);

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
                each(Fetched(message, PhantomData));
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
    #[inline]
    fn message(&self) -> &sys::rd_kafka_message_t {
        // SAFETY: the message is live for as long as this is.
        unsafe { &*self.0 }
    }

    /// Equal for messages of one partition within a batch, and cheaper than its name.
    pub fn source(&self) -> (usize, i32) {
        (self.message().rkt.addr(), self.message().partition)
    }

    pub fn partition(&self) -> Option<Partition> {
        let topic = self.message().rkt;
        // SAFETY: a message keeps its topic, and so the name, alive.
        let name = (!topic.is_null())
            .then(|| unsafe { CStr::from_ptr(sys::rd_kafka_topic_name(topic)) })?;
        Some(Partition::new(
            name.to_string_lossy(),
            self.message().partition,
        ))
    }

    pub fn offset(&self) -> Offset {
        self.message().offset
    }

    pub fn leader_epoch(&self) -> Option<i32> {
        // SAFETY: the message is live.
        leader_epoch(unsafe { sys::rd_kafka_message_leader_epoch(self.0) })
    }

    pub fn record(&self, builder: &mut RecordBuilder) -> Result<Record, Error> {
        let message = self.message();
        // SAFETY: the message is live, and owns its key, value, headers and error text. One with no
        // error is the first field of a fetched `rd_kafka_msg_t`.
        unsafe {
            check(message.err).map_err(|error| Error {
                text: text(sys::rd_kafka_message_errstr(message)),
                ..error
            })?;
            let timestamp = sys::rd_kafka_message_timestamp(message, ptr::null_mut());
            let whole = &*self.0.cast::<WholeMessage>();
            let headers = bytes(whole.headers, whole.headers_len.max(0) as usize);
            Ok(builder.fetched(
                message.offset,
                (timestamp >= 0).then_some(timestamp),
                bytes(message.key, message.key_len),
                bytes(message.payload, message.len),
                headers.unwrap_or_default(),
            ))
        }
    }
}

/// How librdkafka's `rd_kafka_msg_t` begins, in the one version that Cargo.toml allows.
///
/// Its API for headers allocates even when there are none, cuts a name at a NUL, and gives up on
/// more than 100,000. So they are taken from here, unparsed.
#[repr(C)]
struct WholeMessage {
    public: sys::rd_kafka_message_t,
    link: [*const c_void; 2],
    flags: c_int,
    timestamp_type: c_int,
    timestamp: i64,
    parsed_headers: *const c_void,
    status: c_int,
    broker: i32,
    headers_len: i32,
    headers: *const c_void,
}
