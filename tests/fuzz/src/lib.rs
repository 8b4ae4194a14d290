//! What the targets share.
//!
//! A target whose parser is in a crate that needs wasmtime or librdkafka includes the parser's file
//! by its path, and stands in for the few names that the file takes from elsewhere.

use wasmill_core::{Offset, OffsetMap};

/// Requires that a map which was read is well formed, and is read the same once we have written it.
pub fn check_map(map: &OffsetMap, committed: Offset) {
    let done = &map.done;
    assert!(done.len() <= 1 << 18);
    assert!((done.iter()).all(|range| committed <= range.start && !range.is_empty()));
    assert!(done.windows(2).all(|pair| pair[0].end < pair[1].start));
    // Longer ones would only slow the search.
    if done.len() < 5_000 {
        for limit in [usize::MAX, 0] {
            let text = map.encode_within(committed, limit);
            assert!(OffsetMap::decode(text.as_bytes(), committed).as_ref() == Ok(map));
        }
    }
}

/// Takes the first byte for a committed offset: a low one, or one near the highest.
pub fn split_offset(bytes: &[u8]) -> Option<(Offset, &[u8])> {
    let (&first, rest) = bytes.split_first()?;
    let offset = Offset::from(first.cast_signed()) & Offset::MAX;
    Some((offset, rest))
}
