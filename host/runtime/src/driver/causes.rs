//! Says how the pipeline stands, and why work waits.

use std::time::{Duration, Instant};

use tracing::warn;

use super::Driver;
use crate::{State, Status, Totals};

/// How long a trouble is named after it was last seen. Clients report failures, not recoveries.
const MEMORY: Duration = Duration::from_secs(10);
const MOST_TROUBLES: usize = 5;

#[derive(Default)]
pub struct Causes {
    /// Oldest first.
    troubles: Vec<(String, Instant)>,
}

impl Driver {
    /// Notes something that keeps work waiting for now, and logs it unless it is known.
    pub(super) fn trouble(&mut self, text: String) {
        let troubles = &mut self.causes.troubles;
        troubles.retain(|(_, at)| self.now < *at + MEMORY);
        let known = troubles.extract_if(.., |(known, _)| *known == text).count() > 0;
        if !known && self.flood.admits(self.now) {
            warn!("{text}");
        }
        if troubles.len() == MOST_TROUBLES {
            troubles.remove(0);
        }
        troubles.push((text, self.now));
    }

    pub(super) fn status(&self) -> Status {
        let core = self.core.status();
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
            causes: self.explain(&core),
            calls_in_flight: core.calls_in_flight,
            outputs_in_flight: core.outputs_in_flight,
            buffered_bytes: core.buffered_bytes,
            partitions: core.partitions.into_iter().map(Into::into).collect(),
            totals: Totals {
                core: self.core.counters().clone(),
                ..self.totals.clone()
            },
            handler_metrics,
        };
        self.show_state(&mut status);
        status
    }

    fn explain(&self, core: &wasmill_core::Status) -> Vec<String> {
        let mut causes = Vec::new();
        if let Some(hold) = core.hold {
            causes.push(match hold.needs_operator {
                true => {
                    "holding: every waiting record has failed, so this may need an operator".into()
                }
                false => "holding: every call fails, so records are tried one at a time".into(),
            });
        }
        if core.outputs_full {
            causes.push("no call starts until the broker acknowledges more outputs".into());
        }
        for status in &core.partitions {
            let (blocked, retrying) = (status.blocked, status.retrying);
            let conditions = [
                (blocked > 0, format!("{blocked} blocked key(s)")),
                (
                    retrying > 0,
                    format!("{retrying} record(s) waiting to be retried"),
                ),
                (status.map_full, "a full offset map".into()),
                (status.buffer_full, "a full buffer".into()),
            ];
            let held = conditions.into_iter().filter(|(holds, _)| *holds);
            causes.extend(held.map(|(_, what)| format!("{} has {what}", status.partition)));
        }
        causes.extend(self.lateness.causes.iter().cloned());
        let recent = self
            .causes
            .troubles
            .iter()
            .filter(|(_, at)| self.now < *at + MEMORY);
        causes.extend(recent.map(|(text, _)| text.clone()));
        causes
    }
}
