//! An input record, held in one allocation.

use std::sync::Arc;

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
    /// The key, the value, then each header's name and value behind their lengths.
    bytes: Arc<[u8]>,
}

impl Record {
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// Milliseconds since the Unix epoch, if the record has a timestamp.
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
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    fn after_key(&self) -> &[u8] {
        split(&self.bytes, self.key_len).1
    }
}

/// A record's headers, in order.
#[derive(Clone, Debug)]
pub struct Headers<'a>(&'a [u8]);

impl<'a> Headers<'a> {
    fn field(&mut self) -> Option<Option<&'a [u8]>> {
        let (len, rest) = self.0.split_first_chunk()?;
        let (field, rest) = split(rest, u32::from_le_bytes(*len));
        self.0 = rest;
        Some(field)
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
        self.scratch.clear();
        self.scratch.extend_from_slice(key.unwrap_or_default());
        self.scratch.extend_from_slice(value.unwrap_or_default());
        for (name, value) in headers {
            for field in [Some(name), value] {
                self.scratch.extend_from_slice(&length(field).to_le_bytes());
                self.scratch.extend_from_slice(field.unwrap_or_default());
            }
        }
        Record {
            offset,
            timestamp,
            key_len: length(key),
            value_len: length(value),
            bytes: Arc::from(self.scratch.as_slice()),
        }
    }
}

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
}
