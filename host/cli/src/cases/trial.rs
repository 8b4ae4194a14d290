//! Runs one case in the sandbox, cut off from the network and from real secrets.

use std::mem;
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail, ensure};
use wasmill_record::{Outputs, Record};
use wasmill_runtime::Manifest;
use wasmill_sandbox::{
    Component, End, Failure, Handler, MemoryState, Run, Settings, StateEntry, Stop, StubRequest,
};

use super::{Case, Exchange, States};

/// How many requests beyond the expected ones are kept, so that a handler's loop fills no memory.
const SURPLUS_REQUESTS: usize = 10;

/// What happened.
pub struct Outcome {
    /// Each record that succeeded, with its outputs.
    pub done: Vec<(Record, Outputs)>,
    /// Why the record after those failed.
    pub failure: Option<Failure>,
    pub requests: Vec<StubRequest>,
    /// All that the records' partition holds afterwards.
    pub state: Vec<StateEntry>,
}

/// The manifest's settings, with `test-NAME` for each secret.
pub fn stand_in_settings(manifest: &Manifest) -> Result<Settings> {
    let mut manifest = manifest.clone();
    let names = mem::take(&mut manifest.secrets).into_keys();
    Ok(Settings {
        secrets: names
            .map(|name| (name.clone(), format!("test-{name}")))
            .collect(),
        ..manifest.rehearsal_settings()?
    })
}

/// Each case has a handler of its own, so none depends on what an earlier one left in a global.
pub async fn trial(
    case: &Case,
    manifest: &Manifest,
    component: &Component,
    states: &mut States,
) -> Result<Outcome> {
    let mut settings = stand_in_settings(manifest)?;
    settings.config.extend(case.config.clone());
    for (name, value) in &case.secrets {
        let replaced = settings.secrets.insert(name.clone(), value.clone());
        ensure!(
            replaced.is_some(),
            "the manifest has no secret `{name}`; add it to [secrets]"
        );
    }
    let requests = Arc::new(Mutex::new(Vec::new()));
    let (made, exchanges) = (requests.clone(), case.http.clone());
    settings.http_stub = Some(Arc::new(move |request| {
        let mut made = made.lock().expect("no holder of the lock panics");
        let response = exchanges.get(made.len()).and_then(Exchange::response);
        if made.len() < exchanges.len() + SURPLUS_REQUESTS {
            made.push(request);
        }
        response
    }));

    let mut run = case.run(manifest)?;
    let state = states.prepare(case, &run, manifest)?;
    run.state = state.as_ref().map(MemoryState::share);
    let handler = Handler::new(component.clone(), settings).await?;
    let (outputs, failure) = run_to_first_failure(&handler, &run).await?;
    let records = run.calls.into_iter().map(|call| call.record);
    let requests = mem::take(&mut *requests.lock().expect("no holder of the lock panics"));
    Ok(Outcome {
        done: records.zip(outputs).collect(),
        failure,
        requests,
        state: state.map(|state| state.entries()).unwrap_or_default(),
    })
}

/// As in a pipeline, unacknowledged records come again, and a batch that traps is halved.
async fn run_to_first_failure(
    handler: &Handler,
    run: &Run,
) -> Result<(Vec<Outputs>, Option<Failure>)> {
    let (mut done, mut limit) = (Vec::new(), run.calls.len());
    while done.len() < run.calls.len() {
        let calls: Vec<_> = run.calls[done.len()..]
            .iter()
            .take(limit)
            .cloned()
            .collect();
        let length = calls.len();
        let part = Run {
            topic: run.topic.clone(),
            partition: run.partition,
            calls,
            state: run.state.clone(),
        };
        let stop = Stop::default();
        let finish = handler
            .run(part, &stop, |waiting| done.extend(waiting.done))
            .await;
        done.extend(finish.done);
        match finish.end {
            End::Complete => {}
            End::Failed(failure) => return Ok((done, Some(failure))),
            End::BatchFailed(_) => limit = length.div_ceil(2),
            End::HostFailed(error) => return Err(error),
            End::Stopped => bail!("the call was stopped"),
        }
    }
    Ok((done, None))
}
