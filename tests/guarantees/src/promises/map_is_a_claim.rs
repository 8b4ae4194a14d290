//! A map is a claim: nothing is skipped on it until it has been held against the log end.

use std::collections::HashMap;

use crate::{Commit, Event, History};

pub fn check(history: &History) -> Vec<String> {
    let mut stored: HashMap<i32, &Commit> = HashMap::new();
    // For each owner: the commit that it was granted, and the log end that it has seen since.
    let mut owners: HashMap<_, (Option<&Commit>, i64)> = HashMap::new();
    let mut findings = Vec::new();
    for event in &history.events {
        match *event {
            Event::Committed(ref commit) => drop(stored.insert(commit.partition, commit)),
            Event::Granted {
                member, partition, ..
            } => {
                owners.insert((member, partition), (stored.get(&partition).copied(), 0));
            }
            Event::LogEndSeen {
                member,
                partition,
                end,
            } => {
                owners
                    .entry((member, partition))
                    .and_modify(|(_, seen)| *seen = end.max(*seen));
            }
            Event::Skipped { member, id } => match owners.get(&(member, id.partition)) {
                Some(&(Some(commit), seen)) if commit.covers(id.offset) => {
                    if commit.done.iter().any(|range| range.end > seen) {
                        findings.push(format!("{id} was skipped on a map not seen to fit the log"));
                    }
                }
                _ => findings.push(format!("{id} was skipped though no map has it")),
            },
            _ => {}
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::*;

    fn log_end(end: i64) -> Event {
        Event::LogEndSeen {
            member: 1,
            partition: 0,
            end,
        }
    }

    fn skip_after(offset: i64, events: &[Event]) -> Vec<String> {
        let skipped = Event::Skipped {
            member: 1,
            id: id(offset),
        };
        check(&history(
            "abc",
            [&[committed(0, &[1, 2])], events, &[skipped]].concat(),
        ))
    }

    #[test]
    fn a_map_that_ends_at_the_log_end_is_believed() {
        assert_passes(skip_after(1, &[granted(1, 1), log_end(3)]));
    }

    #[test]
    fn catches_a_skip_on_a_map_that_reaches_past_the_log() {
        assert_finds(
            skip_after(1, &[granted(1, 1), log_end(2)]),
            "not seen to fit",
        );
    }

    #[test]
    fn catches_trust_in_a_log_end_from_an_earlier_assignment() {
        assert_finds(
            skip_after(1, &[granted(1, 1), log_end(3), granted(1, 2)]),
            "not seen to fit",
        );
    }

    #[test]
    fn catches_the_skip_of_a_hole() {
        assert_finds(skip_after(0, &[granted(1, 1), log_end(3)]), "no map has it");
    }
}
