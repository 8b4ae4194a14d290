//! Replay receipts, one to a line.

#![no_main]

#[path = "../../../host/runtime/src/outputs/dead_letter.rs"]
mod dead_letter;
#[path = "../../../host/runtime/src/operate/letter.rs"]
mod letter;
#[path = "../../../host/runtime/src/operate/receipts.rs"]
mod receipts;
mod outputs {
    pub(crate) use crate::dead_letter;
}

use std::collections::BTreeSet;

use letter::LetterId;
use receipts::Receipts;
use wasmill_core::TopicId;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (mut receipts, mut model) = (Receipts::default(), BTreeSet::new());
    for line in text.lines() {
        if receipts.add(TopicId([0; 16]), line.as_bytes()).is_ok()
            && let Ok(json) = serde_json::from_str::<serde_json::Value>(line)
        {
            let field = |name, place| json.get(name).unwrap_or_else(|| &json[place]).clone();
            if field("topic_id", 1) == "0".repeat(32) {
                let letters: Vec<(i32, i64)> = serde_json::from_value(field("letters", 2)).unwrap();
                model.extend(letters);
            }
        } else {
            return;
        }
    }
    // No log is long enough to have the highest offset.
    for &(partition, near) in model.iter().filter(|(_, near)| *near < i64::MAX - 1) {
        for offset in near.saturating_sub(1)..=near + 1 {
            let is_replayed = receipts.contains(LetterId { partition, offset });
            assert_eq!(is_replayed, model.contains(&(partition, offset)));
        }
    }
});
