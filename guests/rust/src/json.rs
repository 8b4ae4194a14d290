//! Values as JSON.

use std::time::Duration;

use serde::de::DeserializeOwned;
use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::{Failure, Record, Result, State, Verdict};

impl Record<'_> {
    /// The value as JSON, or `None` for a tombstone. A value that does not parse is rejected.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<Option<T>> {
        let reject = |error: &dyn Display| {
            Failure::reject(format_args!("the value is not the JSON expected: {error}"))
        };
        // One check of the whole text is much quicker than one of each string in it.
        let text = self
            .value()
            .map(str::from_utf8)
            .transpose()
            .map_err(|e| reject(&e))?;
        text.map(serde_json::from_str)
            .transpose()
            .map_err(|e| reject(&e))
    }
}

impl State<'_> {
    /// A value that does not parse is a retry: the record is not to blame.
    pub fn get_json<T: DeserializeOwned>(self, name: &str) -> Result<Option<T>> {
        let parsed = self.get(name).map(|value| serde_json::from_slice(&value));
        parsed.transpose().map_err(|e| {
            Failure::retry(format_args!(
                "the state {name} is not the JSON expected: {e}"
            ))
        })
    }

    pub fn set_json(self, name: &str, value: &impl Serialize, ttl: Option<Duration>) -> Result<()> {
        self.set(name, to_json(value)?, ttl);
        Ok(())
    }
}

/// Serialises `value`. One that JSON cannot hold rejects the record.
pub fn to_json(value: &impl Serialize) -> Result<Vec<u8>> {
    write(value, 128)
}

fn write(value: &impl Serialize, expected_len: usize) -> Result<Vec<u8>> {
    let mut json = Vec::with_capacity(expected_len);
    serde_json::to_writer(&mut json, value)
        .map_err(|e| Failure::reject(format_args!("cannot write JSON: {e}")))?;
    Ok(json)
}

/// Replaces a record's JSON value with what `map` makes of it. Tombstones are forwarded untouched.
pub fn map_json<'a, In: Deserialize<'a>, Out: Serialize>(
    record: &'a Record,
    map: impl FnOnce(In) -> Result<Out>,
) -> Result<Verdict> {
    let expected_len = record.value().map_or(0, <[u8]>::len) + 128;
    match record.json()? {
        Some(value) => Ok(Verdict::Replace(write(&map(value)?, expected_len)?)),
        None => Ok(Verdict::Forward),
    }
}
