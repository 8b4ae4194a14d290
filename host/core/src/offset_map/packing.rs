//! Zstandard frames, and the bounds that keep a few bytes of one from unpacking to gigabytes.

use std::io::Read;
use std::ops::Range;

use ruzstd::decoding::StreamingDecoder;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use super::MapError;
use crate::Offset;

/// How every frame starts.
pub const FRAME_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
pub const MOST_BYTES: usize = 2 << 20;
pub const MOST_RANGES: usize = 1 << 18;
/// The decoder fills its window before it hands anything out. Parallel Consumer asks for 2 MiB.
const LARGEST_WINDOW: u64 = 8 << 20;

pub fn pack(body: &[u8]) -> Vec<u8> {
    compress_to_vec(body, CompressionLevel::Fastest)
}

/// Reads one frame, and ignores what follows it.
pub fn unpack(frame: &[u8]) -> Result<Vec<u8>, MapError> {
    let decoder = StreamingDecoder::new_with_max_window_size(frame, LARGEST_WINDOW);
    let mut body = Vec::new();
    (decoder.map_err(|_| MapError::Damaged)?)
        .take(MOST_BYTES as u64 + 1)
        .read_to_end(&mut body)?;
    match body.len() <= MOST_BYTES {
        true => Ok(body),
        false => Err(MapError::TooLarge),
    }
}

/// Gathers done ranges from runs of offsets, in ascending order.
pub struct Runs {
    pub done: Vec<Range<Offset>>,
    /// Where the last run ends.
    pub end: Offset,
}

impl Runs {
    pub fn starting_at(end: Offset) -> Self {
        let done = Vec::new();
        Self { done, end }
    }

    pub fn push(&mut self, length: u64, is_done: bool) -> Result<(), MapError> {
        let start = self.end;
        // Padding counts as unfinished, and may reach past the last offset that there can be.
        if !is_done || length == 0 {
            self.end = start.saturating_add_unsigned(length);
            return Ok(());
        }
        self.end = (start.checked_add_unsigned(length)).ok_or(MapError::Damaged)?;
        match self.done.last_mut() {
            Some(last) if last.end == start => last.end = self.end,
            _ => self.done.push(start..self.end),
        }
        match self.done.len() <= MOST_RANGES {
            true => Ok(()),
            false => Err(MapError::TooLarge),
        }
    }
}
