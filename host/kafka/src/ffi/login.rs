//! Hands tokens to clients, and asks OpenSSL what it holds against a certificate.

use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use openssl::x509::X509VerifyResult;
use rdkafka::admin::AdminClient;
use rdkafka::bindings as sys;
use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::producer::{BaseProducer, Producer as _, ProducerContext, ThreadedProducer};
use rdkafka::types::RDKafkaType;
use rdkafka::{ClientConfig, ClientContext};

use super::Quiet;

const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

/// Any kind of client.
///
/// # Safety
/// The pointer must be live for as long as the value is.
pub unsafe trait Handle: Send + Sync {
    fn raw(&self) -> *mut sys::rd_kafka_t;
}

// SAFETY: it owns its client.
unsafe impl<C: ClientContext> Handle for Client<C> {
    fn raw(&self) -> *mut sys::rd_kafka_t {
        self.native_ptr()
    }
}

// SAFETY: it owns its client.
unsafe impl Handle for BaseConsumer<Quiet> {
    fn raw(&self) -> *mut sys::rd_kafka_t {
        self.client().native_ptr()
    }
}

// SAFETY: it owns its client.
unsafe impl Handle for BaseProducer<Quiet> {
    fn raw(&self) -> *mut sys::rd_kafka_t {
        self.client().native_ptr()
    }
}

// SAFETY: it owns its client.
unsafe impl<C: ProducerContext + 'static> Handle for ThreadedProducer<C> {
    fn raw(&self) -> *mut sys::rd_kafka_t {
        self.client().native_ptr()
    }
}

// SAFETY: it owns its client.
unsafe impl<C: ClientContext> Handle for AdminClient<C> {
    fn raw(&self) -> *mut sys::rd_kafka_t {
        self.inner().native_ptr()
    }
}

/// For the client's next logins. The texts must be printable ASCII, which leaves librdkafka no
/// reason to refuse a token but that it has just expired, and then the next is due.
pub fn set_token(client: &dyn Handle, token: &str, expires: SystemTime, extensions: &[String]) {
    let (token, extensions) = (c_text(token), extensions.iter().map(|text| c_text(text)));
    let extensions = Vec::from_iter(extensions);
    let mut pointers = Vec::from_iter(extensions.iter().map(|text| text.as_ptr()));
    let expires = expires.duration_since(UNIX_EPOCH).unwrap_or_default();
    let mut reason = [0; 128];
    // SAFETY: the client is live, and copies every text. The lengths are those of the arrays.
    unsafe {
        sys::rd_kafka_oauthbearer_set_token(
            client.raw(),
            token.as_ptr(),
            expires.as_millis() as i64,
            // Only its debug log shows this. The broker takes the principal from the token.
            c"wasmill".as_ptr(),
            pointers.as_mut_ptr(),
            pointers.len(),
            reason.as_mut_ptr(),
            reason.len(),
        );
    }
}

/// The client raises an error, unless the reason is the same as the last.
pub fn set_token_failure(client: &dyn Handle, reason: &str) {
    let reason = c_text(reason);
    // SAFETY: the client is live, and copies the text.
    unsafe { sys::rd_kafka_oauthbearer_set_token_failure(client.raw(), reason.as_ptr()) };
}

fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', "")).expect("it has no NUL left")
}

#[derive(Default)]
struct FirstFault(OnceLock<X509VerifyResult>);

impl ClientContext for FirstFault {}

/// Connects once more, to learn why a broker's certificate fails. librdkafka shows that only to a
/// callback, which the crate's consumers and producers leave no way to set.
pub fn certificate_fault(config: &ClientConfig) -> Option<&'static str> {
    let mut config = config.clone();
    // It has no token, and without one it would not connect.
    config.set("security.protocol", "ssl");
    let native = config.create_native_config().ok()?;
    // SAFETY: the configuration is live.
    unsafe { sys::rd_kafka_conf_set_ssl_cert_verify_cb(native.ptr(), Some(note_fault)) };
    let kind = RDKafkaType::RD_KAFKA_PRODUCER;
    let client = Client::new(&config, native, kind, FirstFault::default()).ok()?;
    let deadline = Instant::now() + PROBE_TIMEOUT;
    while client.context().0.get().is_none() && Instant::now() < deadline {
        if (client.fetch_metadata(None, Duration::from_millis(20))).is_ok() {
            break;
        }
    }
    client.context().0.get().map(X509VerifyResult::error_string)
}

/// Lets OpenSSL's verdict on each certificate stand.
unsafe extern "C" fn note_fault(
    _: *mut sys::rd_kafka_t,
    _broker_name: *const c_char,
    _broker: i32,
    verdict: *mut c_int,
    _depth: c_int,
    _certificate: *const c_char,
    _size: usize,
    _reason: *mut c_char,
    _reason_size: usize,
    context: *mut c_void,
) -> c_int {
    // SAFETY: the verdict is OpenSSL's, and live during the call. The crate makes the context the
    // client's opaque, and drops it after the client.
    let (verdict, first) = unsafe {
        let verdict = X509VerifyResult::from_raw(*verdict);
        (verdict, &*context.cast::<FirstFault>())
    };
    if verdict != X509VerifyResult::OK {
        _ = first.0.set(verdict);
    }
    c_int::from(verdict == X509VerifyResult::OK)
}
