//! Writes a message as JSON, within the limits.
//!
//! prost bounds the nesting of what it decodes, but starts counting anew within each `Any`.

use std::io::{self, Write};

use prost_reflect::{DynamicMessage, SerializeOptions};
use serde_json::ser::{Formatter, Serializer};

use crate::limits::{MAX_BYTES, descend, too_large};
use crate::misfit::{Misfit, Result};

struct Room<'a> {
    out: &'a mut Vec<u8>,
    limit: usize,
}

struct Depth(usize);

pub fn write(
    message: &DynamicMessage,
    options: &SerializeOptions,
    out: &mut Vec<u8>,
) -> Result<()> {
    let limit = out.len() + MAX_BYTES;
    let mut json = Serializer::with_formatter(Room { out, limit }, Depth(0));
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
        self.0 = descend(self.0).map_err(io::Error::other)?;
        out.write_all(bracket)
    }

    fn close(&mut self, bracket: &[u8], out: &mut (impl Write + ?Sized)) -> io::Result<()> {
        self.0 -= 1;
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
}
