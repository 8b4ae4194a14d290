//! Reads the offset maps of Confluent's Parallel Consumer. `docs/formats.md` gives their bytes.
//!
//! They have no checksum. So only a body of exactly the right shape counts as one, and any other is
//! taken for the text of some other program.

use std::borrow::Cow;

use super::MapError;
use super::packing::{FRAME_MAGIC, Runs, unpack};
use crate::Offset;

enum Shape {
    BitSet,
    Runs,
}

/// `bytes` is the metadata with its Base64 undone.
pub fn read(bytes: &[u8], committed: Offset) -> Result<Runs, MapError> {
    let (magic, body) = bytes.split_first().ok_or(MapError::Foreign)?;
    // With the width of its integers.
    let (shape, width) = match magic {
        b'l' | b'a' => (Shape::BitSet, 2),
        b'o' | b's' => (Shape::BitSet, 4),
        b'n' | b'J' => (Shape::Runs, 2),
        b'e' | b'p' => (Shape::Runs, 4),
        _ => return Err(MapError::Foreign),
    };
    let body = match b"asJp".contains(magic) {
        false => Cow::Borrowed(body),
        true if body.starts_with(&FRAME_MAGIC) => Cow::Owned(unpack(body)?),
        true => return Err(MapError::Foreign),
    };
    let mut runs = Runs::starting_at(committed);
    match shape {
        Shape::BitSet => read_bits(&body, width, &mut runs)?,
        Shape::Runs => read_runs(&body, width, &mut runs)?,
    }
    Ok(runs)
}

fn read_bits(body: &[u8], width: usize, runs: &mut Runs) -> Result<(), MapError> {
    let (count, bits) = body.split_at_checked(width).ok_or(MapError::Foreign)?;
    let count = number(count)? as usize;
    let is_set = |index: usize| bits[index / 8] >> (index % 8) & 1 == 1;
    // The library adds one byte that it does not use.
    let is_long_enough = matches!(bits.len().checked_sub(count.div_ceil(8)), Some(0 | 1));
    if !is_long_enough || (count..8 * bits.len()).any(is_set) {
        return Err(MapError::Foreign);
    }
    (0..count).try_for_each(|index| runs.push(1, is_set(index)))
}

fn read_runs(body: &[u8], width: usize, runs: &mut Runs) -> Result<(), MapError> {
    if body.is_empty() || !body.len().is_multiple_of(width) {
        return Err(MapError::Foreign);
    }
    (body.chunks(width).zip([false, true].into_iter().cycle()))
        .try_for_each(|(length, is_done)| runs.push(number(length)?, is_done))
}

/// A signed big-endian integer, which must not be negative.
fn number(bytes: &[u8]) -> Result<u64, MapError> {
    match bytes[0] < 0x80 {
        true => Ok((bytes.iter()).fold(0, |number, &byte| number << 8 | u64::from(byte))),
        false => Err(MapError::Foreign),
    }
}
