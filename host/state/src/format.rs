//! The value of a changelog record. `docs/formats.md` describes it.

use wasmill_core::TopicId;
use wasmill_record::{NamedValues, Values};

const VERSION: u8 = 1;

/// The input topic as it was when an entry was written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The last half of its id, or 0 if the broker gave none.
    pub topic: u64,
    pub partitions: u32,
}

/// All the values of one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub origin: Origin,
    values: &'a [u8],
    first_expiry: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("it is in version {0} of the format, and this release reads version {VERSION}")]
    Version(u8),
    #[error("it is malformed")]
    Malformed,
}

impl Origin {
    pub fn new(topic: TopicId, partitions: usize) -> Self {
        Self {
            topic: u128::from_be_bytes(topic.0) as u64,
            partitions: partitions as u32,
        }
    }

    /// Whether these are surely two topics, though they have one name.
    pub fn contradicts(self, other: Self) -> bool {
        self.topic != other.topic && self.topic != 0 && other.topic != 0
    }

    /// Replaces the contents of `out` with an entry, and returns it. A key with no values has a
    /// tombstone instead.
    pub fn encode<'a>(self, values: &Values, out: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        out.clear();
        out.push(VERSION);
        out.extend_from_slice(&self.topic.to_be_bytes());
        leb128::write::unsigned(out, self.partitions.into()).expect("a Vec takes any bytes");
        out.extend_from_slice(values.encoded());
        (!values.is_empty()).then_some(out)
    }
}

impl<'a> Entry<'a> {
    pub fn decode(bytes: &'a [u8]) -> Result<Self, Unreadable> {
        match bytes.split_first() {
            Some((&VERSION, body)) => Self::decode_body(body).ok_or(Unreadable::Malformed),
            Some((&version, _)) => Err(Unreadable::Version(version)),
            None => Err(Unreadable::Malformed),
        }
    }

    fn decode_body(body: &'a [u8]) -> Option<Self> {
        let (topic, mut rest) = body.split_first_chunk()?;
        let partitions = leb128::read::unsigned(&mut rest).ok()?;
        Some(Self {
            origin: Origin {
                topic: u64::from_be_bytes(*topic),
                partitions: partitions.try_into().ok()?,
            },
            first_expiry: NamedValues::check(rest)?.first_expiry(),
            values: rest,
        })
    }

    /// The values that the input topic has now: none, if they are an earlier topic's.
    pub fn values_for(&self, input: Origin) -> Values {
        let own = !self.origin.contradicts(input);
        let values = own.then(|| Values::decode(self.values));
        values.flatten().unwrap_or_default()
    }

    pub(crate) fn first_expiry(&self) -> Option<u64> {
        self.first_expiry
    }

    /// As [`Values::size_with`].
    pub(crate) fn size_with(&self, key: &[u8]) -> u64 {
        (key.len() + self.values.len()) as u64
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use wasmill_record::Named;

    use super::*;

    const ORIGIN: Origin = Origin {
        topic: 0x0102_0304_0506_0708,
        partitions: 200,
    };
    const HEAD: &[u8] = b"\x01\x01\x02\x03\x04\x05\x06\x07\x08\xc8\x01";

    fn named<'a>(name: &'a str, value: &'a [u8], expires_ms: Option<u64>) -> Named<'a> {
        Named {
            name,
            value,
            expires_ms,
        }
    }

    /// Every later release must read these.
    #[test]
    fn version_1_is_read_and_written_as_its_golden_samples() {
        let samples: [(&[u8], &[Named]); 2] = [
            (b"\x05count\x0242\0", &[named("count", b"42", None)]),
            (
                b"\0\x01\xff\0\x02\xc3\xa9\0\x80\xa0\xf1\xc2\xb1\x34",
                &[
                    named("", b"\xff", None),
                    named("\u{e9}", b"", Some(1_800_000_000_000)),
                ],
            ),
        ];
        for (body, all) in samples {
            let bytes = [HEAD, body].concat();
            let values = (all.iter()).fold(Values::default(), |values, one| values.with(*one));
            assert_eq!(ORIGIN.encode(&values, &mut Vec::new()), Some(&bytes[..]));
            let entry = Entry::decode(&bytes).unwrap();
            assert_eq!(entry.origin, ORIGIN);
            assert_eq!(entry.values_for(ORIGIN).iter().collect::<Vec<_>>(), all);
        }
    }

    #[test]
    fn what_is_not_version_1_is_refused_with_its_reason() {
        assert_eq!(Entry::decode(b"\x02more"), Err(Unreadable::Version(2)));
        let cut_short: &[u8] = b"\x05count\x0242";
        let endless = b"\xff\xff\xff\xff\xff\xff\xff\xff\x7f";
        let (twice, unsorted) = (b"\x01a\0\0\x01a\0\0", b"\x01b\0\0\x01a\0\0");
        for body in [cut_short, endless, twice, unsorted, b"\x01\xff\0\0"] {
            let bytes = [HEAD, body].concat();
            assert_eq!(Entry::decode(&bytes), Err(Unreadable::Malformed));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn values_act_as_a_map_and_survive_the_changelog(
            changes in vec((
                "[abé]{0,2}",
                prop::option::of((vec(any::<u8>(), 0..200), prop::option::of(1..1000u64))),
            ), 0..30),
            now in 0..1000u64,
        ) {
            let (mut values, mut model) = (Values::default(), BTreeMap::new());
            for (name, change) in &changes {
                values = match change {
                    Some((value, expires_ms)) => {
                        model.insert(name, named(name, value, *expires_ms));
                        values.with(model[name])
                    }
                    None => {
                        model.remove(name);
                        values.without(name)
                    }
                };
            }
            let mut buffer = Vec::new();
            let entry = ORIGIN.encode(&values, &mut buffer).map(|bytes| Entry::decode(bytes).unwrap());
            prop_assert_eq!(entry.is_none(), model.is_empty());
            let first = model.values().filter_map(|named| named.expires_ms).min();
            prop_assert_eq!(entry.and_then(|entry| entry.first_expiry()), first);
            let read = entry.map(|entry| entry.values_for(ORIGIN)).unwrap_or_default();
            prop_assert!(read.iter().eq(model.values().copied()));
            model.retain(|_, named| named.expires_ms.is_none_or(|at| at > now));
            prop_assert!(read.unexpired(|| now).iter().eq(model.values().copied()));
        }

        #[test]
        fn any_bytes_are_refused_or_read_whole(body in vec(0..4u8, 0..24)) {
            if let Ok(entry) = Entry::decode(&[HEAD, &body].concat()) {
                let read = entry.values_for(ORIGIN);
                let rebuilt = read.iter().fold(Values::default(), |values, one| values.with(one));
                prop_assert_eq!(rebuilt.encoded(), body);
            }
        }
    }
}
