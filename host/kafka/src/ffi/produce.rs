//! Produces messages whose header names are bytes, and reads their delivery reports.

use std::ffi::c_void;
use std::ptr;

use rdkafka::bindings as sys;
use sys::rd_kafka_vtype_t::*;
use sys::rd_kafka_vu_s__bindgen_ty_1 as Argument;
use wasmill_record::Header;

use super::queue::RawEvent;
use super::{Client, Error, c_name, check, take_error, text};

/// A producer's handle on a topic, which spares a look-up by name for each message.
pub struct Topic {
    pub(super) ptr: *mut sys::rd_kafka_topic_t,
    client: Client,
}

// SAFETY: librdkafka's topic handles may be used from any thread.
unsafe impl Send for Topic {}

impl Topic {
    pub fn new(client: &Client, name: &str) -> Result<Self, Error> {
        let name = c_name(name);
        // SAFETY: the client is live and copies the name. Null means an error is recorded.
        unsafe {
            let ptr = sys::rd_kafka_topic_new(client.ptr(), name.as_ptr(), ptr::null_mut());
            if ptr.is_null() {
                check(sys::rd_kafka_last_error())?;
            }
            Ok(Self {
                ptr,
                client: client.clone(),
            })
        }
    }

    /// Queues a copy of the message. `token` comes back in its delivery report. With no partition,
    /// the key decides.
    pub fn produce<'a>(
        &self,
        partition: Option<i32>,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl Iterator<Item = Header<'a>>,
        timestamp: Option<i64>,
        token: usize,
    ) -> Result<(), Error> {
        let mut list: *mut sys::rd_kafka_headers_t = ptr::null_mut();
        for (name, value) in headers {
            let (value, size) = raw(value);
            // SAFETY: the list is live once made, and copies name and value by their lengths.
            unsafe {
                if list.is_null() {
                    list = sys::rd_kafka_headers_new(8);
                }
                sys::rd_kafka_header_add(
                    list,
                    name.as_ptr().cast(),
                    name.len() as isize,
                    value,
                    size as isize,
                );
            }
        }
        let memory = |bytes| {
            let (ptr, size) = raw(bytes);
            Argument {
                mem: sys::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 { ptr, size },
            }
        };
        let argument = |vtype, u| sys::rd_kafka_vu_t { vtype, u };
        let arguments = [
            argument(RD_KAFKA_VTYPE_RKT, Argument { rkt: self.ptr }),
            argument(
                RD_KAFKA_VTYPE_MSGFLAGS,
                Argument {
                    i: sys::RD_KAFKA_MSG_F_COPY,
                },
            ),
            argument(
                RD_KAFKA_VTYPE_PARTITION,
                Argument {
                    i32_: partition.unwrap_or(-1),
                },
            ),
            argument(RD_KAFKA_VTYPE_KEY, memory(key)),
            argument(RD_KAFKA_VTYPE_VALUE, memory(value)),
            // -1 is no timestamp. librdkafka turns 0 into the current time.
            argument(
                RD_KAFKA_VTYPE_TIMESTAMP,
                Argument {
                    i64_: timestamp.unwrap_or(-1),
                },
            ),
            argument(
                RD_KAFKA_VTYPE_OPAQUE,
                Argument {
                    ptr: ptr::without_provenance_mut(token),
                },
            ),
            argument(RD_KAFKA_VTYPE_HEADERS, Argument { headers: list }),
        ];
        // SAFETY: each argument has the type that its tag names, and key and value are copied.
        // The headers pass to librdkafka on success, and are still ours on failure.
        unsafe {
            let error =
                sys::rd_kafka_produceva(self.client.ptr(), arguments.as_ptr(), arguments.len());
            if !error.is_null() && !list.is_null() {
                sys::rd_kafka_headers_destroy(list);
            }
            take_error(error)
        }
    }
}

impl Drop for Topic {
    fn drop(&mut self) {
        // SAFETY: the handle is ours and its client is live.
        unsafe { sys::rd_kafka_topic_destroy(self.ptr) }
    }
}

fn raw(bytes: Option<&[u8]>) -> (*mut c_void, usize) {
    bytes.map_or((ptr::null_mut(), 0), |bytes| {
        (bytes.as_ptr().cast_mut().cast(), bytes.len())
    })
}

impl RawEvent<'_> {
    /// Shows `each` the token and the fate of every message in a delivery report. A success
    /// comes with its offset, and a failure with its topic.
    pub fn for_each_delivery(self, mut each: impl FnMut(usize, Result<i64, (String, Error)>)) {
        // SAFETY: the event is live, and owns the messages that it yields, which have topics.
        unsafe {
            while let Some(message) = sys::rd_kafka_event_message_next(self.ptr).as_ref() {
                let topic = || text(sys::rd_kafka_topic_name(message.rkt));
                each(
                    message._private.addr(),
                    check(message.err)
                        .map(|()| message.offset)
                        .map_err(|error| (topic(), error)),
                );
            }
        }
    }
}

impl Client {
    /// Drops every message that a producer holds. Requests already on the wire may still land.
    pub fn purge(&self) {
        let flags = sys::RD_KAFKA_PURGE_F_QUEUE | sys::RD_KAFKA_PURGE_F_INFLIGHT;
        // SAFETY: the client is live.
        unsafe { sys::rd_kafka_purge(self.ptr(), flags | sys::RD_KAFKA_PURGE_F_NON_BLOCKING) };
    }
}
