//! JSON, a token at a time, for a caller that knows what should come next.
//!
//! Plain ASCII is copied as it is. Strings with anything else in them are left to serde_json.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::limits::{MAX_BYTES, descend, too_large};
use crate::misfit::{Misfit, Result};

/// How many leading bytes are ASCII that stands for itself in a string.
#[inline]
fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let (words, rest) = bytes.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        // Each sets the top bit of the first byte that it finds, and of none before that.
        let control = word.wrapping_sub(ONES * 0x20);
        let equal = |byte: u8| (word ^ (ONES * u64::from(byte))).wrapping_sub(ONES);
        let found = (word | control | equal(b'"') | equal(b'\\')) & (ONES << 7);
        if found != 0 {
            return index * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    let is_plain = |byte: &&u8| matches!(byte, 0x20..0x80) && !matches!(byte, b'"' | b'\\');
    words.len() * 8 + rest.iter().take_while(is_plain).count()
}

#[inline]
pub fn write_string(bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
    if plain_length(bytes) == bytes.len() {
        write_plain(bytes, out);
    } else {
        let text = str::from_utf8(bytes).map_err(|_| Misfit::new("a string is not UTF-8"))?;
        write(text, out);
    }
    Ok(())
}

/// Writes a string that needs no escapes.
#[inline]
pub fn write_plain(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    out.extend_from_slice(bytes);
    out.push(b'"');
}

pub fn write(value: &(impl Serialize + ?Sized), out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("a Vec takes any bytes");
}

/// `before`, `name` as a string, and a colon.
pub fn key(before: &str, name: &str) -> Box<[u8]> {
    let mut key = before.as_bytes().to_vec();
    write(name, &mut key);
    key.push(b':');
    key.into()
}

/// Holds a text against the limits before a parser sees it, and returns how deep it nests.
pub fn measure(text: &[u8]) -> Result<usize> {
    if text.len() > MAX_BYTES {
        return Err(too_large());
    }
    let (mut depth, mut deepest, mut in_string) = (0, 0, false);
    let mut bytes = text.iter();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) => {
                depth = descend(depth)?;
                deepest = deepest.max(depth);
            }
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(deepest)
}

/// The text that is still to be read.
pub struct Tokens<'a>(pub &'a [u8]);

impl<'a> Tokens<'a> {
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.0 {
                [byte @ b'!'..=0xff, ..] => return Some(*byte),
                [b' ' | b'\t' | b'\n' | b'\r', rest @ ..] => self.0 = rest,
                other => return other.first().copied(),
            }
        }
    }

    /// Passes over `token` if it comes next.
    #[inline]
    pub fn eat(&mut self, token: &[u8]) -> bool {
        self.peek();
        let rest = self.0.strip_prefix(token);
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }

    #[inline]
    pub fn expect(&mut self, token: u8, what: &str) -> Result<()> {
        match self.eat(&[token]) {
            true => Ok(()),
            false => Err(self.unexpected(what)),
        }
    }

    /// Whether an object or an array goes on, after `count` members. `close` ends it.
    #[inline]
    pub fn has_more(&mut self, count: usize, close: u8) -> Result<bool> {
        if self.eat(&[close]) {
            return Ok(false);
        }
        if count > 0 {
            self.expect(b',', "a comma or a closing bracket")?;
        }
        Ok(true)
    }

    /// The bytes are UTF-8.
    #[inline]
    pub fn string(&mut self, what: &str) -> Result<Cow<'a, [u8]>> {
        if self.peek() != Some(b'"') {
            return Err(self.unexpected(what));
        }
        let inside = &self.0[1..];
        match inside.split_at(plain_length(inside)) {
            (plain, [b'"', rest @ ..]) => {
                self.0 = rest;
                Ok(Cow::Borrowed(plain))
            }
            _ => self.any_string(),
        }
    }

    fn any_string(&mut self) -> Result<Cow<'a, [u8]>> {
        #[derive(Deserialize)]
        struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

        let mut texts = serde_json::Deserializer::from_slice(self.0).into_iter();
        let Some(Ok(Text(text))) = texts.next() else {
            return Err(Misfit::new("a string is not valid JSON in UTF-8"));
        };
        self.0 = &self.0[texts.byte_offset()..];
        Ok(match text {
            Cow::Borrowed(text) => Cow::Borrowed(text.as_bytes()),
            Cow::Owned(text) => Cow::Owned(text.into_bytes()),
        })
    }

    /// A member's name, and its colon.
    pub fn name(&mut self) -> Result<Cow<'a, [u8]>> {
        let name = self.string("a name in quotes")?;
        self.expect(b':', "a colon").map(|()| name)
    }

    /// A number as it is written, or a string's contents.
    #[inline]
    pub fn scalar(&mut self, what: &str) -> Result<Cow<'a, [u8]>> {
        if !matches!(self.peek(), Some(b'0'..=b'9' | b'-')) {
            return self.string(what);
        }
        let belongs = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
        let (number, rest) = self.0.split_at(self.0.iter().take_while(belongs).count());
        self.0 = rest;
        Ok(Cow::Borrowed(number))
    }

    #[cold]
    pub fn unexpected(&mut self, what: &str) -> Misfit {
        let found = match (self.peek(), self.0) {
            (None, _) => "the end",
            (Some(b'"'), _) => "a string",
            (Some(b'{'), _) => "an object",
            (Some(b'['), _) => "an array",
            (Some(b'0'..=b'9' | b'-'), _) => "a number",
            (_, rest) if rest.starts_with(b"null") => "null",
            (_, rest) if rest.starts_with(b"true") || rest.starts_with(b"false") => "a boolean",
            _ => "text that is not JSON",
        };
        Misfit::new(format!("expected {what}, but found {found}"))
    }
}
