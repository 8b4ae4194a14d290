//! An output, described by how it differs from its input.

use crate::Header;
use crate::bindings::wasmill::handler::outputs::{self, Field};

/// What [`Record::emit`](crate::Record::emit) writes. All that is not set is the input's.
#[derive(Clone, Debug)]
#[must_use = "pass it to `Record::emit`"]
pub struct Output {
    pub(crate) fields: outputs::Output,
    pub(crate) added_headers: Vec<Header>,
}

impl Default for Output {
    fn default() -> Self {
        Self::new()
    }
}

impl Output {
    /// The input as it is, for the pipeline's first output topic.
    pub fn new() -> Self {
        Self {
            fields: outputs::Output {
                topic: None,
                key: Field::Inherited,
                value: Field::Inherited,
                headers: None,
                timestamp: None,
            },
            added_headers: Vec::new(),
        }
    }

    /// Must be one of the manifest's output topics.
    pub fn topic(mut self, topic: impl Into<String>) -> Self {
        self.fields.topic = Some(topic.into());
        self
    }

    pub fn key(mut self, key: impl Into<Vec<u8>>) -> Self {
        self.fields.key = Field::Bytes(key.into());
        self
    }

    pub fn no_key(mut self) -> Self {
        self.fields.key = Field::Absent;
        self
    }

    pub fn value(mut self, value: impl Into<Vec<u8>>) -> Self {
        self.fields.value = Field::Bytes(value.into());
        self
    }

    pub fn tombstone(mut self) -> Self {
        self.fields.value = Field::Absent;
        self
    }

    /// Adds a header after the others.
    pub fn header(mut self, name: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Self {
        self.added_headers.push(Header {
            name: name.into(),
            value: Some(value.into()),
        });
        self
    }

    /// Takes the place of the input's headers.
    pub fn headers(mut self, headers: impl IntoIterator<Item = Header>) -> Self {
        self.fields.headers = Some(headers.into_iter().collect());
        self
    }

    /// Milliseconds since the Unix epoch, at least 1.
    pub fn timestamp(mut self, timestamp: i64) -> Self {
        self.fields.timestamp = Some(timestamp);
        self
    }
}
