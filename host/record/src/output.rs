//! What a call produced, described by how it differs from the input.

use integer_encoding::VarInt;
use smallvec::SmallVec;

use crate::{Header, Record};

/// One call's outputs, in order. Most calls have one, which needs no allocation.
pub type Outputs = SmallVec<[Output; 1]>;

pub type OwnedHeader = (Vec<u8>, Option<Vec<u8>>);

/// One output. The default forwards the input as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    pub value: Value,
    /// Boxed, because most outputs have none.
    pub overrides: Option<Box<Overrides>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Value {
    #[default]
    Inherited,
    Tombstone,
    Bytes(Vec<u8>),
}

/// The parts other than the value that an output sets. `None` inherits from the input.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Overrides {
    /// An index into the pipeline's output topics.
    pub topic: usize,
    pub key: Option<Option<Vec<u8>>>,
    pub headers: Option<Vec<OwnedHeader>>,
    pub timestamp: Option<i64>,
}

impl Output {
    /// An index into the pipeline's output topics.
    #[inline]
    pub fn topic(&self) -> usize {
        self.overrides.as_ref().map_or(0, |set| set.topic)
    }

    /// Fills in what this output inherits from `input`.
    #[inline]
    pub fn resolve<'a>(&'a self, input: &'a Record) -> Message<'a> {
        let set = self.overrides.as_deref();
        Message {
            key: match set.and_then(|set| set.key.as_ref()) {
                Some(key) => key.as_deref(),
                None => input.key(),
            },
            value: match &self.value {
                Value::Inherited => input.value(),
                Value::Tombstone => None,
                Value::Bytes(bytes) => Some(bytes),
            },
            timestamp: set.and_then(|set| set.timestamp).or(input.timestamp()),
            input,
            headers: set.and_then(|set| set.headers.as_deref()),
        }
    }
}

/// An output as it is written.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// Milliseconds since the Unix epoch.
    pub timestamp: Option<i64>,
    input: &'a Record,
    headers: Option<&'a [OwnedHeader]>,
}

impl<'a> Message<'a> {
    #[inline]
    pub fn headers(&self) -> impl Iterator<Item = Header<'a>> + use<'a> {
        let mut inherited = self.input.headers();
        let mut set = self.headers.map(<[_]>::iter);
        std::iter::from_fn(move || match &mut set {
            Some(set) => set
                .next()
                .map(|(name, value)| (&name[..], value.as_deref())),
            None => inherited.next(),
        })
    }

    /// The bytes of key and value, and of the headers as Kafka writes them.
    #[inline]
    pub fn size(&self) -> usize {
        let len = |field: Option<&[u8]>| field.map_or(0, <[u8]>::len);
        let framed = |field| len(field) + (len(field) as i64).required_space();
        let headers = match self.headers {
            Some(set) => set
                .iter()
                .map(|(name, value)| framed(Some(name)) + framed(value.as_deref()))
                .sum(),
            None => self.input.headers().0.len(),
        };
        len(self.key) + len(self.value) + headers
    }
}
