use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wasmill_record::Named;

use super::*;
use crate::Entry;
use crate::folder::Folder;

const ORIGIN: Origin = Origin {
    topic: 1,
    partitions: 1,
};

/// One partition, with a changelog in memory.
struct Rig {
    folder: Folder,
    shard: Shard,
    log: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

impl Rig {
    fn new() -> Self {
        let folder = Folder::take(None, "test").unwrap();
        let shard = restore(&folder, &[]);
        let log = Vec::new();
        Self { folder, shard, log }
    }

    fn set(&self, offset: Offset, key: &[u8], name: &str, value: u8, expires_ms: Option<u64>) {
        let old = self.shard.read(key).unwrap();
        let new = old.with(Named {
            name,
            value: &[value],
            expires_ms,
        });
        let growth = new.size_with(key) as i64 - old.size_with(key) as i64;
        self.shard.write(offset, key, new, growth);
    }

    fn count(&self, key: u8) -> u8 {
        let values = self.shard.read(&[key]).unwrap();
        values.get("count").map_or(0, |count| count[0])
    }

    /// Returns how many records that added to the changelog.
    fn commit(&mut self, is_done: impl Fn(Offset) -> bool) -> usize {
        let before = self.log.len();
        for (key, values) in self.shard.cut(is_done) {
            let entry = ORIGIN.encode(&values, &mut Vec::new()).map(Vec::from);
            self.log.push((key.to_vec(), entry));
        }
        self.shard.commit(self.log.len() as Offset);
        self.log.len() - before
    }
}

fn restore(folder: &Folder, log: &[(Vec<u8>, Option<Vec<u8>>)]) -> Shard {
    let changelog = Partition::new("log", 0);
    let disk = folder.open(&changelog).unwrap();
    let lease = disk.lease();
    let mut checkpoint = disk.saved().checkpoint.unwrap_or_default();
    let mut batch = Batch::default();
    for (key, entry) in &log[checkpoint.next as usize..] {
        batch.push(key, entry.as_deref());
    }
    checkpoint.next = log.len() as Offset;
    disk.save(lease, batch, checkpoint).unwrap();
    Shard::new(changelog, ORIGIN, (disk, lease), checkpoint, Arc::default())
}

#[test]
fn a_transaction_takes_the_last_write_of_each_key_among_its_own_records() {
    let mut rig = Rig::new();
    for offset in 0..100 {
        rig.set(offset, b"a", "count", offset as u8, None);
    }
    assert_eq!(rig.commit(|offset| offset < 60), 1);
    let entry = Entry::decode(rig.log[0].1.as_ref().unwrap()).unwrap();
    assert_eq!(entry.values_for(ORIGIN).get("count"), Some(&[59][..]));
    assert_eq!(rig.count(b'a'), 99);
}

#[test]
fn expiry_rewrites_a_key_and_at_last_removes_it() {
    let mut rig = Rig::new();
    rig.set(0, b"a", "soon", 1, Some(100));
    rig.set(1, b"a", "later", 1, Some(200));
    let mut settle = |now_ms| {
        let expired = rig.shard.expire(now_ms, usize::MAX).unwrap() > 0;
        rig.commit(|_| true);
        rig.shard.save().unwrap();
        (expired, rig.shard.disk.saved().bytes, rig.shard.bytes())
    };
    let seen = [0, 99, 100, 150, 200, 300].map(&mut settle);
    let expected = [19, 19, 11, 11, 0, 0];
    assert_eq!(seen.map(|(_, saved, _)| saved), expected);
    assert_eq!(seen.map(|(.., counted)| counted), expected);
    let expired = seen.map(|(expired, ..)| expired);
    assert_eq!(expired, [false, false, true, false, true, false]);
    assert_eq!(rig.log.last(), Some(&(b"a".into(), None)));
}

#[test]
fn expiry_never_overrides_a_newer_write() {
    let mut rig = Rig::new();
    rig.set(0, b"a", "count", 1, Some(100));
    rig.commit(|_| true);
    rig.shard.save().unwrap();
    rig.set(1, b"a", "count", 2, Some(900));
    assert_eq!(rig.shard.expire(500, usize::MAX).unwrap(), 0);
    assert_eq!(rig.count(b'a'), 2);
}

#[test]
fn an_ended_assignment_saves_nothing_over_its_successor() {
    let mut rig = Rig::new();
    rig.set(0, b"a", "count", 1, None);
    rig.commit(|_| true);
    let ended = std::mem::replace(&mut rig.shard, restore(&rig.folder, &rig.log));
    rig.set(1, b"a", "count", 2, None);
    rig.commit(|_| true);
    rig.shard.save().unwrap();
    ended.save().unwrap();
    rig.shard.evict_to(0);
    assert_eq!(rig.count(b'a'), 2);
}

#[derive(Clone, Debug)]
enum Step {
    Count(u8),
    /// Commits all but this many of the latest records.
    Commit(usize),
    Save,
    Evict,
    Restart,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => (0..4u8).prop_map(Step::Count),
        3 => (0..3usize).prop_map(Step::Commit),
        2 => Just(Step::Save),
        2 => Just(Step::Evict),
        1 => Just(Step::Restart),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(7), ..Default::default() })]

    #[test]
    fn counters_are_exact_through_commits_saves_evictions_and_restarts(
        steps in prop::collection::vec(step(), 0..80),
    ) {
        let mut rig = Rig::new();
        let (mut keys, mut committed) = (Vec::new(), 0);
        for step in steps.into_iter().chain([Step::Restart]).chain((0..4).map(Step::Count)) {
            match step {
                Step::Count(key) => {
                    let count = rig.count(key);
                    prop_assert_eq!(count as usize, keys.iter().filter(|k| **k == key).count());
                    rig.set(keys.len() as Offset, &[key], "count", count + 1, None);
                    keys.push(key);
                }
                Step::Commit(behind) => {
                    committed = keys.len().saturating_sub(behind).max(committed);
                    rig.commit(|offset| offset < committed as Offset);
                }
                Step::Save => rig.shard.save().unwrap(),
                Step::Evict => rig.shard.evict_to(0),
                Step::Restart => {
                    rig.shard = restore(&rig.folder, &rig.log);
                    keys.truncate(committed);
                }
            }
        }
        rig.commit(|_| true);
        rig.shard.save().unwrap();
        rig.shard.evict_to(0);
        prop_assert_eq!((rig.shard.key_bytes(), rig.shard.write_bytes()), (0, 0));
        let live: BTreeMap<_, _> = rig.log.iter().cloned().collect();
        prop_assert_eq!(rig.shard.bytes(), 10 * live.len() as u64);
    }
}
