//! Durations counted in fixed buckets, by one thread.

use serde::Serialize;

/// The buckets' upper bounds in seconds. One more bucket takes the rest.
pub const BOUNDS: [f64; 23] = [
    1e-6, 5e-6, 25e-6, 1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
    1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 600.0, 3600.0,
];

#[derive(Clone, Debug, Default, Serialize)]
pub struct Histogram {
    /// Of each bucket alone.
    pub counts: [u64; BOUNDS.len() + 1],
    pub sum: f64,
}

impl Histogram {
    /// `weight` is how many durations this one stands for.
    pub fn observe(&mut self, seconds: f64, weight: u64) {
        self.counts[BOUNDS.partition_point(|&bound| bound < seconds)] += weight;
        self.sum += seconds * weight as f64;
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Latency {
    pub call: Histogram,
    /// From a record's timestamp until the broker has acknowledged its output.
    pub end_to_end: Histogram,
}
