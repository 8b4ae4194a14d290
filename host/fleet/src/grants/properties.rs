//! Which of librdkafka's properties a tenant may choose.

use anyhow::{Result, ensure};
use wasmill_kafka::properties::is_for_registry;
use wasmill_runtime::manifest::Properties;

/// None of these changes the broker or the login, loads code, reads a file or raises a bound on
/// the host's memory. librdkafka gains properties with each release, so this lists what is safe.
const TUNING: [&str; 15] = [
    "batch.num.messages",
    "batch.size",
    "compression.codec",
    "compression.type",
    "fetch.min.bytes",
    "group.protocol",
    "group.remote.assignor",
    "heartbeat.interval.ms",
    "linger.ms",
    "max.poll.interval.ms",
    "partition.assignment.strategy",
    "partitioner",
    "queue.buffering.max.ms",
    "session.timeout.ms",
    "transaction.timeout.ms",
];

/// How the names start of the properties that reach a cluster and log in to it.
const LOGIN: [&str; 12] = [
    "bootstrap.servers",
    "broker.address.",
    "client.",
    "debug",
    "enable.sasl.",
    "enable.ssl.",
    "https.",
    "metadata.broker.list",
    "sasl.",
    "security.protocol",
    "socket.",
    "ssl.",
];

/// Heartbeats cost the host time that no quota counts.
const QUICKEST_HEARTBEAT_MS: u64 = 100;

/// Whether the property is the deployer's own, to use and never to store.
pub fn is_login(name: &str) -> bool {
    name == Properties::FILE
        || is_for_registry(name)
        || LOGIN.iter().any(|start| name.starts_with(start))
}

pub fn check(name: &str, value: &str) -> Result<()> {
    ensure!(
        TUNING.contains(&name),
        "a deployed manifest cannot set the Kafka property `{name}`; it may set {}",
        TUNING.join(", ")
    );
    ensure!(
        name != "heartbeat.interval.ms"
            || (value.parse()).is_ok_and(|ms: u64| ms >= QUICKEST_HEARTBEAT_MS),
        "the Kafka property `{name}` must be a number from {QUICKEST_HEARTBEAT_MS}"
    );
    Ok(())
}
