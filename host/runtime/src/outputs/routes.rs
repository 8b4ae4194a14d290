//! The topics that a pipeline writes, and whether a call's outputs can go there.

use std::collections::BTreeMap;

use wasmill_kafka::{Fit, SharedLimits, TopicLimits};
use wasmill_record::{Message, Output, Outputs, Record};

use crate::manifest::{Manifest, Timestamps};

pub struct Routes {
    /// The manifest's output topics, then the one for dead letters, if there is one.
    topics: Vec<(SharedLimits, String)>,
    takes_dead_letters: bool,
    timestamps: Timestamps,
}

/// Outputs that are fit to be sent.
pub struct Weighed {
    pub bytes: usize,
    /// Only the broker can tell whether it takes one of them.
    pub doubtful: bool,
}

impl Routes {
    /// `limits` holds those of every topic that is written.
    pub fn new(
        manifest: &Manifest,
        limits: &BTreeMap<String, TopicLimits>,
        takes_dead_letters: bool,
    ) -> Self {
        let dead_letters = takes_dead_letters.then(|| manifest.dead_letter_topic());
        let written = manifest.output.topics.iter().cloned().chain(dead_letters);
        Self {
            topics: written
                .map(|topic| (SharedLimits::new(limits[&topic]), topic))
                .collect(),
            takes_dead_letters,
            timestamps: manifest.output.timestamps.unwrap_or_default(),
        }
    }

    pub fn takes_dead_letters(&self) -> bool {
        self.takes_dead_letters
    }

    pub fn topics(&self) -> &[(SharedLimits, String)] {
        &self.topics
    }

    pub fn names(&self) -> Vec<String> {
        self.topics.iter().map(|(_, topic)| topic.clone()).collect()
    }

    pub fn dead_letters(&self) -> usize {
        self.topics.len() - 1
    }

    /// The largest batch that every topic takes.
    pub fn batch_limit(&self) -> usize {
        self.topics
            .iter()
            .map(|(limits, _)| limits.get().max_bytes)
            .min()
            .unwrap_or(usize::MAX)
    }

    #[inline]
    pub fn message<'a>(&self, output: &'a Output, input: &'a Record, now_ms: i64) -> Message<'a> {
        let mut message = output.resolve(input);
        if self.timestamps == Timestamps::Now {
            let set = output.overrides.as_ref().and_then(|set| set.timestamp);
            message.timestamp = set.or(Some(now_ms));
        }
        message
    }

    /// Whether an output is sure to be small enough for a topic.
    pub fn has_room(&self, topic: usize, output: &Output, input: &Record) -> bool {
        let message = output.resolve(input);
        !matches!(
            self.topics[topic]
                .0
                .get()
                .judge(&message, message.size(), 0),
            Fit::Large
        )
    }

    /// Checks a call's outputs as a whole, so that none is written if one is sure to be refused.
    #[inline]
    pub fn weigh(&self, outputs: &Outputs, input: &Record, now_ms: i64) -> Result<Weighed, String> {
        let mut weighed = Weighed {
            bytes: 0,
            doubtful: false,
        };
        for output in outputs {
            let (limits, topic) = &self.topics[output.topic()];
            let (limits, message) = (limits.get(), self.message(output, input, now_ms));
            let (size, limit) = (message.size(), limits.max_bytes);
            weighed.bytes += size;
            match limits.judge(&message, size, now_ms) {
                Fit::Fits => {}
                Fit::NeedsKey => {
                    return Err(format!("the output has no key, and `{topic}` is compacted"));
                }
                // An input of that size got into its own topic compressed, and so may its outputs.
                Fit::Large if limits.are_known && size > limit && input.size() <= limit => {
                    return Err(format!(
                        "the output is too large: {size} bytes, and max.message.bytes of `{topic}` is {limit}"
                    ));
                }
                Fit::Large | Fit::Untimely => weighed.doubtful = true,
            }
        }
        Ok(weighed)
    }
}
