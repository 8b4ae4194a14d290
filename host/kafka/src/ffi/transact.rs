//! A transactional producer's calls, which all wait for a broker.

use std::ffi::{c_char, c_int, c_void};
use std::ops::RangeInclusive;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::error::KafkaResult;
use rdkafka::types::RDKafkaType;
use rdkafka::{ClientConfig, ClientContext};
use sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR;

use super::{Client, Error, List, millis, take_error};

/// The API keys from AddPartitionsToTxn to TxnOffsetCommit.
const TRANSACTIONAL_REQUESTS: RangeInclusive<i16> = 24..=28;

unsafe extern "C" {
    /// Not in librdkafka's public header, which has no way to end a call that waits. It is declared
    /// in `rdkafka_txnmgr.h`, and can be reached because the library is linked statically.
    fn rd_kafka_txn_set_fatal_error(
        client: *mut sys::rd_kafka_t,
        take_lock: c_int,
        error: sys::rd_kafka_resp_err_t,
        format: *const c_char,
        ...
    );
}

/// Notes when a transactional request ends without a response. librdkafka then sends it again, and
/// says nothing, while the first copy may still be on its way.
#[derive(Default)]
pub struct Strays(AtomicBool);

impl ClientContext for Strays {}

/// Who a member was, and in which generation of its group, at one moment.
pub struct Generation(NonNull<sys::rd_kafka_consumer_group_metadata_t>);

// SAFETY: it is plain data, which nothing changes and no client points to.
unsafe impl Send for Generation {}
// SAFETY: as for `Send`.
unsafe impl Sync for Generation {}

impl Generation {
    pub fn id(&self) -> i32 {
        // SAFETY: it is live.
        unsafe { sys::rd_kafka_consumer_group_metadata_generation_id(self.0.as_ptr()) }
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        // SAFETY: it is ours, and librdkafka copies any that it keeps.
        unsafe { sys::rd_kafka_consumer_group_metadata_destroy(self.0.as_ptr()) }
    }
}

/// The crate's own producer leaves no way to add an interceptor.
pub fn transactional(config: &ClientConfig) -> KafkaResult<rdkafka::client::Client<Strays>> {
    let native = config.create_native_config()?;
    // SAFETY: the configuration is live, and copies the name.
    unsafe {
        let events = sys::RD_KAFKA_EVENT_DR | sys::RD_KAFKA_EVENT_ERROR;
        sys::rd_kafka_conf_set_events(native.ptr(), events);
        let (name, opaque) = (c"strays".as_ptr(), ptr::null_mut());
        sys::rd_kafka_conf_interceptor_add_on_new(native.ptr(), name, Some(on_new), opaque);
    }
    let kind = RDKafkaType::RD_KAFKA_PRODUCER;
    rdkafka::client::Client::new(config, native, kind, Strays::default())
}

impl Client {
    /// Whether a request of this producer may yet reach the broker, in a later transaction.
    pub fn has_strays(&self) -> bool {
        matches!(self, Self::Transactional(client) if client.context().0.load(Ordering::SeqCst))
    }

    /// A consumer's present generation, unless it has none. It waits for librdkafka's thread only.
    pub fn generation(&self) -> Option<Generation> {
        // SAFETY: the client is live, and the result is null or ours.
        let read = unsafe { sys::rd_kafka_consumer_group_metadata(self.ptr()) };
        // The broker would take a lower one for an outsider's, and might not check it.
        Some(Generation(NonNull::new(read)?)).filter(|generation| generation.id() > 0)
    }

    /// Waits until some broker has answered.
    pub fn await_broker(&self, timeout: Duration) {
        // SAFETY: the client is live, and the id is null or ours to free.
        unsafe {
            let id = sys::rd_kafka_clusterid(self.ptr(), millis(timeout));
            sys::rd_kafka_mem_free(self.ptr(), id.cast());
        }
    }

    /// Fences every earlier producer with the same id, and ends its transaction. After a timeout,
    /// calling again resumes.
    pub fn init_transactions(&self, timeout: Duration) -> Result<(), Error> {
        // SAFETY: the client is live, and the error is ours.
        unsafe { take_error(sys::rd_kafka_init_transactions(self.ptr(), millis(timeout))) }
    }

    /// The broker hears nothing of it until something is sent.
    pub fn begin_transaction(&self) -> Result<(), Error> {
        // SAFETY: the client is live, and the error is ours.
        unsafe { take_error(sys::rd_kafka_begin_transaction(self.ptr())) }
    }

    pub fn add_commits(
        &self,
        list: &List,
        generation: &Generation,
        timeout: Duration,
    ) -> Result<(), Error> {
        // SAFETY: the client is live, and copies the list and the generation. The error is ours.
        unsafe {
            take_error(sys::rd_kafka_send_offsets_to_transaction(
                self.ptr(),
                list.ptr(),
                generation.0.as_ptr(),
                millis(timeout),
            ))
        }
    }

    /// Fails the transactional call that another thread is in, and every later one.
    pub fn abandon_transactions(&self) {
        let error = sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR__TIMED_OUT;
        let reason = c"closing a replaced producer, whose last call never ended";
        // SAFETY: the client is live, and the reason has no placeholder. librdkafka allows this on
        // any thread that does not hold the client's lock, and in any state.
        unsafe { rd_kafka_txn_set_fatal_error(self.ptr(), 1, error, reason.as_ptr()) }
    }

    /// Another thread must poll the delivery reports meanwhile.
    pub fn commit_transaction(&self, timeout: Duration) -> Result<(), Error> {
        // SAFETY: the client is live, and the error is ours.
        unsafe {
            take_error(sys::rd_kafka_commit_transaction(
                self.ptr(),
                millis(timeout),
            ))
        }
    }
}

unsafe extern "C" fn on_new(
    client: *mut sys::rd_kafka_t,
    _: *const sys::rd_kafka_conf_t,
    opaque: *mut c_void,
    _: *mut c_char,
    _: usize,
) -> sys::rd_kafka_resp_err_t {
    // SAFETY: the client is being made, which is when interceptors may be added.
    unsafe {
        let name = c"strays".as_ptr();
        sys::rd_kafka_interceptor_add_on_response_received(client, name, Some(on_response), opaque)
    }
}

/// librdkafka calls this at the end of each try of each request, before it acts on the result.
unsafe extern "C" fn on_response(
    client: *mut sys::rd_kafka_t,
    _socket: c_int,
    _broker_name: *const c_char,
    _broker: i32,
    api_key: i16,
    _api_version: i16,
    _correlation: i32,
    _size: usize,
    _round_trip: i64,
    error: sys::rd_kafka_resp_err_t,
    _: *mut c_void,
) -> sys::rd_kafka_resp_err_t {
    if error != NO_ERROR && TRANSACTIONAL_REQUESTS.contains(&api_key) {
        // SAFETY: the crate makes the context the client's opaque, and drops it after the client.
        let strays = unsafe { &*sys::rd_kafka_opaque(client).cast::<Strays>() };
        strays.0.store(true, Ordering::SeqCst);
    }
    NO_ERROR
}
