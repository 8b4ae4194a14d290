//! The offset map: what is done beyond the committed offset, as commit metadata.
//!
//! `docs/formats.md` specifies the bytes. Maps that users have stored must stay readable, so any
//! change to them needs a new version.

pub(crate) mod bound;
mod codes;
mod metadata;
mod packing;
mod parallel_consumer;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::{cmp, io};

use bitstream_io::{BigEndian, BitRead, BitReader, BitWrite, BitWriter};

use crate::{Offset, TopicId};
use codes::Order;
pub use metadata::{Metadata, Predecessor};
use packing::{MOST_BYTES, MOST_RANGES, Runs, pack, unpack};

/// Outside Base64, so that consumers which keep Base64 there ignore our maps.
const MARK: u8 = b'~';
/// The versions. The second is the first with its body in a Zstandard frame.
const PLAIN: u8 = b'1';
const PACKED: u8 = b'2';
/// Checksum, topic id and leader epoch.
const HEADER_BYTES: usize = 4 + 16 + 4;
/// The bit that picks the encoding, and the two orders of the run codes.
const PREAMBLE_BITS: u64 = 1 + 2 * Order::BITS as u64;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OffsetMap {
    /// Ascending, apart from each other, not empty, and not below the committed offset.
    pub done: Vec<Range<Offset>>,
    pub topic: TopicId,
    /// The leader epoch of the highest finished record.
    pub leader_epoch: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MapError {
    #[error("the commit's metadata was written by another program")]
    Foreign,
    #[error("it was written by a newer wasmill")]
    Newer,
    #[error("it is damaged, or was made for another offset")]
    Damaged,
    #[error("it unpacks to more than {MOST_BYTES} bytes or {MOST_RANGES} ranges")]
    TooLarge,
}

impl From<io::Error> for MapError {
    fn from(_: io::Error) -> Self {
        Self::Damaged
    }
}

/// The bits left for runs or a bit set within `limit` bytes of text, if a map fits at all.
pub(crate) fn capacity_bits(limit: usize) -> Option<u64> {
    let bytes = (limit.checked_sub(2)? / 5 * 4).checked_sub(HEADER_BYTES)?;
    (bytes as u64 * 8).checked_sub(PREAMBLE_BITS)
}

impl OffsetMap {
    pub fn encode(&self, committed: Offset) -> String {
        self.encode_within(committed, usize::MAX)
    }

    /// Packs a map that would be longer than `limit`, if that shortens it. The result may still be
    /// too long. An imported map needs this: its writer packed it, and so had room for more.
    pub fn encode_within(&self, committed: Offset, limit: usize) -> String {
        let mut body = Vec::new();
        write_body(&mut body, &self.done, committed).expect("a Vec takes any bytes");
        let plain = self.wrap(PLAIN, &body, committed);
        if plain.len() <= limit || body.len() > MOST_BYTES || self.done.len() > MOST_RANGES {
            return plain;
        }
        let packed = self.wrap(PACKED, &pack(&body), committed);
        cmp::min_by_key(plain, packed, String::len)
    }

    fn wrap(&self, version: u8, body: &[u8], committed: Offset) -> String {
        let mut bytes = vec![0; 4];
        bytes.extend(self.topic.0);
        bytes.extend(self.leader_epoch.unwrap_or(-1).to_be_bytes());
        bytes.extend(body);
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        let checksum = checksum(version, committed, &bytes[4..]);
        bytes[..4].copy_from_slice(&checksum);
        format!("{}{}{}", MARK as char, version as char, z85::encode(bytes))
    }

    /// Reads our own maps; [`Metadata::of`] reads others too. Takes time and memory by the unpacked
    /// length of `metadata`, whatever offsets it claims.
    pub fn decode(metadata: &[u8], committed: Offset) -> Result<Self, MapError> {
        let (version, text) = match metadata {
            [MARK, version @ (PLAIN | PACKED), text @ ..] => (*version, text),
            [MARK, b'3'..=b'9', ..] => return Err(MapError::Newer),
            [MARK] => return Err(MapError::Damaged),
            _ => return Err(MapError::Foreign),
        };
        // The z85 crate reads a group that starts with '#' as its own padding, and can overflow on
        // it. No whole group starts so.
        if text.chunks(5).any(|group| group[0] == b'#') {
            return Err(MapError::Damaged);
        }
        let bytes = z85::decode(text).map_err(|_| MapError::Damaged)?;
        let (stated, rest) = bytes.split_first_chunk().ok_or(MapError::Damaged)?;
        if *stated != checksum(version, committed, rest) {
            return Err(MapError::Damaged);
        }
        let (topic, rest) = rest.split_first_chunk().ok_or(MapError::Damaged)?;
        let (leader_epoch, body) = rest.split_first_chunk().ok_or(MapError::Damaged)?;
        Ok(Self {
            done: match version {
                PACKED => read_body(&unpack(body)?, committed)?,
                _ => read_body(body, committed)?,
            },
            topic: TopicId(*topic),
            leader_epoch: Some(i32::from_be_bytes(*leader_epoch)).filter(|epoch| *epoch >= 0),
        })
    }

    /// Forgets everything from `offset` on.
    pub(crate) fn cut(&mut self, offset: Offset) {
        self.done.retain(|range| range.start < offset);
        if let Some(last) = self.done.last_mut() {
            last.end = last.end.min(offset);
        }
    }

    /// Drops the highest offsets until the rest takes at most `bits`. Dropping from the top keeps
    /// what is done a prefix of each lane.
    pub(crate) fn shorten(&mut self, committed: Offset, bits: u64) {
        let fits = |count: usize| Layout::of(&self.done[..count], committed).bits <= bits;
        if !fits(self.done.len()) {
            let counts: Vec<usize> = (1..=self.done.len()).collect();
            let kept = counts.partition_point(|&count| fits(count));
            // A bit set may reach further, into a range that a long gap has made too costly.
            let by_runs = kept.checked_sub(1).map(|last| self.done[last].end);
            let by_bits = committed.saturating_add_unsigned(bits);
            self.cut(by_runs.map_or(by_bits, |end| end.max(by_bits)));
        }
    }
}

/// Covers the committed offset too, so a map that a tool carried over to another offset is void.
fn checksum(version: u8, committed: Offset, bytes: &[u8]) -> [u8; 4] {
    let mut crc = crc32fast::Hasher::new();
    // Or one changed digit would have a frame read as a body.
    if version != PLAIN {
        crc.update(&[version]);
    }
    crc.update(&committed.to_be_bytes());
    crc.update(bytes);
    crc.finalize().to_be_bytes()
}

/// The shorter way to write some ranges.
struct Layout {
    /// The orders for unfinished and for done runs; `None` is the bit set.
    orders: Option<(Order, Order)>,
    bits: u64,
}

impl Layout {
    fn of(done: &[Range<Offset>], committed: Offset) -> Self {
        let (hole_order, hole_bits) = Order::best(runs(done, committed).map(|(hole, _)| hole));
        let (done_order, done_bits) = Order::best(runs(done, committed).map(|(_, done)| done));
        let span = done.last().map_or(0, |last| last.end.abs_diff(committed));
        Self {
            orders: (hole_bits + done_bits < span).then_some((hole_order, done_order)),
            bits: span.min(hole_bits + done_bits),
        }
    }
}

/// The lengths of each unfinished run and the done run after it. The first unfinished run is
/// counted from one below the committed offset, as it may be empty and no code stands for 0.
fn runs(done: &[Range<Offset>], committed: Offset) -> impl Iterator<Item = (u64, u64)> + Clone {
    done.iter().scan(committed - 1, |end, range| {
        let hole = range.start.abs_diff(std::mem::replace(end, range.end));
        Some((hole, range.end.abs_diff(range.start)))
    })
}

fn write_body(out: &mut Vec<u8>, done: &[Range<Offset>], committed: Offset) -> io::Result<()> {
    let mut bits = BitWriter::endian(out, BigEndian);
    let orders = Layout::of(done, committed).orders;
    bits.write_bit(orders.is_some())?;
    if let Some((hole_order, done_order)) = orders {
        bits.write_var(Order::BITS, hole_order.0)?;
        bits.write_var(Order::BITS, done_order.0)?;
        for (hole, done) in runs(done, committed) {
            hole_order.write(&mut bits, hole)?;
            done_order.write(&mut bits, done)?;
        }
    } else {
        let mut end = committed;
        for range in done {
            (end..range.end).try_for_each(|offset| bits.write_bit(offset >= range.start))?;
            end = range.end;
        }
    }
    bits.byte_align()
}

fn read_body(body: &[u8], committed: Offset) -> Result<Vec<Range<Offset>>, MapError> {
    let mut bits = BitReader::endian(body, BigEndian);
    let mut runs = Runs::starting_at(committed);
    if bits.read_bit()? {
        let hole_order = Order(bits.read_var(Order::BITS)?);
        let done_order = Order(bits.read_var(Order::BITS)?);
        runs.end -= 1;
        while let Some(hole) = hole_order.read(&mut bits)? {
            runs.push(hole, false)?;
            runs.push(done_order.read(&mut bits)?.ok_or(MapError::Damaged)?, true)?;
        }
    } else {
        while let Ok(is_done) = bits.read_bit() {
            runs.push(1, is_done)?;
        }
    }
    Ok(runs.done)
}
