//! The parts of librdkafka that the rdkafka crate lacks, or wraps in a way that blocks, panics on
//! bytes that are not UTF-8, or costs too much per record. All of wasmill's unsafe Kafka code is
//! here, and what it exports is safe.

mod admin;
mod describe;
mod fetch;
mod group;
mod list;
mod login;
mod mock;
mod produce;
mod queue;
mod quiet;
mod simple;
mod transact;

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::producer::{BaseProducer, Producer as _};
pub use rdkafka::types::RDKafkaErrorCode as Code;

pub use admin::LogEnd;
pub use list::{Entry, List};
pub use login::{Handle, certificate_fault, set_token, set_token_failure};
pub use produce::Topic;
pub use queue::{Event, Queue};
pub use quiet::Quiet;
pub use simple::Reading;
pub use transact::{Generation, transactional};

/// A client. Whatever points into one holds a clone, so the client is destroyed last.
#[derive(Clone)]
pub enum Client {
    Consumer(Arc<BaseConsumer<Quiet>>),
    Producer(Arc<BaseProducer<Quiet>>),
    Transactional(Arc<rdkafka::client::Client<transact::Strays>>),
}

impl Client {
    fn ptr(&self) -> *mut sys::rd_kafka_t {
        match self {
            Self::Consumer(consumer) => consumer.client().native_ptr(),
            Self::Producer(producer) => producer.client().native_ptr(),
            Self::Transactional(client) => client.native_ptr(),
        }
    }

    pub fn as_consumer(&self) -> &BaseConsumer<Quiet> {
        match self {
            Self::Consumer(consumer) => consumer,
            _ => panic!("a producer was used as a consumer"),
        }
    }

    /// The error that has made the client unusable, if there is one.
    pub fn fatal_error(&self) -> Option<Error> {
        let (code, text) = match self {
            Self::Consumer(consumer) => consumer.client().fatal_error(),
            Self::Producer(producer) => producer.client().fatal_error(),
            Self::Transactional(client) => client.fatal_error(),
        }?;
        Some(Error { code, text })
    }
}

#[derive(Clone, Debug)]
pub struct Error {
    pub code: Code,
    pub text: String,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Error {}

fn check(code: sys::rd_kafka_resp_err_t) -> Result<(), Error> {
    if code == sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR {
        return Ok(());
    }
    // SAFETY: librdkafka returns a C string for any code, valid until this thread's next call.
    let text = unsafe { text(sys::rd_kafka_err2str(code)) };
    Err(Error {
        code: code.into(),
        text,
    })
}

/// # Safety
/// `error` is null, or an error that the caller owns and does not use again.
unsafe fn take_error(error: *mut sys::rd_kafka_error_t) -> Result<(), Error> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: the error is live until it is destroyed here, after its text has been copied.
    unsafe {
        let code = sys::rd_kafka_error_code(error).into();
        let text = text(sys::rd_kafka_error_string(error));
        sys::rd_kafka_error_destroy(error);
        Err(Error { code, text })
    }
}

/// # Safety
/// `string` is a live C string.
unsafe fn text(string: *const c_char) -> String {
    // SAFETY: by the caller's promise.
    unsafe { CStr::from_ptr(string) }
        .to_string_lossy()
        .into_owned()
}

/// # Safety
/// `data` is null, or points to `len` bytes that stay unchanged for `'a`.
unsafe fn bytes<'a>(data: *const c_void, len: usize) -> Option<&'a [u8]> {
    // SAFETY: by the caller's promise.
    (!data.is_null()).then(|| unsafe { std::slice::from_raw_parts(data.cast(), len) })
}

fn c_name(topic: &str) -> CString {
    CString::new(topic).expect("a topic's name has no NUL")
}

fn millis(timeout: Duration) -> c_int {
    timeout.as_millis().try_into().unwrap_or(c_int::MAX)
}

fn leader_epoch(raw: i32) -> Option<i32> {
    (raw >= 0).then_some(raw)
}
