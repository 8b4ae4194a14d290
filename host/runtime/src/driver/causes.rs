//! Says how the pipeline stands, and why work waits.

use std::time::{Duration, Instant};

use tracing::warn;

use super::Driver;
use super::stalls::own_stalls;
use crate::{Reason, Stall, State, Status, Totals};

/// How long a trouble is named after it was last seen. Clients report failures, not recoveries.
const MEMORY: Duration = Duration::from_secs(10);
const MOST_TROUBLES: usize = 5;

#[derive(Default)]
pub struct Causes {
    /// Oldest first.
    troubles: Vec<(String, Instant)>,
    /// Those of them that are stalls, one for each reason.
    stalls: Vec<(Stall, Instant)>,
}

impl Causes {
    pub fn stalls(&self, now: Instant) -> impl Iterator<Item = &Stall> {
        let recent = self.stalls.iter().filter(move |(_, at)| now < *at + MEMORY);
        recent.map(|(stall, _)| stall)
    }
}

impl Driver {
    /// Notes something that keeps work waiting for now, and logs it unless it is known.
    pub(super) fn trouble(&mut self, text: String) {
        let troubles = &mut self.causes.troubles;
        troubles.retain(|(_, at)| self.now < *at + MEMORY);
        let known = troubles.extract_if(.., |(known, _)| *known == text).count() > 0;
        if !known && self.flood.admits("trouble", &text) {
            warn!("{text}");
        }
        if troubles.len() == MOST_TROUBLES {
            troubles.remove(0);
        }
        troubles.push((text, self.now));
    }

    /// A trouble for a reason that has a name.
    pub(super) fn stall(&mut self, reason: Reason, text: String) {
        let stalls = &mut self.causes.stalls;
        stalls.retain(|(stall, _)| stall.reason != reason);
        stalls.push((reason.because(&text), self.now));
        self.trouble(text);
    }

    pub(super) fn status(&self) -> Status {
        let core = self.core.status();
        let stalls = self.pipeline_stalls(&core);
        let mut handler_metrics = String::new();
        self.calls.handler().encode_metrics(&mut handler_metrics);
        let mut status = Status {
            name: self.name.clone(),
            state: match core {
                _ if core.stopping => State::Stopping,
                _ if core.paused => State::Paused,
                _ if core.joined => State::Running,
                _ => State::Starting,
            },
            healthy: !core.stalled,
            ready: core.joined,
            holding: core.hold.is_some(),
            component: Some(self.calls.handler().component().digest().into()),
            causes: self.explain(&core, &stalls),
            backlog: core.partitions.iter().filter_map(|p| p.backlog).sum(),
            errors: self.watch.errors(),
            hot_keys: self.watch.hot_keys(self.now),
            latency: self.watch.latency.clone(),
            calls_in_flight: core.calls_in_flight,
            outputs_in_flight: core.outputs_in_flight,
            buffered_bytes: core.buffered_bytes,
            partitions: self.describe_partitions(core, &stalls),
            stalls,
            totals: Totals {
                core: self.core.counters().clone(),
                ..self.totals.clone()
            },
            handler_metrics,
        };
        self.show_state(&mut status);
        status
    }

    fn explain(&self, core: &wasmill_core::Status, stalls: &[Stall]) -> Vec<String> {
        let own = core.partitions.iter().flat_map(own_stalls);
        let stalls = stalls.iter().cloned().chain(own);
        let mut causes: Vec<_> = stalls.map(|stall| stall.detail).collect();
        for (text, at) in &self.causes.troubles {
            if self.now < *at + MEMORY && !causes.contains(text) {
                causes.push(text.clone());
            }
        }
        causes
    }
}
