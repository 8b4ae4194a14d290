//! Named values that belong to a record's key.

use std::time::Duration;

use crate::Record;
use crate::bindings::wasmill::handler::state;

/// The values of one record's key. Writes are seen at once, and kept only if the record succeeds.
#[derive(Clone, Copy, Debug)]
pub struct State<'a> {
    index: &'a u32,
}

impl Record<'_> {
    /// Needs `state = true` under `[allow]`. Using it for a record with no key rejects the record.
    pub fn state(&self) -> State<'_> {
        State { index: &self.index }
    }
}

impl State<'_> {
    /// `None` if it was never set, was deleted or has expired.
    pub fn get(self, name: &str) -> Option<Vec<u8>> {
        state::get(*self.index, name)
    }

    /// The value expires after `ttl`. With none, it stays until it is deleted.
    pub fn set(self, name: &str, value: impl AsRef<[u8]>, ttl: Option<Duration>) {
        let millis = |ttl: Duration| ttl.as_nanos().div_ceil(1_000_000).try_into();
        let ttl = ttl.map(|ttl| millis(ttl).unwrap_or(u64::MAX));
        state::set(*self.index, name, value.as_ref(), ttl);
    }

    pub fn delete(self, name: &str) {
        state::delete(*self.index, name);
    }
}
