//! Whether a classic client has run ahead of the rebalances that its user has seen.
//!
//! The broker takes any transaction that names the current generation, whoever owns its partitions.
//! librdkafka can join a new generation at any time, and gives that out before it knows what the
//! member owns in it. Only its `cgrp` debug log says which generation a rebalance belongs to.

#[derive(Default)]
pub struct Joins {
    joined: Option<i32>,
    /// The last generation whose assignment has arrived.
    synced: Option<i32>,
    /// What that was when the last rebalance was raised.
    announced: Option<i32>,
    raised: u64,
    seen: u64,
}

impl Joins {
    pub fn read(&mut self, facility: &str, text: &str) {
        match facility {
            "JOINGROUP" => {
                if let Some((_, rest)) = text.split_once("JoinGroup response: GenerationId ") {
                    self.joined = rest.split(',').next().and_then(|id| id.parse().ok());
                }
            }
            "SYNCGROUP" if text.contains("SyncGroup response: Success") => {
                self.synced = self.joined;
            }
            "ASSIGN" if text.contains(" to application on queue ") => {
                self.announced = self.synced;
                self.raised += 1;
            }
            _ => {}
        }
    }

    pub fn note_seen(&mut self) {
        self.seen += 1;
    }

    /// Whether the rebalances seen so far say what the member owns in this generation. The log must
    /// have been read after the generation was.
    pub fn accounts_for(&self, generation: i32) -> bool {
        self.announced == Some(generation) && self.raised == self.seen
    }
}
