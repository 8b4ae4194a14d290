use std::fmt::Debug;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::grants::Grants;

pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

pub fn release() -> Release {
    Release {
        manifest: "[input]\ntopics = [\"acme.orders\"]\n".into(),
        component: Stored {
            digest: wasmill_sandbox::digest(b"abc"),
            size: 3,
            offset: 7,
        },
    }
}

/// Keys and values as format 1 has them. They must stay readable, so never change the file.
fn golden(kind: &str) -> Vec<(&'static str, &'static str)> {
    let lines = include_str!("format-1.txt").lines();
    let records = lines.map(|line| line.split_once(' ').unwrap());
    records.filter(|(key, _)| key.starts_with(kind)).collect()
}

fn assert_golden<T: Serialize + DeserializeOwned + PartialEq + Debug>(record: &T, value: &str) {
    assert_eq!(&decode::<T>(value.as_bytes()).unwrap(), record);
    assert_eq!(String::from_utf8(encode(record)).unwrap(), value);
}

#[test]
fn control_records_match_their_golden_samples() {
    let pipeline = || "orders".to_owned();
    let version = |number, since, release, copy_of| {
        Control::Version(Version {
            pipeline: pipeline(),
            number,
            id: "9f3a".into(),
            since,
            release,
            copy_of,
        })
    };
    for record in [
        version(3, 1, Some(release()), Some(1)),
        version(4, 4, None, None),
        Control::Worked(Worked {
            pipeline: pipeline(),
            number: 1,
        }),
        Control::Bad(Bad {
            pipeline: pipeline(),
            number: 2,
            host: "a".into(),
            reason: "it traps".into(),
        }),
        Control::Paused(Paused {
            pipeline: pipeline(),
            since: 1,
        }),
        Control::Committed(Committed {
            pipeline: pipeline(),
            since: 1,
            topic: "acme.orders".into(),
            group: "acme.g".into(),
        }),
        Control::Upload(Upload {
            digest: release().component.digest,
            size: 3,
        }),
    ] {
        let (key, value) = golden(&record.key())[0];
        assert_golden(&record, value);
        assert_eq!(
            Control::decode(key.as_bytes(), value.as_bytes()).unwrap(),
            record
        );
    }
}

#[test]
fn status_records_match_their_golden_samples() {
    let standing = Standing {
        state: Phase::Running,
        version: Some(1),
        failure: Some(Failure {
            version: 2,
            reason: "it traps".into(),
        }),
        backlog: Some(40),
        partitions: 2,
        done: 30,
        dead_letters: 1,
        causes: vec!["a full buffer".into()],
    };
    let report = Report {
        host: "a".into(),
        pool: "default".into(),
        read_to: 9,
        leaving: false,
        grants: Grants::sample(),
        pipelines: [("orders".into(), standing)].into(),
    };
    assert_golden(&report, golden("report")[0].1);
    let line = LogLine {
        time: "2027-01-01T00:00:00.000Z".into(),
        host: "a".into(),
        level: "WARN".into(),
        pipeline: Some("orders".into()),
        message: "late".into(),
        fields: [("offset".into(), 5.into())].into(),
    };
    assert_golden(&line, golden("log")[0].1);
}

#[test]
fn a_record_that_cannot_be_trusted_is_refused_with_its_cause() {
    let (key, value) = golden("version")[0];
    let long = format!("{}acme.orders", " ".repeat(256 << 10));
    for (old, new, cause) in [
        ("{", "", "not a JSON object"),
        (r#""format":1"#, r#""format":2"#, "upgrade"),
        (r#""version""#, r#""wish""#, "unknown variant `wish`"),
        (r#""number":3"#, r#""number":2"#, "key should be"),
        (r#""since":1"#, r#""since":4"#, "out of range"),
        (r#""size":3"#, r#""size":134217729"#, "too large"),
        (r#""offset":7"#, r#""offset":-1"#, "negative"),
        ("sha256:", "../", "digest"),
        (r#""orders""#, r#""../orders""#, "cannot name a pipeline"),
        ("acme.orders", &long, "limit of 256 KiB"),
    ] {
        let changed = value.replacen(old, new, 1);
        let error = Control::decode(key.as_bytes(), changed.as_bytes()).unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{cause}: {error:#}");
    }
    let extended = value.replacen('{', r#"{"later":true,"#, 1);
    assert!(Control::decode(key.as_bytes(), extended.as_bytes()).is_ok());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_text_survives_in_a_version(manifest: String, id: String, number in 1..1u64 << 48) {
        let record = Control::Version(Version {
            pipeline: "p".into(),
            number,
            id,
            since: 1,
            release: Some(Release { manifest, ..release() }),
            copy_of: None,
        });
        let decoded = Control::decode(record.key().as_bytes(), &encode(&record));
        prop_assert_eq!(decoded.unwrap(), record);
    }

    #[test]
    fn a_damaged_record_is_refused_or_still_has_its_key(sample in 0..7usize, at: usize, byte: u8) {
        let (key, value) = golden("")[sample];
        let mut damaged = value.as_bytes().to_vec();
        damaged[at % value.len()] = byte;
        if let Ok(record) = Control::decode(key.as_bytes(), &damaged) {
            prop_assert_eq!(record.key(), key);
        }
        prop_assert!(Control::decode(key.as_bytes(), &damaged[..at % value.len()]).is_err());
    }
}
