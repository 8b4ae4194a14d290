//! librdkafka's queues and the events that arrive on them.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::thread::{self, Thread};
use std::time::Duration;

use rdkafka::bindings as sys;

use super::list::{Entry, entries};
use super::{Client, Error, check, millis, text};

pub struct Queue {
    pub(super) ptr: *mut sys::rd_kafka_queue_t,
    /// Boxed, because librdkafka holds its address.
    waker: Option<Box<Thread>>,
    pub(super) client: Client,
}

// SAFETY: librdkafka's queues lock themselves.
unsafe impl Send for Queue {}
// SAFETY: as for `Send`.
unsafe impl Sync for Queue {}

pub enum Event<'a> {
    /// A grant or a revoke, told apart by the code.
    Rebalance(super::Code, Vec<Entry>),
    Committed(Result<(), Error>, Vec<Entry>),
    Deliveries(RawEvent<'a>),
    Error(Error),
    /// One of librdkafka's own log lines, at a syslog level.
    Log {
        level: i32,
        facility: String,
        text: String,
    },
    Other,
}

/// An event that has not been freed yet.
pub struct RawEvent<'a> {
    pub(super) ptr: *mut sys::rd_kafka_event_t,
    _queue: &'a Queue,
}

impl Queue {
    pub fn new(client: &Client) -> Self {
        // SAFETY: the client is live.
        Self::own(client, unsafe { sys::rd_kafka_queue_new(client.ptr()) })
    }

    /// The queue that the client's own events arrive on. Polling a consumer's is what tells the
    /// group that the member is alive.
    pub fn events(client: &Client) -> Self {
        // SAFETY: the client is live.
        Self::own(client, unsafe {
            // A client with no group has no consumer queue.
            match sys::rd_kafka_queue_get_consumer(client.ptr()) {
                queue if queue.is_null() => sys::rd_kafka_queue_get_main(client.ptr()),
                queue => queue,
            }
        })
    }

    /// A queue that takes the client's log lines from now on.
    pub fn log(client: &Client) -> Self {
        let queue = Self::new(client);
        // SAFETY: the client and the queue are live, and the client takes a reference of its own.
        unsafe { sys::rd_kafka_set_log_queue(client.ptr(), queue.ptr) };
        queue
    }

    pub(super) fn own(client: &Client, ptr: *mut sys::rd_kafka_queue_t) -> Self {
        assert!(!ptr.is_null(), "librdkafka has the queue");
        Self {
            ptr,
            waker: None,
            client: client.clone(),
        }
    }

    /// Unparks the calling thread whenever the queue stops being empty.
    pub fn waking_this_thread(mut self) -> Self {
        unsafe extern "C" fn wake(_: *mut sys::rd_kafka_t, thread: *mut c_void) {
            // SAFETY: the box lives until `drop` has removed this callback.
            unsafe { &*thread.cast::<Thread>() }.unpark();
        }
        let thread = Box::new(thread::current());
        let address = ptr::from_ref::<Thread>(&thread).cast_mut().cast();
        // SAFETY: the queue is live, and the callback calls nothing in librdkafka.
        unsafe { sys::rd_kafka_queue_cb_event_enable(self.ptr, Some(wake), address) };
        self.waker = Some(thread);
        self
    }

    pub fn poll(&self, timeout: Duration) -> Option<Event<'_>> {
        let event = self.poll_raw(timeout)?;
        // SAFETY: the event is live, each accessor suits its type, and what they return is copied.
        Some(unsafe {
            let partitions = || entries(sys::rd_kafka_event_topic_partition_list(event.ptr));
            match sys::rd_kafka_event_type(event.ptr) {
                sys::RD_KAFKA_EVENT_DR => Event::Deliveries(event),
                sys::RD_KAFKA_EVENT_REBALANCE => {
                    Event::Rebalance(sys::rd_kafka_event_error(event.ptr).into(), partitions())
                }
                sys::RD_KAFKA_EVENT_OFFSET_COMMIT => Event::Committed(event.result(), partitions()),
                sys::RD_KAFKA_EVENT_ERROR => {
                    event.result().err().map_or(Event::Other, Event::Error)
                }
                sys::RD_KAFKA_EVENT_LOG => {
                    let (mut facility, mut line, mut level) =
                        (ptr::null(), ptr::null(), 0 as c_int);
                    sys::rd_kafka_event_log(event.ptr, &mut facility, &mut line, &mut level);
                    Event::Log {
                        level,
                        facility: text(facility),
                        text: text(line),
                    }
                }
                _ => Event::Other,
            }
        })
    }

    pub(super) fn poll_raw(&self, timeout: Duration) -> Option<RawEvent<'_>> {
        // SAFETY: the queue is live.
        let ptr = unsafe { sys::rd_kafka_queue_poll(self.ptr, millis(timeout)) };
        (!ptr.is_null()).then(|| RawEvent { ptr, _queue: self })
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the handle is ours and its client is live. Callbacks run under the queue's lock,
        // so none is running once it has been removed.
        unsafe {
            if self.waker.is_some() {
                sys::rd_kafka_queue_cb_event_enable(self.ptr, None, ptr::null_mut());
            }
            sys::rd_kafka_queue_destroy(self.ptr);
        }
    }
}

impl RawEvent<'_> {
    pub(super) fn result(&self) -> Result<(), Error> {
        // SAFETY: the event is live, and one with an error has a text.
        unsafe {
            check(sys::rd_kafka_event_error(self.ptr)).map_err(|error| Error {
                text: text(sys::rd_kafka_event_error_string(self.ptr)),
                ..error
            })
        }
    }
}

impl Drop for RawEvent<'_> {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and nothing borrowed from it outlives it.
        unsafe { sys::rd_kafka_event_destroy(self.ptr) }
    }
}
