//! Has the allocator of a host with little to do return freed memory at once.
//!
//! It usually keeps that for a few seconds, which spares a busy pipeline a page fault for each page
//! that it fetches. But a new thread that is given such memory keeps it all resident, though it
//! may use a few bytes, and a host starts eight threads for each pipeline.

use std::time::Duration;

use mimalloc::sys::mi_option_purge_delay;
use wasmill_sandbox::Engine;

const INTERVAL: Duration = Duration::from_secs(1);
/// The CPU that tenants use in an interval, above which the host is busy.
const BUSY: Duration = Duration::from_millis(100);

pub async fn follow_load(engine: Engine) {
    let usual = mimalloc::option_get(mi_option_purge_delay);
    let (mut used, mut was_busy) = (engine.cpu_used(), true);
    loop {
        let before = std::mem::replace(&mut used, engine.cpu_used());
        let is_busy = used.saturating_sub(before) > BUSY;
        if was_busy && !is_busy {
            // With no delay, what is already waiting to be returned never would be.
            _ = tokio::task::spawn_blocking(|| mimalloc::collect(true)).await;
        }
        mimalloc::option_set(mi_option_purge_delay, if is_busy { usual } else { 0 });
        was_busy = is_busy;
        tokio::time::sleep(INTERVAL).await;
    }
}
