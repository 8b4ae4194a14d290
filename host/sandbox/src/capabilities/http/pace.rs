//! When a request may be sent: an origin's rate limit, and its `Retry-After`.

use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use http::header::RETRY_AFTER;
use http::{Response, StatusCode};
use tokio::time::{Instant, sleep_until};

use crate::{Failure, FailureKind};

/// Being throttled spends no attempt, so a delay of 0 would be a busy loop.
const MIN_DELAY: Duration = Duration::from_secs(1);
/// One mistaken header must not park a pipeline for days.
const MAX_DELAY: Duration = Duration::from_secs(600);

/// Shared by all of a handler's requests to one origin.
pub struct Pace {
    interval: Duration,
    schedule: Mutex<Schedule>,
}

struct Schedule {
    next_turn: Instant,
    paused_until: Instant,
}

impl Pace {
    pub fn new(per_second: Option<NonZeroU32>) -> Self {
        let now = Instant::now();
        Self {
            interval: per_second.map_or(Duration::ZERO, |n| Duration::from_secs(1) / n.get()),
            schedule: Mutex::new(Schedule {
                next_turn: now,
                paused_until: now,
            }),
        }
    }

    /// Waits for a request's turn, or says how far off it is if that is beyond `patience`.
    pub async fn wait(&self, patience: Duration) -> Result<(), Duration> {
        let began = Instant::now();
        loop {
            let now = Instant::now();
            let turn = {
                let mut schedule = lock(&self.schedule);
                let turn = now.max(schedule.next_turn).max(schedule.paused_until);
                if turn > now && turn - began > patience {
                    return Err(turn - now);
                }
                schedule.next_turn = turn + self.interval;
                turn
            };
            if turn == now {
                return Ok(());
            }
            sleep_until(turn).await;
            // The origin may have asked for a pause meanwhile.
            if lock(&self.schedule).paused_until <= Instant::now() {
                return Ok(());
            }
        }
    }

    pub fn pause(&self, delay: Duration) {
        let mut schedule = lock(&self.schedule);
        schedule.paused_until = schedule.paused_until.max(Instant::now() + delay);
    }
}

/// The delay that a 429 or 503 asks for, in seconds or as a date.
pub fn retry_after<B>(response: &Response<B>) -> Option<Duration> {
    let (StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) = response.status()
    else {
        return None;
    };
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    let delay = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => (httpdate::parse_http_date(text).ok()?)
            .duration_since(SystemTime::now())
            .unwrap_or_default(),
    };
    Some(delay.clamp(MIN_DELAY, MAX_DELAY))
}

/// The longest delay that any of one call's requests was told to keep.
#[derive(Clone, Default)]
pub struct Throttle(Arc<Mutex<Option<Duration>>>);

impl Throttle {
    pub fn note(&self, delay: Duration) {
        let mut longest = lock(&self.0);
        *longest = longest.max(Some(delay));
    }

    /// Blames `failure` on the throttling, if there was any and it could be the cause.
    pub fn excuse(&self, failure: &mut Failure) {
        use FailureKind::{Retry, Timeout, Trap};
        if let (delay @ Some(_), Retry | Timeout | Trap) = (*lock(&self.0), failure.kind) {
            failure.kind = FailureKind::Throttled;
            failure.retry_after = failure.retry_after.max(delay);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delay(status: u16, header: &str) -> Option<u64> {
        let response = Response::builder()
            .status(status)
            .header(RETRY_AFTER, header);
        retry_after(&response.body(()).unwrap()).map(|delay| delay.as_secs())
    }

    #[test]
    fn retry_after_is_read_as_seconds_or_a_date_and_kept_within_bounds() {
        assert_eq!(delay(429, "7"), Some(7));
        assert_eq!(delay(503, "0"), Some(1));
        assert_eq!(delay(503, "Sun, 06 Nov 1994 08:49:37 GMT"), Some(1));
        assert_eq!(delay(429, "Fri, 31 Dec 9999 23:59:59 GMT"), Some(600));
        assert_eq!(delay(429, "soon"), None);
        assert_eq!(delay(500, "7"), None);
    }
}
