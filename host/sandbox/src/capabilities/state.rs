//! Named values of a record's key. A call works on drafts, which count only if it succeeds.

use std::collections::HashSet;
use std::sync::Arc;

use wasmill_record::{Named, State, Values};

use super::Guest;
use crate::bindings::state::Host;
use crate::failure::HostFailure;
use crate::{Call, Failure, FailureKind, Limits, Run, Settings, progress};

const MAX_NAME_BYTES: usize = 255;
/// A write copies all the values of its key.
const MAX_NAMES: usize = 10_000;
const MAX_BYTES_PER_CALL: u64 = 16 << 20;
/// Charged for each write, so that empty ones are not free.
const WRITE_OVERHEAD: u64 = 128;

/// The values of each record of the current call that has used state, by index.
#[derive(Default)]
pub struct Drafts {
    /// None unless state is granted.
    state: Option<Arc<dyn State>>,
    drafts: Vec<Option<Draft>>,
    written_bytes: u64,
}

struct Draft {
    values: Values,
    /// Of what the state holds for the key.
    stored_bytes: u64,
    changed: bool,
}

/// One record's draft, with what a write is checked against.
struct Open<'a> {
    key: &'a [u8],
    draft: &'a mut Draft,
    state: &'a dyn State,
    written_bytes: &'a mut u64,
}

/// A batch ends before its first repeated key. Otherwise a handler that reads for all its records
/// before it writes would lose an update.
pub fn batch_length(calls: &[Call]) -> usize {
    let mut keys = HashSet::new();
    (calls.iter())
        .take_while(|&call| call.record.key().is_none_or(|key| keys.insert(key)))
        .count()
}

impl Host for Guest {
    fn get(&mut self, index: u32, name: String) -> wasmtime::Result<Option<Vec<u8>>> {
        open(index, |open| {
            Ok(open.draft.values.get(&name).map(<[u8]>::to_vec))
        })
    }

    fn set(
        &mut self,
        index: u32,
        name: String,
        value: Vec<u8>,
        ttl_ms: Option<u64>,
    ) -> wasmtime::Result<()> {
        let Settings { limits, tenant, .. } = &self.services.settings;
        let has_grown = open(index, |mut open| {
            open.set(&name, &value, ttl_ms, limits)?;
            Ok(open.draft.values.size_with(open.key) > open.draft.stored_bytes)
        })?;
        // Another pipeline may have used it up, so this record is not to blame.
        let tenant = tenant.as_ref().filter(|_| has_grown);
        match tenant.and_then(|tenant| tenant.0.room.spent_state_quota()) {
            None => Ok(()),
            Some(quota) => Err(HostFailure(format!(
                "the tenant's disk quota of {quota} bytes is used up; delete state or raise the quota"
            ))
            .into()),
        }
    }

    fn delete(&mut self, index: u32, name: String) -> wasmtime::Result<()> {
        open(index, |mut open| {
            open.change(open.draft.values.without(&name), name.len())
        })
    }
}

fn open<T>(index: u32, visit: impl FnOnce(Open) -> Result<T, Failure>) -> wasmtime::Result<T> {
    progress::with(|progress| {
        let (record, drafts) = progress.drafts(index)?;
        let state = drafts.state.as_deref().ok_or_else(|| {
            FailureKind::Trap.because(
                "the handler used state, which it was not granted; set `state = true` under [allow]",
            )
        })?;
        let key = record.key().ok_or_else(|| {
            FailureKind::Reject.because(
                "the record has no key, and state belongs to a key; give the input keys, or use state only for records that have one",
            )
        })?;
        let index = index as usize;
        if drafts.drafts.len() <= index {
            drafts.drafts.resize_with(index + 1, || None);
        }
        let draft = match &mut drafts.drafts[index] {
            Some(draft) => draft,
            unread => {
                let stored = state.read(key).map_err(HostFailure)?;
                unread.insert(Draft {
                    values: stored.unexpired(|| state.now_ms()),
                    stored_bytes: stored.size_with(key),
                    changed: false,
                })
            }
        };
        Ok(visit(Open {
            key,
            draft,
            state,
            written_bytes: &mut drafts.written_bytes,
        })?)
    })
}

