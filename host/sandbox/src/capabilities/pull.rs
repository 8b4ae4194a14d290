//! The step from one record to the next, which is the hot path of every per-record handler.

use wasmill_record::Value;

use super::{Guest, outputs};
use crate::bindings::Input;
use crate::bindings::pull::{Entry, Host, Outcome, Pack};
use crate::progress::{self, Progress};
use crate::{Call, Failure, FailureKind, codec};

/// A pack of several records stays within this, so that it stays in the CPU's nearest cache and
/// little is copied in vain when a call waits.
const PACK_BYTES: usize = 16 << 10;

impl Host for Guest {
    fn next(&mut self, previous: Option<Outcome>) -> wasmtime::Result<Option<Input>> {
        progress::with(|progress| {
            check_turn(progress, previous.is_some() == progress.is_handed_out())?;
            if let Some(outcome) = previous {
                answer(self, progress, outcome)?;
            }
            progress.hand_out();
            if progress.codec.is_some() {
                return Ok(codec::inputs(progress).pop());
            }
            Ok(progress.inputs().next())
        })
    }

    fn peek(&mut self) -> wasmtime::Result<Pack> {
        progress::with(|progress| {
            check_turn(progress, true)?;
            progress.hand_out();
            if progress.codec.is_some() {
                return Ok(codec::pack(progress, PACK_BYTES));
            }
            Ok(pack(progress.run.partition, progress.unanswered()))
        })
    }

    #[inline]
    fn answer(&mut self, outcome: Outcome) -> wasmtime::Result<bool> {
        progress::with(|progress| {
            check_turn(progress, progress.is_handed_out())?;
            answer(self, progress, outcome)?;
            Ok(progress.hand_out())
        })
    }
}

#[inline]
fn check_turn(progress: &Progress, in_turn: bool) -> Result<(), Failure> {
    if progress.is_batch() || !in_turn {
        return Err(FailureKind::Trap.because(
            "the handler must pull records only from `run`, with one outcome for each record that it was given",
        ));
    }
    Ok(())
}

fn pack(partition: i32, calls: &[Call]) -> Pack {
    let (mut count, mut size) = (0, 0);
    for call in calls {
        let with_call = size + size_of::<Entry>() + call.record.size();
        if count > 0 && with_call > PACK_BYTES {
            break;
        }
        (count, size) = (count + 1, with_call);
    }
    let mut bytes = Vec::with_capacity(size);
    let mut append = |field: Option<&[u8]>| {
        bytes.extend_from_slice(field?);
        field.map(|field| field.len() as u32)
    };
    let entries = calls[..count].iter().map(|Call { record, attempt }| Entry {
        offset: record.offset(),
        timestamp: record.timestamp(),
        attempt: *attempt,
        key_length: append(record.key()),
        value_length: append(record.value()),
    });
    Pack {
        partition,
        entries: entries.collect(),
        bytes,
    }
}

#[inline]
fn answer(guest: &mut Guest, progress: &mut Progress, outcome: Outcome) -> Result<(), Failure> {
    let settings = &guest.services.settings;
    match outcome {
        Outcome::Forward => outputs::forward(progress, settings, 0)?,
        Outcome::Replace(bytes) => outputs::replace(progress, settings, 0, Value::Bytes(bytes))?,
        Outcome::Tombstone => outputs::replace(progress, settings, 0, Value::Tombstone)?,
        Outcome::Done => {}
        Outcome::Failed(failure) => {
            progress.fail(failure.into());
            return Ok(());
        }
    }
    progress.succeed(1);
    if guest.memory.is_worn() {
        progress.end_now();
    }
    Ok(())
}
