//! Makes a guest's text fit to show: short, free of secrets, and inert in a terminal.

use std::collections::BTreeSet;

/// The most of a log line or failure message that is kept.
pub const MAX_TEXT_BYTES: usize = 8 << 10;

/// Lines of a secret that are shorter than this are too common to redact on their own.
const MIN_SECRET_LINE_BYTES: usize = 8;

pub struct Redactor {
    patterns: BTreeSet<String>,
    window: usize,
}

impl Redactor {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a String>) -> Self {
        let mut patterns = BTreeSet::new();
        for secret in secrets {
            patterns.insert(secret.trim().to_owned());
            // As a quoted string would show it.
            let quoted = format!("{:?}", secret.trim());
            patterns.insert(quoted[1..quoted.len() - 1].to_owned());
            // Standard output is redacted line by line.
            let lines = secret.lines().map(str::trim);
            patterns.extend(
                lines
                    .filter(|line| line.len() >= MIN_SECRET_LINE_BYTES)
                    .map(str::to_owned),
            );
        }
        patterns.remove("");
        let window = MAX_TEXT_BYTES + patterns.iter().map(String::len).max().unwrap_or(0);
        Self { patterns, window }
    }

    /// How much of a text `redact` needs to see, to know a secret that straddles the cut.
    pub fn window(&self) -> usize {
        self.window
    }

    /// Cuts `text` to length and replaces the secrets in it.
    pub fn redact(&self, text: &str) -> String {
        let cut = text.floor_char_boundary(MAX_TEXT_BYTES);
        let window = &text[..text.floor_char_boundary(self.window)];
        let mut secrets: Vec<_> = (self.patterns.iter())
            .flat_map(|pattern| window.match_indices(pattern.as_str()))
            .map(|(start, found)| (start, start + found.len()))
            .filter(|&(start, _)| start < cut)
            .collect();
        secrets.sort_unstable();

        let mut redacted = String::new();
        let mut copied = 0;
        for (start, end) in secrets {
            if start >= copied {
                redacted += &text[copied..start];
                redacted += "[redacted]";
            }
            copied = copied.max(end);
        }
        redacted += &text[copied.min(cut)..cut];
        if cut < text.len() {
            redacted.push('…');
        }
        redacted
    }

    /// Redacts `text` and escapes its control characters, but for those in `keep`.
    pub fn clean(&self, text: &str, keep: &[char]) -> String {
        let mut clean = String::new();
        for c in self.redact(text).chars() {
            if clean.len() >= MAX_TEXT_BYTES {
                clean.push('…');
                break;
            }
            if c.is_control() && !keep.contains(&c) {
                clean.extend(c.escape_default());
            } else {
                clean.push(c);
            }
        }
        clean
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redactor(secrets: &[&str]) -> Redactor {
        Redactor::new(&secrets.iter().map(|s| s.to_string()).collect::<Vec<_>>())
    }

    #[test]
    fn overlapping_quoted_and_multi_line_secrets_are_redacted() {
        let redactor = redactor(&["abcd", "cdef", "", "pa\"ss", "first line\nsecond line\n"]);
        assert_eq!(redactor.redact("<abcdef>"), "<[redacted]>");
        assert_eq!(redactor.redact(r#""pa\"ss""#), r#""[redacted]""#);
        assert_eq!(redactor.redact("a second line"), "a [redacted]");
    }

    #[test]
    fn a_secret_that_straddles_the_cut_leaves_no_prefix() {
        let padding = ".".repeat(MAX_TEXT_BYTES - 3);
        let redacted = redactor(&["hunter2"]).redact(&format!("{padding}hunter2 and more"));
        assert_eq!(redacted.trim_start_matches('.'), "[redacted]…");
    }

    #[test]
    fn control_characters_are_escaped_within_the_cap() {
        let redactor = redactor(&[]);
        assert_eq!(redactor.clean("\x1b[2J\r\n", &['\n']), "\\u{1b}[2J\\r\n");
        assert!(redactor.clean(&"\0".repeat(1 << 20), &[]).len() < MAX_TEXT_BYTES + 16);
    }
}
