//! The commands with which a tenant uses a fleet.

mod change;
mod show;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use wasmill_fleet::{Client, Login, TenantName};

pub use self::change::try_out;
use crate::connection::Connection;
use crate::locate;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Puts a new version of a pipeline on a fleet, and waits until it runs
    Deploy(change::Deploy),
    /// Shows a tenant's pipelines, and how they stand on its hosts
    #[command(after_help = "Example:\n  wasmill list --tenant acme")]
    List(show::List),
    /// Shows a deployed pipeline's versions
    #[command(after_help = "Example:\n  wasmill history orders --tenant acme")]
    History(Target),
    /// Goes back to an earlier version of a deployed pipeline
    #[command(after_help = "Example:\n  wasmill rollback orders --tenant acme --to 3")]
    Rollback(change::Rollback),
    /// Stops calling a deployed pipeline's handler; its partitions stay owned
    #[command(after_help = "Example:\n  wasmill pause orders --tenant acme")]
    Pause(change::Change),
    /// Ends a pause
    #[command(after_help = "Example:\n  wasmill resume orders --tenant acme")]
    Resume(change::Change),
    /// Takes a pipeline off the fleet, and keeps its offsets
    #[command(after_help = "Example:\n  wasmill delete orders --tenant acme")]
    Delete(change::Change),
    /// Shows what a tenant's handlers and hosts have logged
    #[command(after_help = "Example:\n  wasmill logs orders --tenant acme --follow")]
    Logs(show::Logs),
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Deploy(args) => args.run().await,
            Self::List(args) => args.run().await,
            Self::History(target) => show::history(target).await,
            Self::Rollback(args) => args.run().await,
            Self::Pause(args) => args.set_paused(true).await,
            Self::Resume(args) => args.set_paused(false).await,
            Self::Delete(args) => args.delete().await,
            Self::Logs(args) => args.run().await,
        }
    }
}

#[derive(clap::Args)]
pub struct Common {
    /// The tenant, as the operator has named it
    #[arg(long, env = "WASMILL_TENANT")]
    tenant: TenantName,
    #[command(flatten)]
    connection: Connection,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Common {
    /// Logs in as the manifest says, or as wasmill.toml does if there is one here.
    async fn connect(&self, manifest: Option<&Path>) -> Result<(Client, Option<String>)> {
        let manifest = manifest.map(locate::manifest).or_else(locate::here);
        ensure!(
            manifest.is_some() || self.connection.is_given(),
            "there is no wasmill.toml here to say where Kafka is: name a manifest, or give --brokers or --kafka-properties"
        );
        let login = manifest.as_deref().map(Login::load);
        let login = login.transpose()?.unwrap_or_default();
        let name = login.name.clone();
        let settings = login.settings(self.connection.table())?;
        Ok((Client::connect(settings, self.tenant.clone()).await?, name))
    }
}

#[derive(clap::Args)]
pub struct Target {
    /// A pipeline's name, or the path of its manifest or folder [default: wasmill.toml]
    pipeline: Option<String>,
    /// A file whose [kafka] table says how to reach the cluster [default: wasmill.toml]
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

impl Target {
    pub fn new(
        tenant: TenantName,
        pipeline: Option<String>,
        manifest: Option<PathBuf>,
        connection: Connection,
    ) -> Self {
        let json = false;
        Self {
            pipeline,
            manifest,
            common: Common {
                tenant,
                connection,
                json,
            },
        }
    }

    /// Also returns the pipeline, if one is named or the manifest is one's.
    async fn connect_loosely(&self) -> Result<(Client, Option<String>)> {
        let (named, manifest) =
            locate::deployed(self.pipeline.as_deref(), self.manifest.as_deref());
        let (client, in_manifest) = self.common.connect(manifest.as_deref()).await?;
        Ok((client, named.or(in_manifest)))
    }

    pub async fn connect(&self) -> Result<(Client, String)> {
        let (client, name) = self.connect_loosely().await?;
        Ok((client, name.context("name a pipeline, or its manifest")?))
    }
}
