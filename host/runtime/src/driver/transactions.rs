//! Begins and commits transactions for the core.

use anyhow::Result;
use wasmill_core::{Commit, CommitError, Partition};
use wasmill_kafka::Ending;

use super::Driver;

#[derive(Default)]
pub struct Transaction {
    /// Whether its messages travel alone.
    pub alone: bool,
    /// The core waits to hear that it has begun.
    pub beginning: bool,
}

impl Driver {
    pub(super) fn begin(&mut self, alone: bool) {
        self.transaction = Transaction {
            alone,
            beginning: true,
        };
    }

    /// Call it with no action left, or it could answer for a producer that is to be purged.
    pub(super) fn check_begun(&mut self) -> Result<()> {
        if self.transaction.beginning && self.producer.has_begun(self.transaction.alone)? {
            self.transaction.beginning = false;
            self.core.handle_begun();
            std::thread::current().unpark();
        }
        Ok(())
    }

    pub(super) fn commit(&mut self, commits: Vec<(Partition, Commit)>) -> Result<()> {
        if !self.producer.is_transactional() {
            self.consumer.commit(&commits);
            return Ok(());
        }
        if let Err(error) = self.send_state(&commits) {
            let failed = commits.into_iter().map(|(p, _)| (p, CommitError::Other));
            let reason = format!("cannot write state: {error}");
            self.take_commit(&Vec::from_iter(failed), Some(reason));
            return Ok(());
        }
        let ending = Ending {
            commits,
            generation: self.consumer.generation(),
            check: self.topics_check(),
        };
        self.producer.commit(self.transaction.alone, ending)
    }

    pub(super) fn take_commit(
        &mut self,
        failed: &[(Partition, CommitError)],
        reason: Option<String>,
    ) {
        if let Some(reason) = reason {
            self.trouble(match self.producer.is_transactional() {
                true => format!("a transaction failed: {reason}"),
                false => format!("a commit failed, and will be sent again: {reason}"),
            });
        }
        self.core.handle_commit(failed);
    }
}
