//! The context of the clients whose events wasmill reads for itself.

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::KafkaError;
use rdkafka::producer::{DeliveryResult, ProducerContext};

use crate::log;

/// The crate polls such a client only while closing it. What then fails, such as a login that is
/// cut short, is no error.
pub struct Quiet;

impl ClientContext for Quiet {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, text: &str) {
        log::forward(log::DEBUG, facility, text);
    }

    fn error(&self, _: KafkaError, reason: &str) {
        log::forward(log::DEBUG, "ERROR", reason);
    }
}

impl ConsumerContext for Quiet {}

impl ProducerContext for Quiet {
    type DeliveryOpaque = ();

    fn delivery(&self, _: &DeliveryResult<'_>, (): ()) {}
}
