//! Picks a few hundred of each second's items, however many there are, and all while they are few.

use std::time::{Duration, Instant};

const PER_SECOND: u64 = 200;
const SECOND: Duration = Duration::from_secs(1);

pub struct Sampler {
    /// The items that the next pick stands for, itself included, and how many are still to come.
    weight: u64,
    left: u64,
    second_began: Instant,
    this_second: u64,
    last_second: u64,
    rng: fastrand::Rng,
}

impl Sampler {
    pub fn new(seed: u64, now: Instant) -> Self {
        Self {
            weight: 1,
            left: 1,
            second_began: now,
            this_second: 0,
            last_second: 0,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn set_time(&mut self, now: Instant) {
        if now >= self.second_began + SECOND {
            let seconds = (now - self.second_began).as_secs();
            self.last_second = std::mem::take(&mut self.this_second) / seconds;
            self.second_began = now;
            // Or the gap that suited a flood would outlast it by hours.
            self.weight -= self.left - 1;
            self.left = 1;
        }
    }

    /// Lets `count` items pass. Gives `picked` the index and the weight of each that it picks.
    #[inline]
    pub fn pass(&mut self, count: usize, mut picked: impl FnMut(usize, u64)) {
        let mut unseen = count as u64;
        while self.left <= unseen {
            unseen -= self.left;
            picked(count - unseen as usize - 1, self.weight);
            self.choose_next();
        }
        self.left -= unseen;
    }

    /// At random, so that keys which come in turns are all seen.
    #[cold]
    fn choose_next(&mut self) {
        self.this_second += self.weight;
        let gap = self.this_second.max(self.last_second) / PER_SECOND;
        self.weight = self.rng.u64(1..=(2 * gap).max(1));
        self.left = self.weight;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_costs_few_picks_that_stand_for_it_all_and_a_trickle_is_picked_whole() {
        let start = Instant::now();
        let mut sampler = Sampler::new(1, start);
        let (mut picks, mut weights) = (0, [0; 2]);
        for millis in 0..10_000 {
            sampler.set_time(start + Duration::from_millis(millis));
            sampler.pass(1000, |index, weight| {
                picks += 1;
                weights[index % 2] += weight;
            });
        }
        assert!(picks < 5000, "{picks}");
        assert!(
            weights.iter().all(|w| w.abs_diff(5_000_000) < 500_000),
            "{weights:?}"
        );

        let mut trickle = Vec::new();
        for second in 100..110 {
            sampler.set_time(start + Duration::from_secs(second));
            sampler.pass(1, |_, weight| trickle.push(weight));
        }
        assert_eq!(trickle.len(), 10);
        assert_eq!(weights.iter().chain(&trickle).sum::<u64>(), 10_000_010);
    }
}
