//! What the pipelines of one process share.

use std::sync::Arc;

use anyhow::{Context, Result};
use opentelemetry_sdk::trace::SdkTracer;
use tokio::task::spawn_blocking;
use wasmill_sandbox::{Component, Engine, EngineConfig, Handler, Tenant};

use crate::cluster::admins::SharedAdmins;
use crate::cluster::preflight;
use crate::{Manifest, Pipeline, Traces};

/// One sandbox engine and one budget of guest memory. Calls run on the tokio runtime that a
/// pipeline is started from, which must be multi-threaded.
#[derive(Clone)]
pub struct Host {
    engine: Engine,
    admins: Arc<SharedAdmins>,
    tracer: Option<SdkTracer>,
}

/// When a pipeline ends by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    Stopped,
    /// Once all that was in the input at the start is done and committed.
    End,
}

impl Host {
    pub fn new(config: EngineConfig) -> Result<Self> {
        Ok(Self {
            engine: Engine::new(config)?,
            admins: Arc::default(),
            tracer: None,
        })
    }

    /// Has the pipelines that it starts trace their calls.
    pub fn with_traces(mut self, traces: Option<&Traces>) -> Self {
        self.tracer = traces.map(Traces::tracer);
        self
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Compiles a tenant's component, in its turn.
    pub async fn compile(&self, tenant: &Tenant, bytes: Vec<u8>) -> Result<Component> {
        self.engine.compile_for(tenant, bytes).await
    }

    /// Compiles the manifest's component and readies it to be called.
    pub async fn load(&self, manifest: &Manifest) -> Result<Handler> {
        let settings = manifest.handler_settings()?;
        let (engine, path) = (self.engine.clone(), manifest.component.clone());
        let component = spawn_blocking(move || engine.load(&path)).await??;
        let context = || format!("cannot start {}", manifest.component.display());
        Handler::new(component, settings)
            .await
            .with_context(context)
    }

    /// Checks the cluster against the manifest, and joins the consumer group.
    pub async fn start(
        &self,
        manifest: &Manifest,
        handler: Handler,
        until: Until,
    ) -> Result<Pipeline> {
        manifest.validate()?;
        let checked = preflight::check(manifest, until, handler.tenant(), &self.admins).await?;
        Pipeline::spawn(manifest.clone(), handler, checked, self.tracer.clone())
    }
}
