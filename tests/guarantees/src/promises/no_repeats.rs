//! Finished work is not repeated: never once it is committed, and otherwise only after a fault.

use std::collections::{HashMap, HashSet};

use crate::{Commit, Disruption, Event, History, RecordId};

pub fn check(history: &History) -> Vec<String> {
    let late_writer = history.suffered(Disruption::LateWriter);
    let mut findings = Vec::new();
    if !late_writer && !history.suffered(Disruption::Replay) {
        findings.extend(repeats(history).map(|id| format!("{id} was stored twice with no fault")));
    }

    let mut stored: HashMap<i32, Commit> = HashMap::new();
    for event in &history.events {
        let (id, verb) = match event {
            Event::Committed(commit) => {
                stored.insert(commit.partition, commit.clone());
                continue;
            }
            Event::MapRefused { partition } => {
                stored
                    .entry(*partition)
                    .and_modify(|commit| commit.done.clear());
                continue;
            }
            Event::CallStarted { id, .. } => (id, "ran"),
            Event::Output { id, .. } | Event::DeadLetter { id, .. } => (id, "was stored"),
            _ => continue,
        };
        if !late_writer
            && stored
                .get(&id.partition)
                .is_some_and(|c| c.covers(id.offset))
        {
            findings.push(format!("{id} {verb} after a commit that has it as done"));
        }
    }
    findings
}

/// The input of each output or dead letter that had been stored before.
pub(crate) fn repeats(history: &History) -> impl Iterator<Item = RecordId> {
    let mut seen = HashSet::new();
    let writes = history.events.iter().filter_map(|event| match event {
        Event::Output { id, index, .. } => Some((*id, Some(*index))),
        Event::DeadLetter { id, .. } => Some((*id, None)),
        _ => None,
    });
    writes
        .filter(move |&write| !seen.insert(write))
        .map(|(id, _)| id)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::*;

    const CRASH: Event = Event::Disrupted(Disruption::Replay);

    #[test]
    fn catches_a_duplicate_that_no_fault_explains() {
        assert_finds(check(&history("a", [output(0), output(0)])), "twice");
        assert_finds(
            check(&history("a", [dead_letter(0), dead_letter(0)])),
            "twice",
        );
    }

    #[test]
    fn a_crash_may_repeat_what_was_not_committed() {
        assert_passes(check(&history("a", [output(0), CRASH, output(0)])));
    }

    #[test]
    fn catches_a_restart_that_ignores_the_map() {
        let events = [output(1), committed(0, &[1]), CRASH, started(1, 1)];
        assert_finds(check(&history("ab", events)), "ran after a commit");
    }

    #[test]
    fn the_records_of_a_refused_map_may_run_again() {
        let events = [
            committed(0, &[1]),
            Event::MapRefused { partition: 0 },
            started(1, 1),
        ];
        assert_passes(check(&history("ab", events)));
    }
}
