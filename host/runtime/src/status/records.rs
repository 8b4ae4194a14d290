//! The parts of a status that tell of single records, and so may hold tenants' data.

use std::fmt::Write;
use std::ops::Range;

use serde::Serialize;
use wasmill_core::{Offset, Oldest};

use super::{Reason, Status};
use crate::driver::Live;

pub const KEY_BYTES: usize = 256;
/// Finer than a screen can draw them.
const MOST_RANGES: usize = 256;

/// A partition's oldest unfinished record, which is where its commit stands.
#[derive(Clone, Debug, Serialize)]
pub struct OldestRecord {
    pub offset: i64,
    pub timestamp_ms: Option<i64>,
    pub key: Option<String>,
    /// Those that have failed and counted. A hold gives them back.
    pub attempts: u32,
    pub phase: &'static str,
    pub error: Option<LastError>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LastError {
    pub cause: &'static str,
    pub message: Option<String>,
}

/// The latest of `count` failures that read alike.
#[derive(Clone, Debug, Serialize)]
pub struct RecentError {
    pub time_ms: i64,
    pub topic: String,
    pub partition: i32,
    pub offset: Option<i64>,
    pub key: Option<String>,
    pub cause: &'static str,
    pub message: Option<String>,
    pub count: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct HotKey {
    pub key: Option<String>,
    /// Of the last minute's records, by a sample.
    pub share: f64,
}

impl From<Oldest<Live>> for OldestRecord {
    fn from(oldest: Oldest<Live>) -> Self {
        Self {
            offset: oldest.record.offset(),
            timestamp_ms: oldest.record.timestamp(),
            key: oldest.record.key().map(show_key),
            attempts: oldest.attempts,
            phase: oldest.phase.name(),
            error: oldest.failure.map(|fault| LastError {
                cause: fault.cause,
                message: Some(fault.message.clone()),
            }),
        }
    }
}

impl Status {
    /// Takes out keys, and error messages, which may quote a record.
    pub fn withhold_contents(&mut self) {
        for oldest in self.partitions.iter_mut().flat_map(|p| &mut p.oldest) {
            oldest.key = None;
            oldest
                .error
                .iter_mut()
                .for_each(|error| error.message = None);
        }
        let stalls = self.partitions.iter_mut().flat_map(|p| &mut p.stalls);
        for stall in stalls.filter(|stall| stall.reason == Reason::StateUnreadable) {
            self.causes.retain(|cause| *cause != stall.detail);
            stall.detail = "the state of a key cannot be read".into();
            self.causes.push(stall.detail.clone());
        }
        for error in &mut self.errors {
            (error.key, error.message) = (None, None);
        }
        self.hot_keys.iter_mut().for_each(|hot| hot.key = None);
    }
}

/// The start of a key as text, with `\xNN` for each byte that is not printable.
pub fn show_key(key: &[u8]) -> String {
    let mut text = String::new();
    let escape = |text: &mut String, bytes: &[u8]| {
        bytes
            .iter()
            .for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    };
    for chunk in key[..key.len().min(KEY_BYTES)].utf8_chunks() {
        for c in chunk.valid().chars() {
            // Those that turn the direction of writing would garble what follows the key.
            if c.is_control()
                || matches!(c, '\\' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
            {
                escape(&mut text, c.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                text.push(c);
            }
        }
        escape(&mut text, chunk.invalid());
    }
    text.extend((key.len() > KEY_BYTES).then_some('…'));
    text
}

/// The longest of the ranges, in order. It never calls an unfinished offset done.
pub fn coarsen(mut done: Vec<Range<Offset>>) -> Vec<[i64; 2]> {
    if done.len() > MOST_RANGES {
        done.select_nth_unstable_by_key(MOST_RANGES, |range| range.start - range.end);
        done.truncate(MOST_RANGES);
        done.sort_unstable_by_key(|range| range.start);
    }
    done.iter().map(|range| [range.start, range.end]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_shown_inert_unambiguous_and_short() {
        assert_eq!(show_key("café <b>".as_bytes()), "café <b>");
        assert_eq!(show_key(b"\x1b[2J\n\xff\\x"), r"\x1b[2J\x0a\xff\x5cx");
        assert_eq!(show_key("\u{202e}".as_bytes()), r"\xe2\x80\xae");
        assert_eq!(show_key(&[b'k'; 1000]), "k".repeat(KEY_BYTES) + "…");
    }

    #[test]
    fn a_coarse_map_keeps_the_long_ranges() {
        let short = (0..1000).map(|n| 2 * n..2 * n + 1);
        let coarse = coarsen(short.chain(Some(5000..9000)).collect());
        assert_eq!(
            (coarse.len(), coarse.last()),
            (MOST_RANGES, Some(&[5000, 9000]))
        );
        assert!(coarse.is_sorted());
    }
}
