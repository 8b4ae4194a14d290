//! The step from one record to the next, which is the hot path of every per-record handler.

use wasmill_record::Value;
use wasmtime::component::Linker;

use super::{Guest, outputs};
use crate::bindings::Input;
use crate::bindings::pull::Outcome;
use crate::progress::{self, Progress};
use crate::{Failure, FailureKind};

/// Linked by hand, to return [`Input`] rather than the generated type.
pub fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    let mut pull = linker.instance("wasmill:handler/pull@0.1.0")?;
    pull.func_wrap("next", |mut store, (previous,)| {
        Ok((next(store.data_mut(), previous)?,))
    })
}

/// Takes the answer for the previous record and hands out the next, if the run goes on.
#[inline]
pub fn next(guest: &mut Guest, previous: Option<Outcome>) -> Result<Option<Input>, Failure> {
    progress::with(|progress| {
        if progress.is_batch() || previous.is_some() != progress.is_handed_out() {
            return Err(FailureKind::Trap.because(
                "the handler must call `next` only from `run`, with one outcome for each record that it was given",
            ));
        }
        if let Some(outcome) = previous {
            answer(guest, progress, outcome)?;
        }
        Ok(progress.hand_out().next())
    })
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
