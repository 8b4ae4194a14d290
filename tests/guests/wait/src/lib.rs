//! Waits 10 ms, as a call to another service might, then forwards.

use std::time::Duration;

wasmill_sdk::handler!(|_| {
    std::thread::sleep(Duration::from_millis(10));
    Ok(wasmill_sdk::Verdict::Forward)
});
