//! Waiting on conditions.

use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

/// How long any one wait may take. It is reached only by a test that fails.
pub const DEADLINE: Duration = Duration::from_secs(120);

/// Polls until `probe` gives a value. `what` completes the words "waiting for".
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(
            start.elapsed() < DEADLINE,
            "gave up waiting for {what} after {DEADLINE:?}"
        );
        // Quick at first, then sparing: the processes under test need the cores.
        sleep((start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(50)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// The time as Kafka stamps it.
pub fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}
