use std::num::NonZeroUsize;

use proptest::collection::vec;
use proptest::prelude::*;
use wasmill_record::RecordBuilder;

use super::*;
use crate::records::tests::{release, seeded};
use crate::records::{Paused, encode};

/// A control topic's keys and values, by offset.
type Log = Vec<(String, Option<Control>)>;

fn entry(record: Control) -> (String, Option<Control>) {
    (record.key(), Some(record))
}

fn version(number: u64, since: u64, id: &str) -> Control {
    Control::Version(Version {
        pipeline: "p".into(),
        number,
        id: id.into(),
        since,
        release: (id != "deletion").then(release),
        copy_of: None,
    })
}

fn bad(number: u64) -> Control {
    Control::Bad(Bad {
        pipeline: "p".into(),
        number,
        host: "h".into(),
        reason: "why".into(),
    })
}

fn paused(since: u64) -> Control {
    let pipeline = "p".into();
    Control::Paused(Paused { pipeline, since })
}

fn read<'a>(log: impl IntoIterator<Item = (usize, &'a (String, Option<Control>))>) -> Catalog {
    let (mut catalog, mut builder) = (Catalog::default(), RecordBuilder::default());
    for (offset, (key, record)) in log {
        let value = record.as_ref().map(encode);
        let key = Some(key.as_bytes());
        let record = builder.build(offset as i64, None, key, value.as_deref(), []);
        catalog.apply(&record).unwrap();
    }
    catalog
}

/// The id of the version that is to run, and whether it is paused.
fn wish(catalog: &Catalog) -> Option<(String, bool)> {
    let timeline = catalog.pipelines().remove("p")?;
    Some((timeline.current()?.version.id.clone(), timeline.paused))
}

fn wish_after(records: &[Control]) -> Option<(String, bool)> {
    let log: Log = records.iter().cloned().map(entry).collect();
    wish(&read(log.iter().enumerate()))
}

#[test]
fn the_first_claim_to_a_number_wins() {
    let rivals = [version(1, 1, "a"), version(2, 1, "z"), version(2, 1, "b")];
    assert_eq!(wish_after(&rivals), Some(("z".into(), false)));
}

#[test]
fn a_bad_version_gives_way_to_the_last_good_one() {
    let (a, b, c) = (version(1, 1, "a"), version(2, 1, "b"), version(3, 1, "c"));
    let log = [a, b, bad(2), c, bad(3), paused(1)];
    assert_eq!(wish_after(&log), Some(("a".into(), true)));
}

#[test]
fn nothing_from_before_a_deletion_counts_after_it() {
    let mut log = vec![version(1, 1, "a"), paused(1), version(2, 2, "deletion")];
    assert_eq!(wish_after(&log), None);
    log.push(version(3, 3, "b"));
    assert_eq!(wish_after(&log), Some(("b".into(), false)));
    log.push(bad(3));
    assert_eq!(wish_after(&log), None);
}

#[test]
fn a_tenant_cannot_fill_a_hosts_memory_with_records() {
    let (mut catalog, mut builder) = (Catalog::default(), RecordBuilder::default());
    let mut apply = |number: u64, stays: bool| {
        let mark = Control::Bad(Bad {
            pipeline: "p".into(),
            number,
            host: "h".into(),
            reason: "x".repeat(200 << 10),
        });
        let (key, value) = (mark.key(), stays.then(|| encode(&mark)));
        catalog.apply(&builder.build(0, None, Some(key.as_bytes()), value.as_deref(), []))
    };
    let refusal = (0..200).find_map(|number| apply(number, true).err());
    assert!(format!("{:#}", refusal.unwrap()).contains("limit of 32 MiB"));
    apply(0, false).unwrap();
    apply(1000, true).unwrap();
}

/// What writers do who each saw the log up to `lag` records ago.
fn written_by_rivals(steps: Vec<(u8, usize)>) -> Log {
    let mut log = Log::new();
    for (index, (step, lag)) in steps.into_iter().enumerate() {
        let seen = read(log[..log.len().saturating_sub(lag)].iter().enumerate());
        let timeline = seen.pipelines().remove("p");
        let number = timeline.as_ref().map_or(1, |t| t.newest().number + 1);
        let alive = timeline.filter(|timeline| !timeline.is_deleted());
        let since = alive.as_ref().map_or(number, |t| t.newest().since);
        log.push(match (step, alive) {
            (0, Some(_)) => entry(version(number, number, "deletion")),
            (1 | 2, Some(_)) => entry(bad(number - 1)),
            (3, Some(_)) => entry(paused(since)),
            (4, Some(_)) => (paused(since).key(), None),
            _ => entry(version(number, since, &index.to_string())),
        });
    }
    log
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn neither_sweeping_nor_compaction_changes_what_is_to_run(
        steps in vec((0..10u8, 0..3usize), 1..30),
        keep in 1..4usize,
    ) {
        let keep = NonZeroUsize::new(keep).unwrap();
        let mut log = written_by_rivals(steps);
        let before = read(log.iter().enumerate());
        for key in before.garbage(keep).keys {
            log.push((key, None));
            prop_assert_eq!(wish(&read(log.iter().enumerate())), wish(&before));
        }
        let is_last = |(offset, (key, value)): &(usize, &(String, Option<Control>))| {
            value.is_some() && log[offset + 1..].iter().all(|(later, _)| later != key)
        };
        let compacted = read(log.iter().enumerate().filter(is_last));
        prop_assert_eq!(wish(&compacted), wish(&before));
        prop_assert!(compacted.garbage(keep).keys.is_empty());
        prop_assert!(compacted.pipelines()["p"].versions.len() <= keep.get() + 1);
    }
}
