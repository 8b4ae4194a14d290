//! Passes librdkafka's own log on.

use tracing::{debug, warn};

/// syslog's level for warnings.
const WARNING: i32 = 4;
pub const DEBUG: i32 = 7;

pub fn forward(level: i32, facility: &str, text: &str) {
    // Every client gets all of the user's properties, and would warn of the others' ones.
    if level <= WARNING && facility != "CONFWARN" {
        warn!(target: "librdkafka", facility, "{text}");
    } else {
        debug!(target: "librdkafka", facility, "{text}");
    }
}

/// The topic that a line says has been replaced by another of its name. librdkafka then fetches on
/// from the old offset, and tells of it nowhere but in its `metadata` debug log.
pub fn recreated_topic(text: &str) -> Option<&str> {
    const UNKNOWN_ID: &str = "AAAAAAAAAAAAAAAAAAAAAA";
    let (before, ids) = text.split_once(" changed id from ")?;
    let (_, topic) = before.rsplit_once("Topic ")?;
    (!ids.contains(UNKNOWN_ID)).then_some(topic)
}

/// The topic that a line says a transaction may not write to. Its messages are only purged.
pub fn forbidden_topic(text: &str) -> Option<&str> {
    let (_, rest) = text.split_once("Failed to add partition \"")?;
    let (topic, reason) = rest.split_once('"')?;
    reason.contains("Topic authorization").then_some(topic)
}

/// Whether a line says that the coordinator does not know KIP-848. librdkafka then waits for good,
/// and tells of it nowhere but in its `cgrp` debug log.
pub fn lacks_kip_848(text: &str) -> bool {
    text.contains("ConsumerGroupHeartbeatRequest not supported by broker")
}

/// A line without the `[thrd:NAME]: ` that it starts with.
pub fn without_thread(text: &str) -> &str {
    text.split_once("]: ").map_or(text, |(_, rest)| rest)
}
