//! Commits of Parallel Consumer and Kafka Streams.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use wasmill_core::{
    BadMap, Commit, Config, Guarantee, MapError, MapRefusal, Metadata, Notice, Offset, Position,
    Predecessor,
};

use crate::maps::{planted, refusals};
use crate::rig::{Verdict::*, *};

/// The library's own, at offset 1 of 40,000 records, of which every fourth had failed.
const EVERY_FOURTH: &str = "Sii1L/0AWG0AACgAAQADAgEAOJx1RwQ=";
/// Kafka Streams 4.4.0's own.
const STREAMS: &str = "AgAAAaLhX3i4";

fn read(committed: Offset, text: impl Into<Vec<u8>>) -> Result<Metadata, MapError> {
    Metadata::of(&Commit {
        position: Position::at(committed),
        metadata: text.into(),
    })
}

fn done(committed: Offset, text: impl Into<Vec<u8>>) -> Vec<Offset> {
    let metadata = read(committed, text).unwrap();
    assert_eq!(metadata.written_by, Some(Predecessor::ParallelConsumer));
    metadata.map.done.into_iter().flatten().collect()
}

fn text(magic: u8, body: &[u8]) -> Vec<u8> {
    BASE64_STANDARD.encode([&[magic], body].concat()).into()
}

fn packed(magic: u8, body: &[u8]) -> Vec<u8> {
    text(magic, &compress_to_vec(body, CompressionLevel::Fastest))
}

fn wide_runs(lengths: &[i32]) -> Vec<u8> {
    text(
        b'e',
        &Vec::from_iter(lengths.iter().flat_map(|n| n.to_be_bytes())),
    )
}

#[test]
fn golden_samples_of_every_encoding_open_whole() {
    let is_done = |n: &Offset| n % 7 != 3 && !(100..120).contains(n);
    let lines = include_str!("parallel-consumer.txt").lines();
    let samples = Vec::from_iter(lines.filter(|line| !line.starts_with('#')));
    assert_eq!(samples.len(), 8);
    for (name, text) in samples.iter().map(|line| line.split_once(' ').unwrap()) {
        let expected = Vec::from_iter((3..300).filter(is_done));
        assert_eq!(done(3, text), expected, "{name}");
        assert_eq!(read(3, text).unwrap().reach, Some(300), "{name}");
    }
    assert_eq!(done(5, "ZQAAAAEAAJw6"), Vec::from_iter(6..40_000));
    let three_in_four = (1..40_000).filter(|n| n % 4 != 1);
    assert_eq!(done(1, EVERY_FOURTH), Vec::from_iter(three_in_four));
    // What it writes while nothing past the first failure is done.
    for text in ["bgAA", "bAAAAA==", "ZQAAAAA="] {
        assert_eq!(
            (done(10, text), read(10, text).unwrap().reach),
            (vec![], None)
        );
    }
}

#[test]
fn runs_that_touch_become_one_range() {
    let ranges = read(10, wide_runs(&[0, 2, 0, 3, 1, 0, 1, 1]))
        .unwrap()
        .map
        .done;
    assert_eq!(ranges, [10..15, 17..18]);
}

#[test]
fn a_body_of_the_wrong_shape_is_some_other_programs_text() {
    for text in [
        text(b'L', &[0, 1, 1]),
        text(b'l', &[0]),
        text(b'l', &[0, 9, 0xfe]),
        text(b'l', &[0, 4, 0x1e]),
        text(b'l', &[0, 4, 0x0e, 1]),
        text(b'l', &[0, 4, 0x0e, 0, 0]),
        text(b'o', &[0x7f, 0xff, 0xff, 0xff, 0xfe]),
        text(b'n', &[]),
        text(b'n', &[0, 1, 0]),
        text(b'n', &[0, 1, 0x80, 0]),
        text(b'J', &[0, 1, 0, 1]),
        text(2, &[0; 7]),
        text(3, &[0; 8]),
        b"bgABAAY".to_vec(),
        b"consumer-1".to_vec(),
    ] {
        let shown = String::from_utf8(text.clone());
        assert_eq!(read(0, text), Err(MapError::Foreign), "{shown:?}");
    }
    assert_eq!(done(0, text(b'l', &[0, 4, 0x0e])), [1, 2, 3]);
}

