//! Keeps a flood of failures out of the log: each error is logged a few times, and then counted.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tracing::warn;

const LINES_OF_ONE_ERROR: u32 = 5;
/// Errors that all differ are a flood too.
const LINES_PER_ROUND: u32 = 200;
const ROUND: Duration = Duration::from_secs(10);
const GIST_CHARS: usize = 160;

pub struct Flood {
    round_ends: Instant,
    lines: u32,
    /// By gist. An error is forgotten after a round without it.
    errors: BTreeMap<String, Tally>,
    others_left_out: u64,
}

#[derive(Default)]
struct Tally {
    lines: u32,
    left_out: u64,
    in_this_round: bool,
}

/// What the failures of one error have in common: the start of the text, but for its numbers.
pub fn gist(kind: &str, text: &str) -> String {
    let mut gist = format!("{kind}: ");
    for c in text.chars().take(GIST_CHARS) {
        match c {
            '0'..='9' if gist.ends_with('#') => {}
            '0'..='9' => gist.push('#'),
            '\n' => gist.push(' '),
            _ => gist.push(c),
        }
    }
    gist
}

impl Flood {
    pub fn new(now: Instant) -> Self {
        Self {
            round_ends: now + ROUND,
            lines: 0,
            errors: BTreeMap::new(),
            others_left_out: 0,
        }
    }

    /// Whether to log this failure.
    pub fn admits(&mut self, kind: &str, text: &str) -> bool {
        let (gist, has_room) = (gist(kind, text), self.lines < LINES_PER_ROUND);
        let takes_new = has_room && self.errors.len() < 2 * LINES_PER_ROUND as usize;
        if !takes_new && !self.errors.contains_key(&gist) {
            self.others_left_out += 1;
            return false;
        }
        let tally = self.errors.entry(gist).or_default();
        let admitted = has_room && tally.lines < LINES_OF_ONE_ERROR;
        tally.in_this_round = true;
        tally.lines += u32::from(admitted);
        tally.left_out += u64::from(!admitted);
        self.lines += u32::from(admitted);
        admitted
    }

    pub fn set_time(&mut self, now: Instant) {
        if now >= self.round_ends {
            self.round_ends = now + ROUND;
            self.end_round();
        }
    }

    /// Logs how many were left out.
    pub fn end_round(&mut self) {
        self.errors.retain(|error, tally| {
            if let count @ 1.. = std::mem::take(&mut tally.left_out) {
                warn!(count, error, "failures were left out of the log");
            }
            std::mem::take(&mut tally.in_this_round)
        });
        if let count @ 1.. = std::mem::take(&mut self.others_left_out) {
            warn!(count, "failures were left out of the log");
        }
        self.lines = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted(flood: &mut Flood, text: impl Fn(u32) -> String) -> u32 {
        (0..10_000)
            .filter(|&n| flood.admits("trap", &text(n)))
            .count() as u32
    }

    #[test]
    fn an_error_is_logged_again_only_after_a_quiet_round_and_drowns_no_other() {
        let mut flood = Flood::new(Instant::now());
        let numbered = |n| format!("order {n} is odd");
        assert_eq!(admitted(&mut flood, numbered), LINES_OF_ONE_ERROR);
        assert!(flood.admits("trap", "another"));
        flood.end_round();
        assert_eq!(admitted(&mut flood, numbered), 0);
        flood.end_round();
        flood.end_round();
        assert_eq!(admitted(&mut flood, numbered), LINES_OF_ONE_ERROR);
    }

    #[test]
    fn errors_that_all_differ_fill_neither_the_log_nor_memory() {
        let mut flood = Flood::new(Instant::now());
        for round in 1..5 {
            let text = |n| char::from_u32(0x10000 * round + n).unwrap().into();
            assert_eq!(admitted(&mut flood, text), LINES_PER_ROUND);
            flood.end_round();
            assert_eq!(flood.errors.len(), LINES_PER_ROUND as usize);
        }
    }
}
