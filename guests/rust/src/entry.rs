//! Turns an author's function into a world's export.

use crate::bindings::wasmill::handler::pull::{self, Outcome};
use crate::bindings::wasmill::handler::types;
use crate::{Acknowledgement, Failure, Record, Result, Verdict};

/// Makes a `fn(&Record) -> Result<Verdict>` the component's handler.
#[macro_export]
macro_rules! handler {
    ($handle:expr) => {
        // Left out of native builds, so that `cargo test` can link.
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            struct Export;
            impl $crate::bindings::Guest for Export {
                fn run() {
                    $crate::entry::run($handle)
                }
            }
    $crate::bindings::export_pull!(Export with_types_in $crate::bindings);
        };
    };
}

/// Makes a `fn(&[Record]) -> Result<Acknowledgement>` the component's handler.
///
/// It gets records of one partition in offset order. A retry is the first record's. After a
/// rejection the batch is split until the rejected record stands alone.
#[macro_export]
macro_rules! batch_handler {
    ($handle:expr) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            use $crate::bindings::batch as __batch;
            struct Export;
            impl __batch::Guest for Export {
                fn handle_batch(inputs: Vec<__batch::Input>) -> __batch::Acknowledgement {
                    $crate::entry::run_batch(inputs, $handle)
                }
            }
    __batch::export_batch!(Export with_types_in __batch);
        };
    };
}

#[inline]
pub fn run(handle: impl Fn(&Record) -> Result<Verdict>) {
    loop {
        let pack = pull::peek();
        if pack.entries.is_empty() {
            return;
        }
        let mut bytes = &pack.bytes[..];
        let mut take = |length: Option<u32>| bytes.split_off(..length? as usize);
        for entry in &pack.entries {
            let record = Record {
                partition: pack.partition,
                offset: entry.offset,
                timestamp: entry.timestamp,
                attempt: entry.attempt,
                key: take(entry.key_length),
                value: take(entry.value_length),
                index: 0,
            };
            let outcome = match handle(&record) {
                Ok(Verdict::Forward) => Outcome::Forward,
                Ok(Verdict::Replace(value)) => Outcome::Replace(value),
                Ok(Verdict::Tombstone) => Outcome::Tombstone,
                Ok(Verdict::Skip) => Outcome::Done,
                Err(failure) => Outcome::Failed(failure.0),
            };
            if !pull::answer(&outcome) {
                return;
            }
        }
    }
}

pub fn run_batch(
    inputs: Vec<types::Input>,
    handle: impl Fn(&[Record]) -> Result<Acknowledgement>,
) -> types::Acknowledgement {
    let records: Vec<_> = (0..)
        .zip(&inputs)
        .map(|(index, input)| Record {
            partition: input.partition,
            offset: input.offset,
            timestamp: input.timestamp,
            attempt: input.attempt,
            key: input.key.as_deref(),
            value: input.value.as_deref(),
            index,
        })
        .collect();
    let (done, failure) = match handle(&records) {
        Ok(Acknowledgement::All) => (records.len(), None),
        Ok(Acknowledgement::First(done)) => (done, None),
        Ok(Acknowledgement::FailedAt(done, failure)) => (done, Some(failure.0)),
        // `?` does not say whose rejection it is. As an exception it makes the host split the batch.
        Err(Failure(types::Failure::Reject(message))) if records.len() > 1 => {
            (0, Some(types::Failure::Exception(message)))
        }
        Err(failure) => (0, Some(failure.0)),
    };
    let done = done.try_into().unwrap_or(u32::MAX);
    types::Acknowledgement { done, failure }
}
