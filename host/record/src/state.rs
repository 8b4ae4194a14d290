//! The named values of one key, and where a handler's calls find them.

use std::fmt::Debug;
use std::sync::Arc;

use integer_encoding::{VarInt, VarIntWriter};

/// The state of one partition. Calls for one key never overlap.
pub trait State: Debug + Send + Sync {
    /// What the key's last successful call left, expired values included. An error is the host's.
    fn read(&self, key: &[u8]) -> Result<Values, String>;

    /// Takes what the successful call for the record at `offset` left. That needs `growth` bytes
    /// more than what [`State::read`] gave.
    fn write(&self, offset: i64, key: &[u8], values: Values, growth: i64);

    /// What counts against the quota on the pipeline's whole state.
    fn total_bytes(&self) -> u64;

    /// The clock by which values expire, in milliseconds since the Unix epoch.
    fn now_ms(&self) -> u64 {
        crate::now_ms()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Named<'a> {
    pub name: &'a str,
    pub value: &'a [u8],
    /// The first millisecond at which it is gone. Never 0.
    pub expires_ms: Option<u64>,
}

/// All the values of one key, in order of name. Cloning copies no bytes.
///
/// They are held as the changelog holds them, which `docs/formats.md` describes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Values(Option<Arc<[u8]>>);

/// Walks encoded values, and stops short at the first that is malformed.
#[derive(Clone)]
pub struct NamedValues<'a>(&'a [u8]);

impl Values {
    /// Returns nothing unless `bytes` is well formed.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        NamedValues::check(bytes).map(|_| Self::holding(bytes))
    }

    pub fn encoded(&self) -> &[u8] {
        self.0.as_deref().unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// What they count as against quotas. A key with no values takes no room.
    pub fn size_with(&self, key: &[u8]) -> u64 {
        (self.0.as_ref()).map_or(0, |bytes| (key.len() + bytes.len()) as u64)
    }

    pub fn iter(&self) -> NamedValues<'_> {
        NamedValues(self.encoded())
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        let found = self.iter().find(|named| named.name == name);
        found.map(|named| named.value)
    }

    pub fn with(&self, new: Named<'_>) -> Self {
        self.splice(new.name, Some(new))
    }

    pub fn without(&self, name: &str) -> Self {
        self.splice(name, None)
    }

    /// Reads the clock only if some value can expire.
    pub fn unexpired(&self, now_ms: impl FnOnce() -> u64) -> Self {
        let expired = (self.iter().first_expiry()).map(|first| (first, now_ms()));
        let Some((_, now)) = expired.filter(|(first, now)| first <= now) else {
            return self.clone();
        };
        let mut bytes = Vec::new();
        for named in self.iter() {
            if named.expires_ms.is_none_or(|at| at > now) {
                named.encode(&mut bytes);
            }
        }
        Self::holding(&bytes)
    }

    fn splice(&self, name: &str, new: Option<Named<'_>>) -> Self {
        let old = self.encoded();
        let mut walk = self.iter();
        let (mut before, mut after) = (old.len(), old.len());
        while let (at, Some(named)) = (old.len() - walk.0.len(), walk.next()) {
            if named.name >= name {
                let next = old.len() - walk.0.len();
                (before, after) = (at, if named.name == name { next } else { at });
                break;
            }
        }
        let room = new.map_or(0, |new| name.len() + new.value.len() + 30);
        let mut bytes = Vec::with_capacity(old.len() + room);
        bytes.extend_from_slice(&old[..before]);
        new.inspect(|new| new.encode(&mut bytes));
        bytes.extend_from_slice(&old[after..]);
        Self::holding(&bytes)
    }

    fn holding(bytes: &[u8]) -> Self {
        Self((!bytes.is_empty()).then(|| bytes.into()))
    }
}

impl Named<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        let number = |out: &mut Vec<u8>, number: u64| {
            out.write_varint(number).expect("a Vec takes any bytes");
        };
        for field in [self.name.as_bytes(), self.value] {
            number(out, field.len() as u64);
            out.extend_from_slice(field);
        }
        number(out, self.expires_ms.unwrap_or(0));
    }
}

impl<'a> NamedValues<'a> {
    /// Returns nothing unless `bytes` is well formed.
    pub fn check(bytes: &'a [u8]) -> Option<Self> {
        let mut walk = Self(bytes);
        let mut last = None;
        while !walk.0.is_empty() {
            let name = Some(walk.next()?.name);
            last = (last < name).then_some(name)?;
        }
        Some(Self(bytes))
    }

    pub fn first_expiry(self) -> Option<u64> {
        self.filter_map(|named| named.expires_ms).min()
    }

    fn number(&mut self) -> Option<u64> {
        let (number, read) = u64::decode_var(self.0)?;
        self.0 = &self.0[read..];
        Some(number)
    }

    fn field(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?;
        self.0.split_off(..usize::try_from(length).ok()?)
    }
}

impl<'a> Iterator for NamedValues<'a> {
    type Item = Named<'a>;

    fn next(&mut self) -> Option<Named<'a>> {
        Some(Named {
            name: str::from_utf8(self.field()?).ok()?,
            value: self.field()?,
            expires_ms: Some(self.number()?).filter(|at| *at > 0),
        })
    }
}
