//! Remembers which dead letters have been replayed. `docs/formats.md` specifies a receipt.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use wasmill_core::{Offset, TopicId};

use super::LetterId;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Receipt {
    version: u32,
    /// Of the dead-letter topic, whose offsets mean other letters once it has been made again.
    topic_id: String,
    /// Partition and offset.
    letters: Vec<(i32, Offset)>,
}

/// Runs of replayed letters: the first of each, and the offset after its last.
#[derive(Default)]
pub struct Receipts(BTreeMap<LetterId, Offset>);

pub fn encode(topic: TopicId, letters: impl Iterator<Item = LetterId>) -> Vec<u8> {
    let receipt = Receipt {
        version: VERSION,
        topic_id: hex(topic),
        letters: letters.map(|id| (id.partition, id.offset)).collect(),
    };
    serde_json::to_vec(&receipt).expect("it holds only numbers and text")
}

impl Receipts {
    pub fn contains(&self, id: LetterId) -> bool {
        self.run_before(id).is_some_and(|(_, end)| id.offset < end)
    }

    pub fn add(&mut self, topic: TopicId, receipt: &[u8]) -> Result<()> {
        let receipt: Receipt = serde_json::from_slice(receipt)?;
        ensure!(
            receipt.version == VERSION,
            "its version is {}",
            receipt.version
        );
        if receipt.topic_id == hex(topic) {
            for (partition, offset) in receipt.letters {
                self.insert(LetterId { partition, offset });
            }
        }
        Ok(())
    }

    fn insert(&mut self, id: LetterId) {
        if self.contains(id) {
            return;
        }
        let offset = id.offset.saturating_add(1);
        let end = self.0.remove(&LetterId { offset, ..id }).unwrap_or(offset);
        let joined = self.run_before(id).filter(|(_, end)| *end == id.offset);
        self.0.insert(joined.map_or(id, |(first, _)| first), end);
    }

    /// The last run of its partition that begins at or before it.
    fn run_before(&self, id: LetterId) -> Option<(LetterId, Offset)> {
        let (first, end) = self.0.range(..=id).next_back()?;
        (first.partition == id.partition).then_some((*first, *end))
    }
}

fn hex(topic: TopicId) -> String {
    format!("{:032x}", u128::from_be_bytes(topic.0))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const TOPIC: TopicId = TopicId([0xab; 16]);
    const GOLDEN: &str =
        r#"{"version":1,"topic_id":"abababababababababababababababab","letters":[[0,7],[2,0]]}"#;

    fn id(partition: i32, offset: Offset) -> LetterId {
        LetterId { partition, offset }
    }

    #[test]
    fn a_version_1_receipt_counts_only_for_its_own_topic() {
        assert_eq!(
            encode(TOPIC, [id(0, 7), id(2, 0)].into_iter()),
            GOLDEN.as_bytes()
        );
        let mut receipts = Receipts::default();
        receipts.add(TopicId([1; 16]), GOLDEN.as_bytes()).unwrap();
        assert!(!receipts.contains(id(0, 7)));
        receipts.add(TOPIC, GOLDEN.as_bytes()).unwrap();
        assert!(receipts.contains(id(0, 7)) && receipts.contains(id(2, 0)));
        assert!(
            receipts
                .add(TOPIC, GOLDEN.replace(":1,", ":2,").as_bytes())
                .is_err()
        );
    }

    #[test]
    fn runs_hold_just_what_was_put_in_and_join_up() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut receipts, mut model) = (Receipts::default(), BTreeSet::new());
        while model.len() < 80 {
            let next = id(rng.i32(0..2), rng.i64(0..40));
            receipts.insert(next);
            model.insert(next);
            for probe in (0..3).flat_map(|p| (0..42).map(move |offset| id(p, offset))) {
                assert_eq!(receipts.contains(probe), model.contains(&probe));
            }
        }
        assert_eq!(receipts.0.len(), 2);
    }
}
