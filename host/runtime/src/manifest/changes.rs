//! Which changes to a manifest a running pipeline can take in a swap.

use super::{Manifest, Processing};

impl Manifest {
    /// What differs in `next` and needs a restart, because the clients, the topics or the lanes
    /// were set up by it. If nothing does, a swap can carry all the changes.
    pub fn restart_keys(&self, next: &Manifest) -> Vec<&'static str> {
        let own = &self.processing;
        // Whatever is not named here needs a restart.
        let processing = Processing {
            concurrency: own.concurrency,
            drain: own.drain,
            batch_records: own.batch_records,
            batch_bytes: own.batch_bytes,
            batch_wait: own.batch_wait,
            ..next.processing.clone()
        };
        let keys = [
            ("name", self.name == next.name),
            ("[input]", self.input == next.input),
            ("[output]", self.output == next.output),
            ("[processing]", *own == processing),
            (
                "[retry] on-failure",
                self.retry.on_failure == next.retry.on_failure,
            ),
            ("[allow] state", self.allow.state == next.allow.state),
            ("[state]", self.state == next.state),
            // The changelog was checked for entries of this size.
            (
                "[limits] state-key",
                !self.allow.state || self.limits.state_key == next.limits.state_key,
            ),
            ("[kafka]", self.kafka == next.kafka),
        ];
        let changed = keys.into_iter().filter(|(_, is_same)| !is_same);
        changed.map(|(key, _)| key).collect()
    }
}
