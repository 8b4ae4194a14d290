//! What the driver notes for operators as records pass: latencies, hot keys and recent errors.
//!
//! It works by the run or on a sample, so that a busy pipeline pays next to nothing for a record.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use wasmill_core::{CallResult, Offset, Partition, Ticket};
use wasmill_record::Record;
use wasmill_sandbox::Call;

use super::Live;
use super::flood::gist;
use super::sampler::Sampler;
use crate::outputs::dead_letter::Fault;
use crate::status::{HotKey, KEY_BYTES, Latency, RecentError, show_key};

const KEY_SAMPLES: usize = 1024;
const KEY_MEMORY: Duration = Duration::from_secs(60);
/// A key that was sampled less often may just have been lucky.
const HOT_SAMPLES: u32 = 5;
const MOST_HOT_KEYS: usize = 8;
const MOST_ERRORS: usize = 10;

pub struct Watch {
    pub latency: Latency,
    /// Newest first, each with its gist.
    errors: VecDeque<(String, RecentError)>,
    calls: Sampler,
    /// Oldest first.
    keys: VecDeque<KeySample>,
    messages: Sampler,
    /// For each sampled message on its way, its input's timestamp and its weight.
    timed: HashMap<usize, (i64, u64)>,
}

#[derive(Clone, Copy, Default)]
pub struct Timing {
    pub took: Duration,
    /// How long the run took until a call turned out slow, and how many it had finished.
    pub before_slow: Option<(Duration, usize)>,
}

struct KeySample {
    at: Instant,
    weight: u64,
    key: Option<Box<[u8]>>,
}

impl Watch {
    pub fn new(now: Instant) -> Self {
        Self {
            latency: Latency::default(),
            errors: VecDeque::new(),
            calls: Sampler::new(fastrand::u64(..), now),
            keys: VecDeque::new(),
            messages: Sampler::new(fastrand::u64(..), now),
            timed: HashMap::default(),
        }
    }

    pub fn set_time(&mut self, now: Instant) {
        self.calls.set_time(now);
        self.messages.set_time(now);
    }

    /// A run's calls are timed together, and each is taken to have lasted as long, but for a slow
    /// one. `calls` leaves out those before that.
    pub fn time_calls(&mut self, timing: Timing, calls: usize) {
        let early = timing.before_slow.unwrap_or_default();
        for (took, calls) in [early, (timing.took - early.0, calls)] {
            if calls > 0 {
                let each = took.as_secs_f64() / calls as f64;
                self.latency.call.observe(each, calls as u64);
            }
        }
    }

    /// A run has ended with these last results. Returns the calls that did not succeed.
    pub fn note_done<'a>(
        &mut self,
        calls: &'a [Call],
        timing: Timing,
        done: &[CallResult<Live>],
        now: Instant,
    ) -> &'a [Call] {
        let early = timing.before_slow.map_or(0, |(_, count)| count);
        self.calls.pass(early + done.len(), |index, weight| {
            let record = &calls[index].record;
            if self.keys.len() == KEY_SAMPLES {
                self.keys.pop_front();
            }
            let key = (record.key()).map(|key| key[..key.len().min(KEY_BYTES + 1)].into());
            self.keys.push_back(KeySample {
                at: now,
                weight,
                key,
            });
            // With no output to wait for, this is its end.
            let result = index.checked_sub(early).map(|index| &done[index]);
            if let (Some(Ok(effects)), Some(timestamp)) = (result, record.timestamp())
                && effects.count == 0
            {
                self.latency.end_to_end.observe(age(timestamp), weight);
            }
        });
        &calls[early + done.len()..]
    }

    /// Returns whether the message is timed, and so must be told to [`Watch::note_answer`].
    #[inline]
    pub fn note_sent(&mut self, Ticket(ticket): Ticket, input: &Record) -> bool {
        let mut is_timed = false;
        self.messages.pass(1, |_, weight| {
            if let Some(timestamp) = input.timestamp() {
                self.timed.insert(ticket, (timestamp, weight));
                is_timed = true;
            }
        });
        is_timed
    }

    pub fn note_answer(&mut self, Ticket(ticket): Ticket, acknowledged: bool) {
        if let Some((timestamp, weight)) = self.timed.remove(&ticket).filter(|_| acknowledged) {
            self.latency.end_to_end.observe(age(timestamp), weight);
        }
    }

    pub fn note_error(
        &mut self,
        (partition, offset): (&Partition, Option<Offset>),
        key: Option<&[u8]>,
        fault: &Fault,
    ) {
        let gist = gist(fault.cause, &fault.message);
        let alike = self.errors.iter().position(|(other, _)| *other == gist);
        let earlier = alike.and_then(|at| self.errors.remove(at));
        let error = RecentError {
            time_ms: wasmill_record::timestamp(),
            topic: partition.topic.to_string(),
            partition: partition.index,
            offset,
            key: key.map(show_key),
            cause: fault.cause,
            message: Some(fault.message.clone()),
            count: 1 + earlier.map_or(0, |(_, error)| error.count),
        };
        self.errors.push_front((gist, error));
        self.errors.truncate(MOST_ERRORS);
    }

    pub fn errors(&self) -> Vec<RecentError> {
        self.errors.iter().map(|(_, error)| error.clone()).collect()
    }

    pub fn hot_keys(&self, now: Instant) -> Vec<HotKey> {
        let (mut tally, mut total) = (HashMap::<&[u8], (u64, u32)>::default(), 0);
        for sample in self
            .keys
            .iter()
            .filter(|sample| now < sample.at + KEY_MEMORY)
        {
            total += sample.weight;
            if let Some(key) = &sample.key {
                let (weight, samples) = tally.entry(key).or_default();
                (*weight, *samples) = (*weight + sample.weight, *samples + 1);
            }
        }
        tally.retain(|_, (_, samples)| *samples >= HOT_SAMPLES);
        let mut hot: Vec<_> = tally.into_iter().collect();
        hot.sort_unstable_by_key(|&(key, (weight, _))| (std::cmp::Reverse(weight), key));
        let show = |(key, (weight, _))| HotKey {
            key: Some(show_key(key)),
            share: weight as f64 / total as f64,
        };
        hot.into_iter().take(MOST_HOT_KEYS).map(show).collect()
    }
}

/// In seconds. A producer's clock may be ahead of ours.
pub fn age(timestamp_ms: i64) -> f64 {
    let now = jiff::Timestamp::now().as_duration().as_secs_f64();
    (now - timestamp_ms as f64 / 1000.0).max(0.0)
}
