//! Ends a bounded job: once the whole group has reached the end, or once it never will.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use wasmill_core::{Commit, Finish, Log, Offset, Partition};

use super::{Driver, Input};

/// How long a hold may last before the job gives up. A cluster of bad records, or a blip, is over
/// by then.
const LONGEST_HOLD: Duration = Duration::from_secs(10);
const ASK_AGAIN: Duration = Duration::from_millis(200);

pub struct Bounded {
    /// As they were at the start.
    logs: BTreeMap<Partition, Log>,
    /// When to ask about the other members' partitions. `None` while that question is open.
    next_question: Option<Instant>,
}

impl Bounded {
    pub fn new(logs: BTreeMap<Partition, Log>, now: Instant) -> Self {
        Self {
            logs,
            next_question: Some(now),
        }
    }

    /// A partition that came later has no part in the job.
    pub fn end_of(&self, partition: &Partition) -> Offset {
        self.logs.get(partition).map_or(0, |log| log.offsets.end)
    }
}

impl Driver {
    pub(super) fn check_end(&mut self) {
        let Some(bounded) = self
            .bounded
            .as_mut()
            .filter(|_| !self.core.is_shutting_down())
        else {
            return;
        };
        if self
            .core
            .hold()
            .is_some_and(|hold| self.now >= hold.since + LONGEST_HOLD)
        {
            return self.fail(anyhow!(
                "the end cannot be reached: the pipeline is in a hold, as every call fails. Run it again once the cause, shown above, is mended"
            ));
        }
        match self.core.finish() {
            Finish::Working => {}
            Finish::Blocked => {
                let blocked: usize = self
                    .core
                    .status()
                    .partitions
                    .iter()
                    .map(|p| p.blocked)
                    .sum();
                self.fail(anyhow!(
                    "the end cannot be reached: failed records have blocked {blocked} key(s). Mend the handler, or set [retry] on-failure to \"dead-letter\""
                ));
            }
            Finish::Reached if bounded.next_question.is_some_and(|at| at <= self.now) => {
                let status = self.core.status();
                let mut others = bounded.logs.clone();
                for owned in &status.partitions {
                    others.remove(&owned.partition);
                }
                others.retain(|_, log| !log.offsets.is_empty());
                bounded.next_question = None;
                self.ask(move |admins| {
                    let partitions: Vec<_> = others.keys().cloned().collect();
                    let commits = (admins.group().and_then(|admin| admin.commits(&partitions)))
                        .unwrap_or_default();
                    let done = |(partition, log): (&Partition, &Log)| {
                        let commit: Option<&Commit> =
                            commits.get(partition).and_then(Option::as_ref);
                        // A commit past the end may be stale, which only its owner can find out.
                        commit.is_some_and(|commit| match status.joined {
                            true => commit.position.offset >= log.offsets.end,
                            false => commit.position.offset == log.offsets.end,
                        })
                    };
                    Ok(Input::OthersDone(others.iter().all(done)))
                });
            }
            Finish::Reached => {}
        }
    }

    pub(super) fn take_others_done(&mut self, done: bool) {
        if done {
            self.core.shut_down();
        } else if let Some(bounded) = &mut self.bounded {
            bounded.next_question = Some(self.now + ASK_AGAIN);
        }
    }
}
