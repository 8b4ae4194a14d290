//! Which control records can go. Removing them, in any part, changes nothing that is to run.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use wasmill_core::Offset;

use super::{Catalog, Entry, Timeline};
use crate::records::{Control, Upload};

#[derive(Default)]
pub struct Garbage {
    /// To be removed in this order.
    pub keys: Vec<String>,
    /// Components that no kept version uses, by the offset of their upload. A deploy may be about
    /// to use one, so they are removed only after a while.
    pub unused: Vec<(Offset, Upload)>,
}

impl Catalog {
    pub(crate) fn garbage(&self, keep_versions: NonZeroUsize) -> Garbage {
        let pipelines = self.pipelines();
        let kept = pipelines.values().flat_map(|t| t.kept(keep_versions));
        let used: BTreeSet<&str> = kept
            .filter_map(|entry| Some(entry.release()?.component.digest.as_str()))
            .collect();
        let mut garbage = Garbage::default();
        let mut dead = Vec::new();
        for (key, held) in &self.records {
            let timeline = held.record.pipeline().and_then(|name| pipelines.get(name));
            let kept = |number| {
                let mut entries = timeline?.kept(keep_versions);
                entries.find(|entry| entry.version.number == number)
            };
            let is_of_now = |since| timeline.is_some_and(|t| t.newest().since == since);
            let lives = match &held.record {
                Control::Version(version) => {
                    kept(version.number).is_some_and(|entry| entry.version.id == version.id)
                }
                Control::Worked(worked) => kept(worked.number).is_some(),
                Control::Bad(bad) => kept(bad.number).is_some(),
                Control::Paused(paused) => is_of_now(paused.since),
                Control::Committed(committed) => is_of_now(committed.since),
                Control::Upload(upload) => {
                    if !used.contains(upload.digest.as_str()) {
                        garbage.unused.push((held.offset, upload.clone()));
                    }
                    true
                }
            };
            if !lives {
                dead.push((held.offset, key));
            }
        }
        // Newest first, so that a loser goes before the rival that kept it from counting. But a
        // mark goes after the version that it keeps from running.
        dead.sort_unstable_by_key(|&(offset, key)| (key.starts_with("bad/"), -offset));
        garbage.keys = dead.into_iter().map(|(_, key)| key.clone()).collect();
        garbage
    }
}

impl Timeline {
    /// The newest, and however many have followed them, the one to run and the last that worked.
    fn kept(&self, count: NonZeroUsize) -> impl Iterator<Item = &Entry> {
        let newest = self.versions.iter().rev().take(count.get());
        newest.chain(self.current()).chain(self.last_worked())
    }
}
