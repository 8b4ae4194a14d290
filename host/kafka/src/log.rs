//! Passes librdkafka's own log on.

use tracing::{debug, warn};

/// syslog's level for warnings.
const WARNING: i32 = 4;

pub fn forward(level: i32, facility: &str, text: &str) {
    // Every client gets all of the user's properties, and would warn of the others' ones.
    if level <= WARNING && facility != "CONFWARN" {
        warn!(target: "librdkafka", facility, "{text}");
    } else {
        debug!(target: "librdkafka", facility, "{text}");
    }
}
