//! The state that a file's cases share, and what a case says of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use wasmill_runtime::Manifest;
use wasmill_sandbox::{MemoryState, Run, StateEntry};

use super::Case;
use super::bytes::{Bytes, Pattern};
use super::shapes::{Span, given};

/// As in a pipeline, each partition of each topic has its own. Time passes only when a case says so.
#[derive(Default)]
pub struct States(BTreeMap<(Arc<str>, i32), MemoryState>);

/// A named value of one key: [`Bytes`] to start with, or a [`Pattern`] to expect.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Named<T> {
    /// If absent, that of the case's first record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<Bytes>,
    name: String,
    value: T,
    /// In an expectation, null is none, and what is absent is not compared.
    #[serde(default, deserialize_with = "given")]
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl: Option<Option<Span>>,
}

impl States {
    /// Lets the case's time pass and sets its values. Returns the state for `run`, if it is granted.
    pub fn prepare(
        &mut self,
        case: &Case,
        run: &Run,
        manifest: &Manifest,
    ) -> Result<Option<MemoryState>> {
        if !manifest.allow.state {
            ensure!(
                case.after.is_none() && case.state.is_empty() && case.expect_state.is_none(),
                "`after`, `state` and `expect-state` need state; add `state = true` to [allow]"
            );
            return Ok(None);
        }
        if let Some(Span(time)) = case.after {
            self.0.values().for_each(|state| state.advance(time));
        }
        let state = (self.0.entry((run.topic.clone(), run.partition))).or_default();
        for named in &case.state {
            let key = named.key(case);
            let key = key.context("a value in `state` needs a `key`, as the input has none")?;
            let (value, ttl) = match named.value.get() {
                Some(value) => (value, named.ttl.flatten().map(|span| span.0)),
                // What has no time left is deleted.
                None => (&[][..], Some(Duration::ZERO)),
            };
            state.set(key, &named.name, value, ttl);
        }
        Ok(Some(state.clone()))
    }
}

impl<T> Named<T> {
    fn key<'a>(&'a self, case: &'a Case) -> Option<&'a [u8]> {
        self.key.as_ref().unwrap_or(&case.input[0].key).get()
    }
}

/// Fits `expected` to the values of the keys that the case names, in its inputs or in `expected`.
pub fn revise(expected: &[Named<Pattern>], case: &Case, all: &[StateEntry]) -> Vec<Named<Pattern>> {
    let inputs = case.input.iter().map(|input| input.key.get());
    let named = expected.iter().map(|named| named.key(case));
    let keys: Vec<_> = inputs.chain(named).flatten().collect();
    let mut found: Vec<_> = (all.iter())
        .filter(|entry| keys.contains(&entry.key.as_slice()))
        .collect();

    let mut revised = Vec::new();
    for named in expected {
        let is_it = |entry: &&StateEntry| {
            Some(entry.key.as_slice()) == named.key(case) && entry.name == named.name
        };
        if let Some(at) = found.iter().position(is_it) {
            let entry = found.remove(at);
            revised.push(Named {
                value: named.value.revised(Some(&entry.value)),
                ttl: named.ttl.map(|_| entry.ttl.map(Span)),
                ..named.clone()
            });
        }
    }
    revised.extend(found.into_iter().map(|entry| Named {
        key: (Some(entry.key.as_slice()) != case.input[0].key.get()).then(|| Bytes::of(&entry.key)),
        name: entry.name.clone(),
        value: Pattern::of(Some(&entry.value)),
        ttl: entry.ttl.map(|ttl| Some(Span(ttl))),
    }));
    revised
}
