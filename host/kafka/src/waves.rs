//! When to hand the producer more messages.
//!
//! An idempotent producer has one full request in flight for each partition. While a partition's
//! next messages have lingered their time behind such a request, librdkafka's thread spins, which
//! can cost more CPU than all the real work. So messages go in waves: for as long as the first of a
//! wave lingers, and then not until the wave is answered. They could not have left sooner anyway.

use std::time::{Duration, Instant};

/// The longest that one slow partition holds up the others' messages.
const LONGEST_WAVE: Duration = Duration::from_millis(100);

pub struct Waves {
    linger: Duration,
    began: Instant,
    pub unanswered: usize,
}

impl Waves {
    pub fn new(linger: Duration, now: Instant) -> Self {
        Self {
            linger,
            began: now,
            unanswered: 0,
        }
    }

    /// If messages should wait now: until when, unless every answer comes first.
    pub fn closed_until(&mut self, now: Instant) -> Option<Instant> {
        let end = self.began + self.linger + LONGEST_WAVE;
        if self.unanswered == 0 || now >= end {
            self.began = now;
        }
        (now > self.began + self.linger).then_some(end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wave_closes_after_the_linger_and_opens_on_its_answers_or_at_its_deadline() {
        let start = Instant::now();
        let at = |ms| start + Duration::from_millis(ms);
        let mut waves = Waves::new(Duration::from_millis(5), start);
        waves.unanswered = 1;
        assert_eq!(waves.closed_until(at(5)), None);
        assert_eq!(waves.closed_until(at(6)), Some(at(105)));
        assert_eq!(waves.closed_until(at(105)), None);
        assert_eq!(waves.closed_until(at(111)), Some(at(210)));
        waves.unanswered = 0;
        assert_eq!(waves.closed_until(at(112)), None);
    }
}
