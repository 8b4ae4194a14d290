//! Nothing is lost: a record is done only when all its outputs, or its dead letter, are stored.

use std::collections::BTreeMap;

use crate::{CallEnd, Event, History, RecordId};

pub fn check(history: &History) -> Vec<String> {
    let mut findings = Vec::new();
    let mut open = Open::new(history);
    for event in &history.events {
        open.observe(event);
        let Event::Committed(commit) = event else {
            continue;
        };
        let at = |offset| RecordId {
            partition: commit.partition,
            offset,
        };
        for claim in commit.done.iter().chain([&(0..commit.offset)]) {
            if let Some((id, _)) = open.0.range(at(claim.start)..at(claim.end)).next() {
                findings.push(format!("{id} was committed while unfinished"));
            }
        }
    }
    findings.extend(open.0.keys().map(|id| format!("{id} never finished")));
    findings
}

pub(crate) fn unfinished(history: &History) -> Vec<RecordId> {
    let mut open = Open::new(history);
    history.events.iter().for_each(|event| open.observe(event));
    open.0.into_keys().collect()
}

/// The unfinished inputs, each with the indexes of the outputs that it still lacks.
struct Open(BTreeMap<RecordId, Vec<u32>>);

impl Open {
    fn new(history: &History) -> Self {
        // An input without outputs leaves no trace but its call.
        let calls = history.records_calls();
        let traceable = history
            .inputs
            .iter()
            .filter(|input| calls || input.outputs > 0);
        Self(
            traceable
                .map(|input| (input.id, (0..input.outputs).collect()))
                .collect(),
        )
    }

    fn observe(&mut self, event: &Event) {
        match event {
            Event::Output { id, index, .. } => self.strike(id, |lacking| lacking == index),
            Event::DeadLetter { id, .. } => self.strike(id, |_| true),
            Event::CallEnded {
                id,
                end: CallEnd::Succeeded,
                ..
            } => self.strike(id, |_| false),
            _ => {}
        }
    }

    fn strike(&mut self, id: &RecordId, settled: impl Fn(&u32) -> bool) {
        if let Some(lacking) = self.0.get_mut(id) {
            lacking.retain(|index| !settled(index));
            if lacking.is_empty() {
                self.0.remove(id);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::*;

    #[test]
    fn outputs_and_dead_letters_both_finish_a_record() {
        let events = [
            output(1),
            committed(0, &[1]),
            dead_letter(0),
            committed(2, &[]),
        ];
        assert_passes(check(&history("ab", events)));
    }

    #[test]
    fn catches_a_commit_ahead_of_the_acknowledgement() {
        let events = [
            started(0, 1),
            ended(0, CallEnd::Succeeded),
            committed(1, &[]),
            output(0),
        ];
        assert_finds(check(&history("a", events)), "committed while unfinished");
    }

    #[test]
    fn catches_a_map_that_claims_an_unfinished_record() {
        let events = [committed(0, &[1]), output(0), output(1)];
        assert_finds(
            check(&history("ab", events)),
            "offset 1 of partition 0 was committed",
        );
    }

    #[test]
    fn catches_a_record_with_only_some_of_its_outputs() {
        let mut history = history("a", [output(0), output(0)]);
        history.inputs[0].outputs = 2;
        assert_finds(check(&history), "never finished");
    }

    #[test]
    fn catches_a_record_without_outputs_whose_call_never_succeeded() {
        let mut history = history("a", [started(0, 1), ended(0, CallEnd::Interrupted)]);
        history.inputs[0].outputs = 0;
        assert_finds(check(&history), "never finished");
    }
}
