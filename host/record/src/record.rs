//! An input record, held in one allocation.

use std::sync::Arc;

use integer_encoding::{VarInt, VarIntWriter};

/// A header's name and value.
pub type Header<'a> = (&'a [u8], Option<&'a [u8]>);

/// The length that stands for null.
const NULL: u32 = u32::MAX;

/// An input record. Cloning it copies no bytes.
///
/// It owns its bytes, so one stuck record does not pin the whole fetch that brought it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    offset: i64,
    timestamp: Option<i64>,
    key_len: u32,
    value_len: u32,
    /// The key, the value, then the headers as Kafka writes them, so that they are parsed only if
    /// someone reads them.
    bytes: Arc<[u8]>,
}

impl Record {
    #[inline]
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// Milliseconds since the Unix epoch, if the record has a timestamp.
    #[inline]
    pub fn timestamp(&self) -> Option<i64> {
        self.timestamp
    }

    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        split(&self.bytes, self.key_len).0
    }

    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        split(self.after_key(), self.value_len).0
    }

    #[inline]
    pub fn headers(&self) -> Headers<'_> {
        Headers(split(self.after_key(), self.value_len).1)
    }

    /// The bytes held for key, value and headers.
    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    fn after_key(&self) -> &[u8] {
        split(&self.bytes, self.key_len).1
    }
}

/// A record's headers, in order. Each name and value follows its length, a zigzag varint with -1
/// for null.
#[derive(Clone, Debug)]
pub struct Headers<'a>(pub(crate) &'a [u8]);

impl<'a> Headers<'a> {
    #[inline]
    fn field(&mut self) -> Option<Option<&'a [u8]>> {
        let (len, read) = i32::decode_var(self.0)?;
        self.0 = &self.0[read..];
        match usize::try_from(len) {
            Ok(len) => self.0.split_off(..len).map(Some),
            Err(_) => Some(None),
        }
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    #[inline]
    fn next(&mut self) -> Option<Header<'a>> {
        Some((self.field()??, self.field()?))
    }
}

/// Builds records, reusing one buffer so that each costs a single allocation.
#[derive(Default)]
pub struct RecordBuilder {
    scratch: Vec<u8>,
}

impl RecordBuilder {
    pub fn build<'a>(
        &mut self,
        offset: i64,
        timestamp: Option<i64>,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl IntoIterator<Item = Header<'a>>,
    ) -> Record {
        self.build_with(offset, timestamp, key, value, |bytes| {
            for field in headers
                .into_iter()
                .flat_map(|(name, value)| [Some(name), value])
            {
                bytes
                    .write_varint(length(field).cast_signed())
                    .expect("a Vec takes any bytes");
                bytes.extend_from_slice(field.unwrap_or_default());
            }
        })
    }

    /// `headers` is what follows the value in a record of Kafka's: a count, then each header.
    #[inline]
    pub fn fetched(
        &mut self,
        offset: i64,
        timestamp: Option<i64>,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[u8],
    ) -> Record {
        self.build_with(offset, timestamp, key, value, |bytes| {
            if let Some((1.., read)) = i32::decode_var(headers) {
                bytes.extend_from_slice(&headers[read..]);
            }
        })
    }

    #[inline]
    fn build_with(
        &mut self,
        offset: i64,
        timestamp: Option<i64>,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        append_headers: impl FnOnce(&mut Vec<u8>),
    ) -> Record {
        self.scratch.clear();
        self.scratch.extend_from_slice(key.unwrap_or_default());
        self.scratch.extend_from_slice(value.unwrap_or_default());
        append_headers(&mut self.scratch);
        Record {
            offset,
            timestamp,
            key_len: length(key),
            value_len: length(value),
            bytes: Arc::from(self.scratch.as_slice()),
        }
    }
}

#[inline]
fn length(field: Option<&[u8]>) -> u32 {
    field.map_or(NULL, |bytes| {
        u32::try_from(bytes.len()).expect("Kafka's lengths fit in 31 bits")
    })
}

#[inline]
fn split(bytes: &[u8], len: u32) -> (Option<&[u8]>, &[u8]) {
    if len == NULL {
        return (None, bytes);
    }
    let (field, rest) = bytes.split_at(len as usize);
    (Some(field), rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mix_of_null_empty_and_binary_fields_survives() {
        let fields: [Option<&[u8]>; 3] = [None, Some(b""), Some(b"\xff\xff\xff\xff\0")];
        let headers: Vec<Header> = fields
            .iter()
            .flatten()
            .flat_map(|name| fields.map(|value| (*name, value)))
            .collect();
        let mut builder = RecordBuilder::default();
        for key in fields {
            for value in fields {
                for count in 0..=headers.len() {
                    let headers = &headers[..count];
                    let record = builder.build(7, None, key, value, headers.iter().copied());
                    assert_eq!((record.key(), record.value()), (key, value));
                    assert_eq!(record.headers().collect::<Vec<_>>(), headers);
                }
            }
        }
    }

    #[test]
    fn fetched_headers_are_read_as_far_as_they_are_whole() {
        let wire = b"\x04\x02a\x01\x04b\0\x04xy";
        let all: [Header; 2] = [(b"a", None), (b"b\0", Some(b"xy"))];
        for cut in 0..=wire.len() {
            let record = RecordBuilder::default().fetched(0, None, None, Some(b"v"), &wire[..cut]);
            let whole = usize::from(cut >= 4) + usize::from(cut == wire.len());
            assert_eq!(record.headers().collect::<Vec<_>>(), all[..whole]);
        }
    }
}
