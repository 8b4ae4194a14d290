//! Exactly once: whatever the faults, a record's effects are stored once, whole, and together with
//! the commit that has it as done. Only a refused map lets its records run again.

use std::collections::{HashMap, HashSet};

use crate::{Commit, Event, History, RecordId};

pub fn check(history: &History) -> Vec<String> {
    if !history.exactly_once {
        return Vec::new();
    }
    let mut stored = Stored::default();
    for event in &history.events {
        stored.observe(event);
    }
    let mut findings = stored.findings;
    let keyed = history.inputs.iter().filter(|i| i.record.key.is_some());
    for input in keyed.filter(|_| history.counts) {
        let effects = stored.effects.get(&input.id);
        let has = |effect| effects.is_some_and(|effects| effects.contains(&effect));
        if !has(Effect::Count) && !has(Effect::DeadLetter) {
            findings.push(format!("{} was never counted", input.id));
        }
    }
    findings
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Output(u32),
    Count,
    DeadLetter,
}

#[derive(Default)]
struct Stored<'a> {
    effects: HashMap<RecordId, Vec<Effect>>,
    /// The records with an effect since the last transaction ended.
    open: HashSet<RecordId>,
    commits: HashMap<i32, &'a Commit>,
    /// The commits whose maps were refused.
    refused: Vec<&'a Commit>,
    counters: HashMap<(i32, &'a [u8]), u64>,
    findings: Vec<String>,
}

impl<'a> Stored<'a> {
    fn observe(&mut self, event: &'a Event) {
        match event {
            Event::Output { id, index, .. } => self.store(*id, Effect::Output(*index)),
            Event::DeadLetter { id, .. } => self.store(*id, Effect::DeadLetter),
            Event::Counted {
                partition,
                counter,
                count,
                id,
            } => {
                let before = self.counters.insert((*partition, counter), *count);
                let before = before.unwrap_or(0);
                if *count != before + 1 {
                    let counter = counter.escape_ascii();
                    self.findings.push(format!(
                        "counter {counter} of partition {partition} went from {before} to {count}"
                    ));
                }
                id.iter().for_each(|id| self.store(*id, Effect::Count));
            }
            Event::Committed(commit) => drop(self.commits.insert(commit.partition, commit)),
            Event::MapRefused { partition } => self.refused.extend(self.commits.get(partition)),
            Event::TransactionEnded => {
                let mut open: Vec<_> = self.open.drain().collect();
                open.sort_unstable();
                for id in open {
                    let commit = self.commits.get(&id.partition);
                    if commit.is_none_or(|commit| !commit.covers(id.offset)) {
                        self.findings
                            .push(format!("{id} has effects, but its commit leaves it out"));
                    }
                }
            }
            _ => {}
        }
    }

    fn store(&mut self, id: RecordId, effect: Effect) {
        self.open.insert(id);
        let was_mapped = |commit: &&Commit| {
            commit.partition == id.partition
                && commit.done.iter().any(|done| done.contains(&id.offset))
        };
        let effects = self.effects.entry(id).or_default();
        let is_dead = |effect: &Effect| *effect == Effect::DeadLetter;
        let finding = if effects.contains(&effect) {
            Some("has an effect twice")
        } else if effects
            .iter()
            .any(|other| is_dead(other) != is_dead(&effect))
        {
            Some("has effects as well as a dead letter")
        } else {
            None
        };
        effects.push(effect);
        let finding = finding.filter(|_| !self.refused.iter().any(was_mapped));
        self.findings
            .extend(finding.map(|what| format!("{id} {what}")));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Disruption;
    use crate::fixture::*;

    const END: Event = Event::TransactionEnded;

    fn judge(keys: &str, events: impl IntoIterator<Item = Event>) -> Vec<String> {
        let history = history(keys, events);
        let counted = |event: &Event| matches!(event, Event::Counted { .. });
        check(&History {
            exactly_once: true,
            counts: history.events.iter().any(counted),
            ..history
        })
    }

    fn counted(offset: i64, count: u64) -> Event {
        Event::Counted {
            partition: 0,
            counter: b"a".into(),
            count,
            id: Some(id(offset)),
        }
    }

    #[test]
    fn whole_records_with_their_commits_pass() {
        let first = [output(0), counted(0, 1), committed(1, &[]), END];
        let second = [dead_letter(1), counted(2, 2), committed(3, &[]), END];
        assert_passes(judge("aaa", [first, second].concat()));
    }

    #[test]
    fn no_fault_excuses_a_repeat() {
        let faults = [Disruption::Replay, Disruption::LateWriter].map(Event::Disrupted);
        let events = [faults, [output(0), output(0)]].concat();
        assert_finds(judge("a", events.clone()), "twice");
        assert_passes(check(&history("a", events)));
    }

    #[test]
    fn catches_a_dead_letter_whose_record_left_something_else() {
        assert_finds(judge("a", [output(0), dead_letter(0)]), "as well as");
        assert_finds(judge("a", [dead_letter(0), counted(0, 1)]), "as well as");
    }

    #[test]
    fn catches_a_transaction_whose_map_leaves_a_record_out() {
        assert_passes(judge("ab", [output(1), committed(0, &[1]), END]));
        assert_finds(judge("ab", [output(1), committed(0, &[]), END]), "leaves");
        assert_finds(judge("ab", [output(1), END]), "leaves");
    }

    #[test]
    fn catches_a_count_that_was_lost_or_built_on_an_aborted_one() {
        assert_finds(judge("aa", [counted(0, 1), counted(1, 1)]), "from 1 to 1");
        assert_finds(judge("aa", [dead_letter(0), counted(1, 2)]), "from 0 to 2");
        assert_finds(judge("aa", [counted(0, 1), output(1)]), "never counted");
        assert_finds(judge("a", [counted(0, 1), counted(0, 2)]), "twice");
    }

    #[test]
    fn a_refused_map_excuses_its_own_records_only() {
        let again = |offset| {
            let refused = Event::MapRefused { partition: 0 };
            let first = [output(0), output(2), committed(1, &[2]), refused];
            judge("abc", first.into_iter().chain([output(offset)]))
        };
        assert_passes(again(2));
        assert_finds(again(0), "twice");
    }
}
