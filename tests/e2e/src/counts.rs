//! Whether the `counter` guest has counted exactly.

use std::collections::BTreeMap;

use crate::{Pipeline, Record, Stored, Topic};

/// Where the counts of a pipeline's keys are.
pub struct Counting {
    pub counts: Topic,
    pub changelog: Topic,
}

impl Pipeline {
    /// Has each key's records counted beside being forwarded.
    pub fn count_beside(&mut self) -> Counting {
        let counts = self.add_topic("counts", 1, &[]);
        let outputs = [self.output.name.clone(), counts.name.clone()];
        self.set("output.topics", outputs)
            .set("config.counts", &*counts.name);
        let changelog = self.use_counter();
        Counting { counts, changelog }
    }
}

/// The changelog record that gives a key this count, written from `docs/formats.md` alone. It names
/// no topic id, so it suits any input with that many partitions.
pub fn count_entry(key: impl Into<Vec<u8>>, count: u64, partitions: u8) -> Record {
    assert!(partitions < 128, "more would take a second byte");
    let head = [1, 0, 0, 0, 0, 0, 0, 0, 0, partitions];
    Record::new(key, [&head[..], &count_value(count)].concat())
}

fn count_value(count: u64) -> Vec<u8> {
    let text = count.to_string();
    format!("\x05count{}{text}\0", char::from(text.len() as u8)).into()
}

/// What is wrong, if each key's committed counts are not 1, 2, 3 and so on up to the number of its
/// input records, with the last of them in the changelog.
pub fn miscounts(input: &Topic, counts: &Topic, changelog: &Topic) -> Vec<String> {
    let [inputs, counts, entries] = [input, counts, changelog].map(|topic| {
        topic.await_stable();
        let mut by_key = BTreeMap::<_, Vec<Stored>>::new();
        topic.for_each(|stored| by_key.entry(stored.key.clone()).or_default().push(stored));
        by_key
    });
    let mut wrong = Vec::new();
    for (key, records) in &inputs {
        let name = String::from_utf8_lossy(key.as_deref().unwrap_or_default());
        let total = records.len() as u64;
        let seen = counts.get(key).into_iter().flatten();
        let seen: Vec<_> = seen.map(|count| crate::number(count)).collect();
        if !seen.iter().copied().eq(1..=total) {
            let right = seen.iter().zip(1..).take_while(|(a, b)| *a == b).count();
            let next = &seen[right..seen.len().min(right + 5)];
            wrong.push(format!(
                "{name} has {total} records, but after {right} its counts go {next:?}"
            ));
        }
        let last = entries.get(key).and_then(|all| all.last()?.value.as_ref());
        if !last.is_some_and(|entry| entry.ends_with(&count_value(total))) {
            wrong.push(format!(
                "{name} has {total} records, but its changelog entry is {last:?}"
            ));
        }
    }
    wrong
}
