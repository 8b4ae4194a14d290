//! The records of a workload, and the proof that all of them came out.

use std::sync::LazyLock;

use wasmill_e2e::{Kafka, Record, Topic, number, unique};

const KEYS: u64 = 10_000;
const DIGITS: usize = 10;

/// Values are cut from this, so that they compress no better than real ones.
static TEXT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..1 << 20).map(|_| rng.alphabetic() as u8).collect()
});

#[derive(Clone, Copy)]
pub struct Load {
    pub records: u64,
    pub value_bytes: usize,
    pub partitions: i32,
    /// One record in this many has a key of its own, and tells the puppet to wait 100 ms.
    pub slow_every: Option<u64>,
}

impl Load {
    /// A new topic that holds the records.
    pub fn fill(&self, kafka: &Kafka) -> Topic {
        let topic = kafka.create_topic(&unique("input"), self.partitions, &[]);
        topic.send((0..self.records).map(|n| self.record(n)));
        topic
    }

    fn is_slow(&self, n: u64) -> bool {
        self.slow_every.is_some_and(|every| n.is_multiple_of(every))
    }

    fn record(&self, n: u64) -> Record {
        let start = n as usize * self.value_bytes % (TEXT.len() - self.value_bytes);
        let text = &TEXT[start..][..self.value_bytes - DIGITS];
        let value = [format!("{n:0DIGITS$}").as_bytes(), text].concat();
        match self.is_slow(n) {
            true => Record::new(format!("slow-{n}"), value).with_header("do", "sleep=100"),
            false => Record::new(format!("key-{}", n % KEYS), value),
        }
    }

    /// Panics unless the topic has each record once, intact and in its key's order. Returns when
    /// each one arrived.
    pub fn verify(&self, output: &Topic) -> Vec<i64> {
        let mut check = Check::new(self);
        let mut arrivals = Vec::new();
        output.for_each(|mut stored| {
            arrivals.extend(stored.record.timestamp.take());
            check.next(&stored);
        });
        check.finish();
        arrivals
    }
}

/// Records a second, leaving out the first quarter. Outputs pile up while the producer waits for
/// its id, and then arrive at once, which would flatter the rate.
pub fn steady_rate(mut arrivals_ms: Vec<i64>) -> f64 {
    arrivals_ms.sort_unstable();
    let (start, end) = (
        arrivals_ms[arrivals_ms.len() / 4],
        arrivals_ms[arrivals_ms.len() - 1],
    );
    assert!(end > start, "the run was too short to time; raise --scale");
    let records = arrivals_ms.iter().filter(|&&time| time > start).count();
    records as f64 * 1000.0 / (end - start) as f64
}

/// Judges records as they pass: a history of millions would not fit beside what is measured.
struct Check<'a> {
    load: &'a Load,
    seen: Vec<bool>,
}

impl<'a> Check<'a> {
    fn new(load: &'a Load) -> Self {
        Self {
            load,
            seen: vec![false; load.records as usize],
        }
    }

    fn next(&mut self, record: &Record) {
        let n = number(record);
        assert_eq!(*record, self.load.record(n), "record {n} changed");
        assert!(!self.seen[n as usize], "record {n} came out twice");
        self.seen[n as usize] = true;
        if let Some(previous) = n.checked_sub(KEYS).filter(|_| !self.load.is_slow(n)) {
            assert!(
                self.seen[previous as usize],
                "record {n} overtook {previous}"
            );
        }
    }

    fn finish(self) {
        assert_eq!(
            self.seen.iter().position(|seen| !seen),
            None,
            "a record is missing"
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(damage: impl FnOnce(&mut Vec<Record>)) {
        let load = Load {
            records: 2 * KEYS,
            value_bytes: 100,
            partitions: 1,
            slow_every: Some(1000),
        };
        let mut records = (0..load.records).map(|n| load.record(n)).collect();
        damage(&mut records);
        let mut check = Check::new(&load);
        records.iter().for_each(|record| check.next(record));
        check.finish();
    }

    #[test]
    fn a_burst_at_the_start_does_not_raise_the_rate() {
        let one_per_ms = (0..1000).map(|time| time.max(200));
        assert_eq!(steady_rate(one_per_ms.collect()), 1000.0);
    }

    #[test]
    fn records_of_different_keys_may_swap() {
        check(|records| records.swap(1, 2));
    }

    #[test]
    #[should_panic(expected = "overtook")]
    fn catches_a_swap_within_a_key() {
        check(|records| records.swap(1, 1 + KEYS as usize));
    }

    #[test]
    #[should_panic(expected = "missing")]
    fn catches_a_lost_record() {
        check(|records| drop(records.pop()));
    }

    #[test]
    #[should_panic(expected = "twice")]
    fn catches_a_duplicate() {
        check(|records| records.push(records[1].clone()));
    }

    #[test]
    #[should_panic(expected = "changed")]
    fn catches_a_changed_value() {
        check(|records| records[1].value.as_mut().unwrap()[50] ^= 1);
    }
}
