//! Writes a message as JSON, within the limits.
//!
//! prost bounds the nesting of what it decodes, but starts counting anew within each `Any`. Each
//! `Any` that is being written also keeps copies of its bytes, which may be nearly the whole record.

use std::io::{self, Write};

use prost_reflect::{DynamicMessage, SerializeOptions};
use serde_json::ser::{Formatter, Serializer};

use crate::limits::{MAX_BYTES, descend, too_large};
use crate::misfit::{Misfit, Result};

/// For a record's size times the `Any`s that lie one within another.
const MAX_ANY_BYTES: usize = 64 << 20;

struct Room<'a> {
    out: &'a mut Vec<u8>,
    limit: usize,
}

struct Depth {
    levels: usize,
    /// A bit for each open level that is an `Any`, which is known by its first key.
    anys: u128,
    is_in_first_key: bool,
    record_bytes: usize,
}

pub fn write(
    message: &DynamicMessage,
    record_bytes: usize,
    options: &SerializeOptions,
    out: &mut Vec<u8>,
) -> Result<()> {
    let limit = out.len() + MAX_BYTES;
    let depth = Depth {
        levels: 0,
        anys: 0,
        is_in_first_key: false,
        record_bytes,
    };
    let mut json = Serializer::with_formatter(Room { out, limit }, depth);
    (message.serialize_with_options(&mut json, options)).map_err(Misfit::new)
}

impl Write for Room<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.out.len() + bytes.len() <= self.limit {
            true => self.out.write(bytes),
            false => Err(io::Error::other(too_large())),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Depth {
    fn open(&mut self, bracket: &[u8], out: &mut (impl Write + ?Sized)) -> io::Result<()> {
        self.levels = descend(self.levels).map_err(io::Error::other)?;
        out.write_all(bracket)
    }

    fn close(&mut self, bracket: &[u8], out: &mut (impl Write + ?Sized)) -> io::Result<()> {
        self.anys &= !(1 << self.levels);
        self.levels -= 1;
        out.write_all(bracket)
    }
}

impl Formatter for Depth {
    fn begin_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.open(b"[", out)
    }

    fn end_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.close(b"]", out)
    }

    fn begin_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.open(b"{", out)
    }

    fn end_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.close(b"}", out)
    }

    fn begin_object_key<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.is_in_first_key = first;
        if first { Ok(()) } else { out.write_all(b",") }
    }

    fn end_object_key<W: Write + ?Sized>(&mut self, _: &mut W) -> io::Result<()> {
        self.is_in_first_key = false;
        Ok(())
    }

    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if self.is_in_first_key && text == "@type" {
            self.anys |= 1 << self.levels;
            if self.anys.count_ones() as usize * self.record_bytes > MAX_ANY_BYTES {
                return Err(io::Error::other(format!(
                    "its size times its levels of `Any` is over the limit of {} MiB",
                    MAX_ANY_BYTES >> 20
                )));
            }
        }
        out.write_all(text.as_bytes())
    }
}