impl Open<'_> {
    fn set(
        &mut self,
        name: &str,
        value: &[u8],
        ttl_ms: Option<u64>,
        limits: &Limits,
    ) -> Result<(), Failure> {
        let quota = |message| Err(FailureKind::Quota.because(message));
        if name.len() > MAX_NAME_BYTES {
            let length = name.len();
            return quota(format!(
                "the name of a state value has {length} bytes, over the limit of {MAX_NAME_BYTES}"
            ));
        }
        if value.len() as u64 > limits.state_value_bytes {
            let (length, limit) = (value.len(), limits.state_value_bytes);
            return quota(format!(
                "the state value {name:?} has {length} bytes, over the quota of {limit}; store less or raise [limits] state-value"
            ));
        }
        let expires_ms = ttl_ms.map(|ttl| self.state.now_ms().saturating_add(ttl).max(1));
        let values = self.draft.values.with(Named {
            name,
            value,
            expires_ms,
        });
        // What takes no more room is always allowed, so a lowered quota stops no counter.
        let size = values.size_with(self.key);
        if let Some(growth @ 1..) = size.checked_sub(self.draft.stored_bytes) {
            let (key_limit, total_limit) = (limits.state_key_bytes, limits.state_total_bytes);
            if size > key_limit {
                return quota(format!(
                    "the key's state would have {size} bytes, over the quota of {key_limit}; delete values, give them a time to live or raise [limits] state-key"
                ));
            }
            // No value is encoded in less than three bytes.
            if size > 3 * MAX_NAMES as u64 && values.iter().count() > MAX_NAMES {
                return quota(format!(
                    "the key's state would have more than its quota of {MAX_NAMES} values; delete some, or give them a time to live"
                ));
            }
            if self.state.total_bytes() + growth > total_limit {
                return quota(format!(
                    "the pipeline's state has reached its quota of {total_limit} bytes; delete values, give them a time to live or raise [limits] state-total"
                ));
            }
        }
        self.change(values, name.len() + value.len())
    }

    fn change(&mut self, values: Values, bytes: usize) -> Result<(), Failure> {
        *self.written_bytes += WRITE_OVERHEAD + bytes as u64;
        if values != self.draft.values {
            // The first change copies what the key held.
            if !std::mem::replace(&mut self.draft.changed, true) {
                *self.written_bytes += self.draft.stored_bytes;
            }
            self.draft.values = values;
        }
        if *self.written_bytes > MAX_BYTES_PER_CALL {
            return Err(FailureKind::Quota.because(format!(
                "the handler wrote more state in one call than its quota of {MAX_BYTES_PER_CALL} bytes"
            )));
        }
        Ok(())
    }
}

impl Drafts {
    pub fn new(run: &Run, settings: &Settings) -> Self {
        let stub = || Some(settings.state_stub.as_ref()?.of(&run.topic));
        Self {
            state: run.state.clone().or_else(stub),
            ..Self::default()
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.drafts.is_empty()
    }

    /// Ends the call: writes the drafts of `succeeded`, its leading records, and drops the rest.
    /// Returns the bytes written.
    pub fn keep(&mut self, succeeded: &[Call]) -> u64 {
        self.written_bytes = 0;
        let mut bytes = 0;
        for (draft, Call { record, .. }) in self.drafts.drain(..).zip(succeeded) {
            if let (Some(draft), Some(key), Some(state)) = (draft, record.key(), &self.state)
                && draft.changed
            {
                let size = draft.values.size_with(key);
                let growth = size as i64 - draft.stored_bytes as i64;
                state.write(record.offset(), key, draft.values, growth);
                bytes += size;
            }
        }
        bytes
    }
}
