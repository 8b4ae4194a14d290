//! The grant that follows each revoke under the classic cooperative protocol.
//!
//! The client hands revoked partitions over only once that grant is answered too, so a drain can
//! hold either one. It must hold the grant: if the group moves on past an unanswered revoke,
//! librdkafka keeps the grant that was to follow, takes itself to be rebalancing for good, and sits
//! out every later rebalance.

use wasmill_core::Partition;

#[derive(Default)]
pub struct FollowUp {
    is_due: bool,
    held: Option<Vec<Partition>>,
}

impl FollowUp {
    /// Notes a revoke that has been answered, or a loss, which no grant follows.
    pub fn note_taken(&mut self, partitions: &[Partition], is_revoke: bool) {
        self.is_due = is_revoke;
        if let Some(held) = &mut self.held {
            held.retain(|partition| !partitions.contains(partition));
        }
        self.held.take_if(|held| held.is_empty() && !is_revoke);
    }

    /// Holds a grant that only follows the revoke being drained. Any other is returned, along with
    /// what was held.
    pub fn pass(&mut self, granted: Vec<Partition>, draining: bool) -> Option<Vec<Partition>> {
        self.held.get_or_insert_default().extend(granted);
        let holds = std::mem::take(&mut self.is_due) && draining;
        self.held.take_if(|_| !holds)
    }

    pub fn take(&mut self) -> Option<Vec<Partition>> {
        self.held.take()
    }
}
