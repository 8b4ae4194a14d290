//! Turns each save of a project into a handler that is ready to run.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::task::spawn_blocking;
use tracing::warn;
use wasmill_record::Record;
use wasmill_runtime::Manifest;
use wasmill_sandbox::{Engine, Handler, HttpStub, Settings, StubRequest};

use super::watch::Stamps;
use crate::cases::{self, CaseFile, Exchange};
use crate::project::Project;

pub struct Revision {
    pub manifest: Manifest,
    pub handler: Handler,
    /// By topic.
    pub samples: BTreeMap<String, Vec<Record>>,
}

pub struct Revisions {
    project: Project,
    engine: Engine,
    live: bool,
    seen: Stamps,
    /// What the last good build was made from.
    built: Stamps,
}

impl Revision {
    /// All that a swap cannot change. Another outline takes another pipeline.
    pub fn outline(&self) -> String {
        let Manifest {
            name,
            input,
            output,
            processing,
            retry,
            ..
        } = &self.manifest;
        let batches = self.handler.component().is_batch();
        format!("{:?}", (name, input, output, processing, retry, batches))
    }
}

impl Revisions {
    pub fn new(project: Project, engine: Engine, live: bool) -> Self {
        Self {
            project,
            engine,
            live,
            seen: Stamps::default(),
            built: Stamps::default(),
        }
    }

    /// The project as it is now, and from then on as it is after each save.
    pub async fn next(&mut self) -> Result<Revision> {
        self.seen.await_change(|| watched(&self.project)).await;
        let mut manifest = self.project.manifest()?;
        let (mut samples, mut exchanges) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        let path = self.project.cases_path();
        let file = path.exists().then(|| CaseFile::read(&path)).transpose()?;
        for entry in file.into_iter().flat_map(|file| file.entries) {
            let run = entry.case.run(&manifest).context(entry.place)?;
            let records = run.calls.into_iter().map(|call| call.record);
            samples
                .entry(run.topic.to_string())
                .or_default()
                .extend(records);
            exchanges.extend(entry.case.http);
        }
        // The samples' topics stand in for whatever a pattern would match.
        let topics = &mut manifest.input.topics;
        topics.retain(|topic| !topic.starts_with('^') && !samples.contains_key(topic));
        topics.extend(samples.keys().cloned());
        topics.sort();
        ensure!(
            !topics.is_empty(),
            "the manifest reads only patterns: add a case whose input has a `topic`"
        );

        let mut settings = match self.live {
            true => manifest.rehearsal_settings()?,
            false => Settings {
                http_stub: Some(stub(exchanges)),
                ..cases::stand_in_settings(&manifest)?
            },
        };
        // The embedded broker cannot keep a changelog. Each revision begins with no state, as it
        // is fed the same samples again.
        settings.state_stub = Some(Default::default());
        (manifest.allow.state, manifest.state) = Default::default();
        // The handler has them now, and they may name a topic that no sample stands in for.
        manifest.schemas = Default::default();
        // Taken first, so that a save during the build calls for another.
        let ingredients = Stamps::of(self.project.ingredients()?);
        if ingredients != self.built {
            self.project.build(&manifest).await?;
            self.built = ingredients;
        }
        let (engine, path) = (self.engine.clone(), manifest.component.clone());
        let component = spawn_blocking(move || engine.load(&path)).await??;
        Ok(Revision {
            handler: Handler::new(component, settings).await?,
            manifest,
            samples,
        })
    }
}

fn watched(project: &Project) -> Vec<PathBuf> {
    let mut files = vec![project.manifest_path(), project.cases_path()];
    files.extend(project.schema_files());
    // If they cannot be listed, the revision says why.
    files.extend(project.ingredients().unwrap_or_default());
    files
}

/// Here the cases' records mix and repeat, so a reply is chosen by its request, not by its turn.
/// A success comes first among equals: a 429 for ever would show nothing.
fn stub(exchanges: Vec<Exchange>) -> HttpStub {
    Arc::new(move |request: StubRequest| {
        let fitting = (exchanges.iter()).filter(|known| known.request.has_target_of(&request));
        let best = fitting.min_by_key(|known| {
            let succeeds = known.response().is_some_and(|reply| reply.status < 300);
            (!known.request.matches(&request), !succeeds)
        });
        if best.is_none() {
            let (method, url) = (&request.method, &request.url);
            warn!("no case has a reply to {method} {url}: add one, or use --live");
        }
        best?.response()
    })
}
