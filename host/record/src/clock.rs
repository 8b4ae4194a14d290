//! The host's clock.

use std::time::SystemTime;

/// In milliseconds since the Unix epoch.
pub fn now_ms() -> u64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed();
    elapsed.unwrap_or_default().as_millis() as u64
}

/// [`now_ms`] as Kafka has it, with a sign.
pub fn timestamp() -> i64 {
    now_ms() as i64
}
