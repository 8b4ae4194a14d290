use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn map_of(committed: Offset, runs: &[(i64, i64)]) -> OffsetMap {
    let mut end = committed - 1;
    let range = |&(hole, done): &(i64, i64)| {
        end += hole + done;
        end - done..end
    };
    OffsetMap {
        done: runs.iter().map(range).collect(),
        topic: TopicId(*b"0123456789abcdef"),
        leader_epoch: Some(7),
    }
}

fn runs() -> impl Strategy<Value = Vec<(i64, i64)>> {
    let longest = prop_oneof![Just(2i64), Just(4), Just(300), Just(1 << 50)];
    longest.prop_flat_map(|longest| prop::collection::vec((1..=longest, 1..=longest), 0..60))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(1000)
    })]

    #[test]
    fn a_map_reads_back_as_it_was_written(committed in 0..1i64 << 60, runs in runs()) {
        let map = map_of(committed, &runs);
        let text = map.encode(committed);
        prop_assert!(text.bytes().all(|byte| byte.is_ascii_graphic()));
        prop_assert_eq!(OffsetMap::decode(text.as_bytes(), committed), Ok(map));
    }

    #[test]
    fn a_map_is_packed_only_if_it_would_not_fit(runs in runs(), repeats in 1..40usize) {
        let map = map_of(5, &runs[..runs.len().min(4)].repeat(repeats));
        let plain = map.encode(5);
        prop_assert_eq!(&map.encode_within(5, plain.len()), &plain);
        let packed = map.encode_within(5, plain.len() - 1);
        prop_assert!(packed == plain || packed.len() < plain.len());
        prop_assert_eq!(OffsetMap::decode(packed.as_bytes(), 5), Ok(map));
    }

    #[test]
    fn a_damaged_or_moved_map_is_refused(runs in runs(), at: prop::sample::Index, flip in 1u8..) {
        let text = map_of(5, &runs).encode(5).into_bytes();
        let at = at.index(text.len());
        prop_assert!(OffsetMap::decode(&text, 6).is_err());
        prop_assert!(OffsetMap::decode(&text[..at], 5).is_err());
        let mut damaged = text;
        damaged[at] ^= flip;
        prop_assert!(OffsetMap::decode(&damaged, 5).is_err());
    }

    #[test]
    fn any_body_gives_ordered_ranges_by_its_size_or_an_error(
        committed in prop_oneof![0..100i64, i64::MAX - 100..],
        body in prop::collection::vec(prop_oneof![Just(0u8), any::<u8>()], 0..80),
    ) {
        if let Ok(done) = read_body(&body, committed) {
            prop_assert!(done.len() <= body.len() * 4);
            prop_assert!(done.iter().all(|range| committed <= range.start && !range.is_empty()));
            prop_assert!(done.windows(2).all(|pair| pair[0].end < pair[1].start));
        }
    }

    #[test]
    fn a_shortened_map_fits_and_keeps_its_lowest_ranges(runs in runs(), limit in 37..200usize) {
        let whole = map_of(0, &runs);
        let mut map = whole.clone();
        map.shorten(0, capacity_bits(limit).unwrap());
        prop_assert!(map.encode(0).len() <= limit);
        let mut lowest = whole;
        lowest.cut(map.done.last().map_or(0, |last| last.end));
        prop_assert_eq!(map, lowest);
    }
}

#[test]
fn a_map_at_the_highest_offset_reads_back() {
    for runs in [&[][..], &[(2, 1)]] {
        let (committed, map) = (Offset::MAX - 2, map_of(Offset::MAX - 2, runs));
        let text = map.encode(committed);
        assert_eq!(OffsetMap::decode(text.as_bytes(), committed), Ok(map));
    }
}

#[test]
fn metadata_of_other_programs_and_versions_is_told_apart() {
    let error = |metadata: &[u8]| OffsetMap::decode(metadata, 0).unwrap_err();
    assert_eq!(error(b"bm90ZXM/"), MapError::Foreign);
    assert_eq!(error(b"\xff\x00\xfe"), MapError::Foreign);
    assert_eq!(error(b"~3anything"), MapError::Newer);
    assert_eq!(error(b"~1#####"), MapError::Damaged);
}

#[test]
fn one_hole_in_a_hundred_takes_under_twelve_bits_of_text() {
    let mut rng = fastrand::Rng::with_seed(1);
    let holes: Vec<Offset> = (0..270_000).filter(|_| rng.u8(..100) == 0).collect();
    let between = holes.windows(2).map(|pair| pair[0] + 1..pair[1]);
    let map = OffsetMap {
        done: between.filter(|range| !range.is_empty()).collect(),
        ..OffsetMap::default()
    };
    let text = map.encode(holes[0]);
    assert!(text.len() <= 4096);
    assert!(text.len() * 8 < holes.len() * 12);
}

/// Stored maps must open in every later release, so these samples never change.
#[test]
fn golden_samples_of_version_1_open_whole() {
    let samples: [(&str, &[(i64, i64)]); 3] = [
        ("~1s?s@cfFLssg=mfIi5$zRv}od.0000700000", &[]),
        (
            "~1N>dSkfFLssg=mfIi5$zRv}od.00007grYZ#",
            &[(2, 2), (2, 1), (1, 2), (2, 2)],
        ),
        (
            "~1L<f!ifFLssg=mfIi5$zRv}od.00007I#lxKDkliN1onA4",
            &[(2, 99), (1, 1_000_000), (40, 3)],
        ),
    ];
    for (text, runs) in samples {
        assert_eq!(
            OffsetMap::decode(text.as_bytes(), 1000),
            Ok(map_of(1000, runs))
        );
    }
}

#[test]
fn the_golden_sample_of_version_2_opens_whole_and_under_no_other_version() {
    let text = "~28ORu}fFLssg=mfIi5$zRv}od.00007d77-b060uo06peX";
    let map = map_of(1000, &[(2, 3), (1, 2)].repeat(5000));
    assert!(OffsetMap::decode(text.as_bytes(), 1000) == Ok(map));
    let relabelled = text.replacen("~2", "~1", 1);
    assert_eq!(
        OffsetMap::decode(relabelled.as_bytes(), 1000),
        Err(MapError::Damaged)
    );
}
