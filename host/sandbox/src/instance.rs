//! One instance of a component, and how each world is called.

use std::sync::Arc;

use wasmtime::Store;
use wasmtime::component::TypedFunc;

use crate::bindings::pull::{Host as _, Outcome};
use crate::bindings::types::Failure::Exception;
use crate::bindings::types::{Acknowledgement, Verdict};
use crate::bindings::{BatchResult, HandleResult, Input};
use crate::capabilities::{Guest, Services};
use crate::holdings::Holding;
use crate::progress::{self, Progress};
use crate::{Component, Failure, FailureKind, World, codec, supervise};

/// What a guest may pass in one import call beyond its output limit, so that a low limit does not
/// also refuse log lines and request bodies.
const TRANSFER_SLACK: u64 = 2 << 20;

pub struct Instance {
    store: Store<Guest>,
    entry: Entry,
}

enum Entry {
    Handle(TypedFunc<(Input,), HandleResult>),
    Run(TypedFunc<(), ()>),
    HandleBatch(TypedFunc<(Vec<Input>,), BatchResult>),
}

impl Instance {
    pub async fn new(
        component: &Component,
        services: &Arc<Services>,
        holding: Arc<Holding>,
    ) -> wasmtime::Result<Self> {
        let limits = &services.settings.limits;
        let guest = Guest::new(services.clone(), holding, &component.engine.0.added)?;
        let mut store = Store::new(component.linked.engine(), guest);
        store.limiter(|guest| &mut guest.memory);
        store.set_max_component_handles(limits.handles);
        let transfer = limits.output_bytes.saturating_add(TRANSFER_SLACK);
        store.set_hostcall_fuel(transfer.try_into().unwrap_or(usize::MAX));
        store.epoch_deadline_callback(|_| Ok(supervise::on_tick()));
        store.set_epoch_deadline(1);

        let instance = component.linked.instantiate_async(&mut store).await?;
        let name = component.world().export();
        let entry = match component.world() {
            World::Handler => Entry::Handle(instance.get_typed_func(&mut store, name)?),
            World::PullHandler => Entry::Run(instance.get_typed_func(&mut store, name)?),
            World::BatchHandler => Entry::HandleBatch(instance.get_typed_func(&mut store, name)?),
        };
        Ok(Self { store, entry })
    }

    pub fn guest(&mut self) -> &mut Guest {
        self.store.data_mut()
    }

    /// Serves the run whose progress is lent to this future's polls.
    pub async fn serve(&mut self) -> wasmtime::Result<()> {
        let store = &mut self.store;
        store.set_epoch_deadline(1);
        match &self.entry {
            Entry::Handle(handle) => {
                let mut previous = None;
                while let Some(input) = store.data_mut().next(previous)? {
                    previous = Some(match handle.call_async(&mut *store, (input,)).await?.0 {
                        Ok(Verdict::Forward) => Outcome::Forward,
                        Ok(Verdict::Done) => Outcome::Done,
                        Err(failure) => Outcome::Failed(failure),
                    });
                }
            }
            Entry::Run(run) => {
                run.call_async(store, ()).await?;
                if progress::with(|progress| progress.in_call()) {
                    let message = "the handler's `run` returned with a record unanswered";
                    return Err(FailureKind::Trap.because(message).into());
                }
            }
            Entry::HandleBatch(handle) => {
                let inputs = progress::with(|progress| match progress.codec {
                    Some(_) => codec::inputs(progress),
                    None => progress.inputs().collect(),
                });
                // Its first record could not be decoded.
                if inputs.is_empty() {
                    return Ok(());
                }
                let (answer,) = handle.call_async(store, (inputs,)).await?;
                progress::with(|progress| acknowledge(progress, answer))?;
            }
        }
        Ok(())
    }
}

fn acknowledge(progress: &mut Progress, answer: Acknowledgement) -> Result<(), Failure> {
    let (done, records) = (answer.done as usize, progress.calls().len());
    let failed = usize::from(answer.failure.is_some());
    if done + failed > records {
        return Err(FailureKind::InvalidOutput.because(format!(
            "the handler answered for more than its batch of {records}: {done} done and {failed} failed"
        )));
    }
    if let (0, 2.., Some(failure @ Exception(_))) = (done, records, &answer.failure) {
        // An SDK that catches an exception cannot tell which record caused it.
        return Err(failure.clone().into());
    }
    progress.succeed(done);
    match answer.failure {
        Some(failure) => progress.fail(failure.into()),
        None if done == 0 => {
            progress.fail(FailureKind::Retry.because("the handler acknowledged no record"));
        }
        None => {}
    }
    Ok(())
}
