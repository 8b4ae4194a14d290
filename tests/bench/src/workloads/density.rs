//! How many unfinished records a commit's metadata can name, beside Parallel Consumer's encodings.

use std::ops::Range;

use wasmill_core::OffsetMap;

use crate::results::Row;

/// The broker's default `offset.metadata.max.bytes`.
const LIMIT: usize = 4096;
/// More than any encoding fits at any density here.
const MOST_HOLES: usize = 1 << 15;
const ONE_IN: [u32; 5] = [2, 10, 100, 1_000, 10_000];
const ZSTD_DEFAULT_LEVEL: i32 = 3;

/// The size of the metadata for these done ranges above offset 0, if the encoding can hold them.
type Size<'a> = &'a dyn Fn(&[Range<i64>]) -> Option<usize>;
/// The body that Parallel Consumer writes for done ranges, with integers of so many bytes.
type Body = fn(&[Range<i64>], usize) -> Option<Vec<u8>>;

pub fn run() -> Vec<Row> {
    let patterns = ONE_IN.map(random_holes);
    let row = |name: String, size: Size| {
        let mut row = Row::new(&name);
        for (n, done) in ONE_IN.iter().zip(&patterns) {
            row.add(
                &format!("1 in {n}"),
                holes(most_that_fits(done, size)) as f64,
            );
        }
        row
    };
    let mut rows = vec![row("wasmill".into(), &|done| Some(ours(done)))];
    for (name, body) in [("bit set", bit_set as Body), ("run length", run_lengths)] {
        for width in [2, 4] {
            let name = format!("{name}, i{}", 8 * width);
            rows.push(row(name.clone(), &|done| {
                Some(base64_size(&body(done, width)?))
            }));
            rows.push(row(name + ", zstd", &|done| {
                Some(base64_size(&zstd(&body(done, width)?)))
            }));
        }
    }
    rows
}

fn ours(done: &[Range<i64>]) -> usize {
    OffsetMap {
        done: done.to_vec(),
        ..OffsetMap::default()
    }
    .encode(0)
    .len()
}

/// The done ranges when offset 0 is unfinished, and each later one by a chance of one in `one_in`.
fn random_holes(one_in: u32) -> Vec<Range<i64>> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut hole = 0;
    let after_next_hole = |_| {
        let run = ((1.0 - rng.f64()).ln() / (1.0 - 1.0 / f64::from(one_in)).ln()) as i64;
        let done = hole + 1..hole + 1 + run;
        hole = done.end;
        done
    };
    (0..MOST_HOLES)
        .map(after_next_hole)
        .filter(|done| !done.is_empty())
        .collect()
}

fn holes(done: &[Range<i64>]) -> i64 {
    let finished: i64 = done.iter().map(|range| range.end - range.start).sum();
    done.last().map_or(0, |last| last.end - finished)
}

/// The longest start of `done` that fits the limit.
fn most_that_fits<'a>(done: &'a [Range<i64>], size: Size) -> &'a [Range<i64>] {
    let counts: Vec<_> = (1..=done.len()).collect();
    let count = counts.partition_point(|&n| size(&done[..n]).is_some_and(|size| size <= LIMIT));
    assert!(count < done.len(), "MOST_HOLES is too low");
    &done[..count]
}

/// A count of bits, then the bits, least significant first; 1 is done.
fn bit_set(done: &[Range<i64>], width: usize) -> Option<Vec<u8>> {
    let span = done.last()?.end;
    let count = integer(span, width)?;
    let mut bits = vec![0xff_u8; (span as usize).div_ceil(8)];
    let starts = [0].into_iter().chain(done.iter().map(|range| range.end));
    for hole in starts.zip(done).flat_map(|(start, next)| start..next.start) {
        bits[hole as usize / 8] &= !(1 << (hole % 8));
    }
    Some([count, bits].concat())
}

/// Lengths of unfinished and done runs in turn.
fn run_lengths(done: &[Range<i64>], width: usize) -> Option<Vec<u8>> {
    let (mut body, mut end) = (Vec::new(), 0);
    for range in done {
        body.extend(integer(range.start - end, width)?);
        body.extend(integer(range.end - range.start, width)?);
        end = range.end;
    }
    Some(body)
}

/// Signed and big-endian, if it fits.
fn integer(n: i64, width: usize) -> Option<Vec<u8>> {
    (n < 1 << (8 * width - 1)).then(|| n.to_be_bytes()[8 - width..].to_vec())
}

fn zstd(body: &[u8]) -> Vec<u8> {
    let mut frame = vec![0; zstd_safe::compress_bound(body.len())];
    let size =
        zstd_safe::compress(&mut frame[..], body, ZSTD_DEFAULT_LEVEL).expect("there is room");
    frame.truncate(size);
    frame
}

/// Of a magic byte and the body, padded.
fn base64_size(body: &[u8]) -> usize {
    (1 + body.len()).div_ceil(3) * 4
}
