//! Work never outlives ownership: calls, outputs and commits carry the current epoch.

use std::collections::HashMap;

use crate::{Event, History};

pub fn check(history: &History) -> Vec<String> {
    let mut epochs = HashMap::new();
    let mut committed = HashMap::new();
    let mut findings = Vec::new();
    for event in &history.events {
        let (member, partition, epoch, verb) = match *event {
            Event::Granted {
                member,
                partition,
                epoch,
            } => {
                epochs.insert((member, partition), epoch);
                continue;
            }
            Event::Released { member, partition } => {
                epochs.remove(&(member, partition));
                continue;
            }
            Event::Committed(ref commit) => {
                let (partition, offset) = (commit.partition, commit.offset);
                if let Some(was) = committed
                    .insert(partition, offset)
                    .filter(|&was| was > offset)
                {
                    findings.push(format!(
                        "partition {partition} went back from {was} to {offset}"
                    ));
                }
                continue;
            }
            Event::CallStarted {
                member, id, epoch, ..
            } => (member, id.partition, epoch, "called"),
            Event::Sent {
                member,
                partition,
                epoch,
            } => (member, partition, epoch, "sent"),
            _ => continue,
        };
        if epochs.get(&(member, partition)) != Some(&epoch) {
            findings.push(format!(
                "member {member} {verb} for partition {partition} in stale epoch {epoch}"
            ));
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::*;

    const SENT: Event = Event::Sent {
        member: 1,
        partition: 0,
        epoch: 1,
    };
    const RELEASED: Event = Event::Released {
        member: 1,
        partition: 0,
    };

    #[test]
    fn an_owner_may_call_and_send() {
        assert_passes(check(&history(
            "a",
            [granted(1, 1), started(0, 1), SENT, RELEASED],
        )));
    }

    #[test]
    fn catches_a_call_after_the_release() {
        assert_finds(
            check(&history("a", [granted(1, 1), RELEASED, started(0, 1)])),
            "called",
        );
    }

    #[test]
    fn catches_an_old_result_sent_after_the_partition_came_back() {
        let events = [granted(1, 1), RELEASED, granted(1, 2), SENT];
        assert_finds(check(&history("a", events)), "stale epoch 1");
    }

    #[test]
    fn catches_a_commit_that_goes_backwards() {
        assert_finds(
            check(&history("aa", [committed(2, &[]), committed(1, &[])])),
            "went back",
        );
    }
}