#[test]
fn a_frame_cut_short_and_a_map_past_the_last_offset_are_damaged() {
    assert_eq!(read(1, &EVERY_FOURTH[..24]), Err(MapError::Damaged));
    assert_eq!(
        read(Offset::MAX - 5, wide_runs(&[1, 5])),
        Err(MapError::Damaged)
    );
}

#[test]
fn unpacking_stops_at_two_mebibytes_and_at_a_quarter_of_a_million_ranges() {
    let bytes = |count| read(0, packed(b'p', &vec![0; count])).err();
    assert_eq!(bytes(2 << 20), None);
    assert_eq!(bytes((2 << 20) + 1), Some(MapError::TooLarge));
    let ranges = |count: usize| {
        let mut body = (2 * count as u32).to_be_bytes().to_vec();
        body.extend(vec![0xaa; count / 4]);
        body.push(0xaa & ((1 << (count % 4 * 2)) - 1));
        read(0, packed(b's', &body)).map(|found| found.map.done.len())
    };
    assert_eq!(ranges(1 << 18), Ok(1 << 18));
    assert_eq!(ranges((1 << 18) + 1), Err(MapError::TooLarge));
}

fn predecessors(rig: &Rig) -> Vec<Predecessor> {
    let named = |notice: &Notice<Plain>| match notice {
        Notice::TakingOver(_, from) => Some(*from),
        _ => None,
    };
    rig.notices.iter().filter_map(named).collect()
}

#[test]
fn only_the_holes_of_an_imported_map_run_and_our_next_commit_keeps_the_rest() {
    let mut rig = planted(Config::default(), 10, wide_runs(&[2, 38, 1, 49]));
    rig.grant(&[0]);
    assert_eq!(rig.running(), [10, 11, 50]);
    assert_eq!(predecessors(&rig), [Predecessor::ParallelConsumer]);
    rig.wait(SECOND);
    let heir = rig.restarted();
    assert_eq!(heir.running(), [10, 11, 50]);
    assert!(heir.notices.is_empty());
}

#[test]
fn an_imported_map_is_held_against_the_log_end_even_where_it_is_unfinished() {
    let reaching: [(&[i32], Offset); 4] = [
        (&[1, 100], 101),
        (&[1, 1_999_999_999], 2_000_000_000),
        (&[2_000_000_000], 2_000_000_000),
        (&[1, 5, 95], 101),
    ];
    for (lengths, claimed) in reaching {
        let mut rig = planted(Config::default(), 0, wide_runs(lengths));
        rig.grant(&[0]);
        assert_eq!(rig.running(), Vec::from_iter(0..100));
        let log_end = 100;
        assert_eq!(
            refusals(&rig),
            [MapRefusal::BeyondLogEnd { claimed, log_end }]
        );
    }
    let mut rig = planted(Config::default(), 0, wide_runs(&[1, 5, 94]));
    rig.grant(&[0]);
    assert_eq!((rig.running().len(), refusals(&rig)), (95, vec![]));
}

#[test]
fn a_map_that_fits_only_packed_is_committed_whole_under_either_guarantee() {
    let holes = |range: Range<Offset>| Vec::from_iter(range.filter(|n| n % 4 == 1));
    for guarantee in [Guarantee::AtLeastOnce, Guarantee::ExactlyOnce] {
        let config = Config {
            guarantee,
            ..Config::default()
        };
        let mut rig = planted(config, 1, EVERY_FOURTH.into());
        rig.write(0, &"-".repeat(40_000 - 100));
        rig.grant(&[0]);
        rig.serve(SECOND, |call| match call.offset {
            5..400 => Forward,
            _ => Hang,
        });
        assert_eq!(rig.core.counters().failed_commits, 0);

        let mut heir = rig.restarted();
        heir.serve(SECOND, |_| Forward);
        assert_eq!(heir.called(), [vec![1], holes(400..40_000)].concat());
        assert_eq!(heir.committed(), Some((40_000, vec![])));
    }
}

#[test]
fn the_metadata_of_kafka_streams_is_no_bad_map() {
    let with_notes = text(2, &[0; 30]);
    for metadata in [STREAMS.into(), text(1, &[0; 8]), with_notes] {
        let config = Config {
            bad_map: BadMap::Stop,
            ..Config::default()
        };
        let mut rig = planted(config, 98, metadata);
        rig.grant(&[0]);
        assert_eq!((rig.running(), refusals(&rig)), (vec![98, 99], vec![]));
        assert_eq!(predecessors(&rig), [Predecessor::KafkaStreams]);
    }
}
