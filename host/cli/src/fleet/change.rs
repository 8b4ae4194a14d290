//! The commands that change what a fleet runs. Each waits until the hosts have acted.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::HumanCount;
use tokio::task::spawn_blocking;
use wasmill_fleet::{Client, Draft, Outcome, Receipt};
use wasmill_runtime::Manifest;
use wasmill_sandbox::{Engine, EngineConfig, Handler};

use super::{Common, Target};
use crate::terminal::{self, say};
use crate::{locate, project};

#[derive(clap::Args)]
struct Waiting {
    /// How long to wait for the hosts
    #[arg(long, default_value = "5m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

#[derive(clap::Args)]
#[command(after_help = "\
The connection and login under [kafka] are used and never stored. Of [secrets], only the names are.

Example:
  wasmill deploy orders/wasmill.toml --tenant acme")]
pub struct Deploy {
    /// The pipeline's manifest or folder
    #[arg(default_value = locate::MANIFEST, value_parser = locate::parse_manifest)]
    manifest: PathBuf,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    waiting: Waiting,
}

#[derive(clap::Args)]
pub struct Change {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    waiting: Waiting,
}

#[derive(clap::Args)]
pub struct Rollback {
    #[command(flatten)]
    change: Change,
    /// The version to go back to [default: the last good one before the current]
    #[arg(long, value_name = "VERSION")]
    to: Option<u64>,
}

impl Deploy {
    pub async fn run(self) -> Result<()> {
        let draft = Draft::load(&self.manifest)?;
        if let Some(warning) = project::staleness(&draft.manifest.component) {
            terminal::warn(&warning);
        }
        let connect = async {
            let (mut client, _) = self.common.connect(Some(&self.manifest)).await?;
            client.check(&draft).await?;
            crate::operate::before_deploy(client.adopt(draft.manifest.clone())).await?;
            anyhow::Ok(client)
        };
        let (component, mut client) = tokio::try_join!(try_out(&draft.manifest), connect)?;
        let receipt = client.deploy(&draft, &component).await?;
        self.waiting.finish(client, receipt, &self.common).await
    }
}

/// Reads the component, and starts it here within the manifest's limits and with no grants.
pub async fn try_out(manifest: &Manifest) -> Result<Vec<u8>> {
    let engine = Engine::new(EngineConfig {
        // The memory that counts is the hosts'.
        memory_budget: manifest.limits.memory.0,
        ..EngineConfig::default()
    })?;
    let path = manifest.component.clone();
    let context = || format!("cannot load the component {}", manifest.component.display());
    let compile = move || {
        let bytes = wasmill_sandbox::read_component(&path)?;
        anyhow::Ok((engine.compile(&bytes)?, bytes))
    };
    let (component, bytes) = spawn_blocking(compile).await?.with_context(context)?;
    let bare = Manifest {
        secrets: Default::default(),
        allow: Default::default(),
        ..manifest.clone()
    };
    let handler = Handler::new(component, bare.rehearsal_settings()?).await;
    handler.with_context(context).map(|_| bytes)
}

impl Rollback {
    pub async fn run(self) -> Result<()> {
        let (mut client, name) = self.change.target.connect().await?;
        let receipt = client.roll_back(&name, self.to).await?;
        self.change.finish(client, receipt).await
    }
}

impl Change {
    pub async fn set_paused(self, paused: bool) -> Result<()> {
        let (mut client, name) = self.target.connect().await?;
        let receipt = client.set_paused(&name, paused).await?;
        self.finish(client, receipt).await
    }

    pub async fn delete(self) -> Result<()> {
        let (mut client, name) = self.target.connect().await?;
        let receipt = client.delete(&name).await?;
        self.finish(client, receipt).await
    }

    async fn finish(&self, client: Client, receipt: Receipt) -> Result<()> {
        let common = &self.target.common;
        self.waiting.finish(client, receipt, common).await
    }
}

impl Waiting {
    async fn finish(&self, mut client: Client, receipt: Receipt, common: &Common) -> Result<()> {
        if common.json {
            let outcome = client.outcome(&receipt, self.timeout, drop).await?;
            say!("{}", serde_json::to_string(&outcome)?);
            return Ok(());
        }
        if let Some(number) = receipt.version() {
            say!("stored as version {number}; waiting for the hosts");
        }
        let tell = |records| {
            let records = HumanCount(records);
            say!("the group is new: a backlog of about {records} records will be processed");
        };
        let Outcome {
            pipeline,
            version,
            state,
            hosts,
            ..
        } = client.outcome(&receipt, self.timeout, tell).await?;
        match (state, hosts.len()) {
            ("deleted", _) => say!("{pipeline} is deleted; its offsets are kept"),
            (_, 0) => say!("{pipeline} will be {state} once a host serves the tenant"),
            (_, count) => say!("version {version} of {pipeline} is {state} on {count} host(s)"),
        }
        Ok(())
    }
}
