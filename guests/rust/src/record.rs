//! The record that a handler is given.

use crate::Output;
pub use crate::bindings::wasmill::handler::types::Header;
use crate::bindings::wasmill::handler::{outputs, records};

#[derive(Debug)]
pub struct Record<'a> {
    pub(crate) partition: i32,
    pub(crate) offset: i64,
    pub(crate) timestamp: Option<i64>,
    pub(crate) attempt: u32,
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) value: Option<&'a [u8]>,
    /// Its position in the batch.
    pub(crate) index: u32,
}

impl Record<'_> {
    pub fn topic(&self) -> String {
        records::topic()
    }

    pub fn partition(&self) -> i32 {
        self.partition
    }

    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// Milliseconds since the Unix epoch, if the record has a timestamp.
    pub fn timestamp(&self) -> Option<i64> {
        self.timestamp
    }

    /// 1 on the first try.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    pub fn key(&self) -> Option<&[u8]> {
        self.key
    }

    /// `None` for a tombstone.
    pub fn value(&self) -> Option<&[u8]> {
        self.value
    }

    /// All headers, in order. Names may repeat.
    pub fn headers(&self) -> Vec<Header> {
        records::headers(self.index)
    }

    /// The value of the last header with this name, unless it is null.
    pub fn header(&self, name: impl AsRef<[u8]>) -> Option<Vec<u8>> {
        records::header_value(self.index, name.as_ref())
    }

    /// A UUID for an `Idempotency-Key` header: the same on every attempt of this record, and
    /// different for any other record or pipeline.
    pub fn idempotency_key(&self) -> String {
        records::idempotency_key(self.index)
    }

    /// Adds an output, which is written only if this record succeeds.
    pub fn emit(&self, mut output: Output) {
        if !output.added_headers.is_empty() {
            let headers = output.fields.headers.get_or_insert_with(|| self.headers());
            headers.append(&mut output.added_headers);
        }
        outputs::emit(self.index, &output.fields);
    }

    /// Emits this record as it is. For batches: outside them, return `Verdict::Forward`.
    pub fn forward(&self) {
        outputs::forward(self.index);
    }

    /// Emits this record with another value. For batches, as `forward` is.
    pub fn replace(&self, value: impl AsRef<[u8]>) {
        outputs::replace(self.index, Some(value.as_ref()));
    }
}
