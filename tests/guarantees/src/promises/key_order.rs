//! A key stays in order: its records run one at a time, and are stored and committed in order.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::history::Lane;
use crate::{Disruption, Event, History, RecordId};

pub fn check(history: &History) -> Vec<String> {
    [calls(history), outputs(history), commits(history)].concat()
}

/// No member runs two records of one lane at once.
fn calls(history: &History) -> Vec<String> {
    let inputs = history.inputs_by_id();
    let lane = |id| history.lane(inputs.get(id)?);
    let mut running = HashMap::new();
    let mut findings = Vec::new();
    for event in &history.events {
        match event {
            Event::CallStarted { member, id, .. } if lane(id).is_some() => {
                if let Some(other) = running.insert((member, lane(id)), id) {
                    findings.push(format!(
                        "{id} started while {other} of its lane was running"
                    ));
                }
            }
            Event::CallEnded { member, id, .. } => drop(running.remove(&(member, lane(id)))),
            _ => {}
        }
    }
    findings
}

/// In each log, a lane may go back and repeat its tail. It never jumps ahead, and it ends with its
/// newest output, or else an old value would win.
pub(crate) fn outputs(history: &History) -> Vec<String> {
    let inputs = history.inputs_by_id();
    let mut dead = HashSet::new();
    let mut sequences: BTreeMap<(Lane, u32), Vec<(RecordId, u32)>> = BTreeMap::new();
    for event in &history.events {
        match event {
            Event::Output { id, index, log, .. } => {
                if let Some(lane) = inputs.get(id).and_then(|input| history.lane(input)) {
                    sequences
                        .entry((lane, *log))
                        .or_default()
                        .push((*id, *index));
                }
            }
            Event::DeadLetter { id, .. } => drop(dead.insert(*id)),
            _ => {}
        }
    }

    let excuses = |disruption| !history.exactly_once && history.suffered(disruption);
    let late_writer = excuses(Disruption::LateWriter);
    let failed_write = excuses(Disruption::FailedWrite);
    if late_writer && failed_write {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for mut stored in sequences.into_values() {
        if failed_write {
            // The lane is sent again from the failure on, so each output's last copy is in order.
            let mut seen = HashSet::new();
            stored.reverse();
            stored.retain(|&output| seen.insert(output));
            stored.reverse();
        } else if late_writer {
            // Two writers' copies interleave, but each output's first copy is still in order.
            let mut seen = HashSet::new();
            stored.retain(|&output| seen.insert(output));
        }
        // A record that also has a dead letter may be absent from any one pass over the lane.
        stored.retain(|(id, _)| !dead.contains(id));
        let mut sorted = stored.clone();
        sorted.sort_unstable();
        sorted.dedup();
        let mut next = 0;
        for output in &stored {
            let place = sorted.partition_point(|other| other < output);
            if place > next {
                findings.push(format!(
                    "{} was stored ahead of {}",
                    output.0, sorted[next].0
                ));
            }
            next = place + 1;
        }
        if let Some((newer, _)) = sorted.get(next) {
            findings.push(format!(
                "{} was stored last, after {newer}",
                sorted[next - 1].0
            ));
        }
    }
    findings
}

/// A map calls a record done only along with the earlier ones of its lane.
fn commits(history: &History) -> Vec<String> {
    let mut latest = HashMap::new();
    let mut predecessors = BTreeMap::new();
    for input in &history.inputs {
        if let Some(previous) = history
            .lane(input)
            .and_then(|lane| latest.insert(lane, input.id))
        {
            predecessors.insert(input.id, previous);
        }
    }
    let mut findings = Vec::new();
    for event in &history.events {
        let Event::Committed(commit) = event else {
            continue;
        };
        let at = |offset| RecordId {
            partition: commit.partition,
            offset,
        };
        for range in &commit.done {
            for (id, previous) in predecessors.range(at(range.start)..at(range.end)) {
                if !commit.covers(previous.offset) {
                    findings.push(format!("{id} was committed without {previous} of its lane"));
                }
            }
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Ordering;
    use crate::fixture::*;

    fn stored(keys: &str, offsets: &[i64]) -> History {
        history(keys, offsets.iter().copied().map(output))
    }

    #[test]
    fn other_keys_may_overtake_and_a_tail_may_repeat() {
        assert_passes(check(&stored("aaab", &[3, 0, 1, 2, 1, 2])));
    }

    #[test]
    fn catches_swapped_outputs() {
        assert_finds(
            check(&stored("aaa", &[1, 0, 2])),
            "stored ahead of offset 0",
        );
    }

    #[test]
    fn catches_a_replay_that_lets_an_old_value_win() {
        assert_finds(check(&stored("aa", &[0, 1, 0])), "stored last");
    }

    #[test]
    fn the_ordering_decides_which_records_share_a_lane() {
        let mut history = stored("ab", &[1, 0]);
        history.ordering = Ordering::Partition;
        assert_finds(check(&history), "stored ahead");
        let mut history = stored("aa", &[1, 0]);
        history.ordering = Ordering::None;
        assert_passes(check(&history));
    }

    #[test]
    fn a_late_writer_excuses_old_copies_but_not_swaps() {
        let with_late_writer = |offsets| {
            let mut history = stored("aaa", offsets);
            history.push(Event::Disrupted(Disruption::LateWriter));
            check(&history)
        };
        assert_passes(with_late_writer(&[0, 1, 2, 0]));
        assert_finds(with_late_writer(&[0, 2, 1]), "stored ahead");
    }

    #[test]
    fn a_failed_write_excuses_overtaking_only_if_the_lane_is_sent_again() {
        let with_failed_write = |offsets| {
            let mut history = stored("aaa", offsets);
            history.push(Event::Disrupted(Disruption::FailedWrite));
            check(&history)
        };
        assert_passes(with_failed_write(&[0, 2, 1, 2]));
        assert_finds(with_failed_write(&[0, 2, 1]), "stored ahead");
    }

    #[test]
    fn nothing_excuses_overtaking_under_exactly_once() {
        let mut history = stored("aaa", &[0, 2, 1]);
        history.push(Event::Disrupted(Disruption::FailedWrite));
        history.push(Event::Disrupted(Disruption::LateWriter));
        assert_passes(check(&history));
        history.exactly_once = true;
        assert_finds(check(&history), "stored ahead");
    }

    #[test]
    fn catches_two_calls_of_one_key_at_once() {
        assert_finds(
            check(&history("aa", [started(0, 1), started(1, 1)])),
            "was running",
        );
        assert_passes(check(&history("ab", [started(0, 1), started(1, 1)])));
    }

    #[test]
    fn catches_a_map_that_has_a_record_without_its_predecessor() {
        assert_finds(
            check(&history("aa", [committed(0, &[1])])),
            "committed without",
        );
        assert_passes(check(&history("abb", [committed(0, &[1, 2])])));
    }
}
