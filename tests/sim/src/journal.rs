//! Keeps what happens, and turns it into a history for the checkers.

use std::collections::BTreeSet;

use wasmill_core::Commit;
use wasmill_guarantees::{self as guarantees, Disruption, Event, History, Input};

use crate::Outcome;
use crate::records::Handle;
use crate::world::World;

/// Adds a line to the trace. Its arguments cost nothing when there is none.
macro_rules! trace {
    ($world:expr, $($line:tt)*) => {
        if $world.journal.trace.is_some() {
            let line = format!("{:10.6}  {}\n", $world.now.as_secs_f64(), format_args!($($line)*));
            $world.journal.trace.get_or_insert_default().push_str(&line);
        }
    };
}
pub(crate) use trace;

#[derive(Default)]
pub struct Journal {
    notes: Vec<Note>,
    findings: Vec<String>,
    pub reached: BTreeSet<&'static str>,
    pub trace: Option<String>,
}

/// What a note means depends on the logs as they are at the end.
enum Note {
    Event(Event),
    About(Handle, Event),
    Stored(usize, Commit),
}

impl Journal {
    pub fn note(&mut self, event: Event) {
        self.notes.push(Note::Event(event));
    }

    pub fn note_about(&mut self, record: Handle, event: Event) {
        self.notes.push(Note::About(record, event));
    }

    pub fn note_stored(&mut self, partition: usize, commit: Commit) {
        self.notes.push(Note::Stored(partition, commit));
    }

    /// Notes a measurement, if it can matter to the verdict.
    pub fn measure(&mut self, what: &'static str, used: usize, limit: usize) {
        if used >= limit {
            let (used, limit) = (used as u64, limit as u64);
            self.note(Event::Sampled { what, used, limit });
        }
    }

    /// Notes a fault under which the promises allow more.
    pub fn disrupt(&mut self, disruption: Disruption, what: &'static str) {
        if self.reached.insert(what) {
            self.note(Event::Disrupted(disruption));
        }
    }

    /// Notes a breach of the rules between the core and its driver, which ends the run.
    pub fn find(&mut self, finding: String) {
        self.findings.push(finding);
    }

    pub fn has_findings(&self) -> bool {
        !self.findings.is_empty()
    }
}

impl World {
    pub fn judge(mut self) -> Outcome {
        let history = self.history();
        let Journal {
            mut findings,
            mut reached,
            trace,
            ..
        } = self.journal;
        findings.extend(history.violations().iter().map(ToString::to_string));
        let disrupts = |event: &Event| matches!(event, Event::Disrupted(_));
        if reached.contains("revoke") && !history.events.iter().any(disrupts) {
            reached.insert("rebalance with no repeat allowed");
        }
        Outcome {
            findings,
            reached,
            trace: trace.unwrap_or_default(),
        }
    }

    fn history(&mut self) -> History {
        let inputs = self.records.iter().filter(|record| !record.excused);
        let inputs = inputs.map(|record| Input {
            outputs: record.outputs,
            ..Input::new(
                record.id(),
                guarantees::Record {
                    key: record.key.map(|key| vec![key]),
                    ..Default::default()
                },
            )
        });
        let events = self.journal.notes.drain(..).filter_map(|note| match note {
            Note::Event(event) => Some(event),
            Note::About(handle, mut event) => {
                let is_input = !handle.premature && !self.records[handle.serial].excused;
                // Later counts build on it all the same.
                if let Event::Counted { id, .. } = &mut event {
                    id.take_if(|_| !is_input);
                    return Some(event);
                }
                is_input.then_some(event)
            }
            Note::Stored(partition, commit) => {
                let (offset, done) = self.logs[partition].meaning(&commit)?;
                Some(Event::Committed(guarantees::Commit {
                    partition: partition as i32,
                    offset,
                    done,
                }))
            }
        });
        History {
            ordering: self.plan.ordering,
            exactly_once: self.plan.config.is_transactional(),
            counts: self.plan.config.stateful,
            inputs: inputs.collect(),
            events: events.collect(),
            ..History::default()
        }
    }
}
