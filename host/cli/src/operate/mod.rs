//! The commands that show how a pipeline stands, and put it right.

mod check;
mod dead_letters;
mod host;
mod offsets;
mod replay;
mod state;
mod status;
mod stuck;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::task::spawn_blocking;
use wasmill_fleet::{Download, TenantName};
use wasmill_runtime::Manifest;
use wasmill_runtime::operate::Operator;

pub use self::check::before_deploy;
use crate::connection::Connection;
use crate::{fleet, locate};

const NO_MANIFEST: &str = "there is no wasmill.toml here: name the pipeline's manifest or folder";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Tries a manifest, its component and its permissions, and names unsafe topics
    Check(check::Args),
    /// Shows each partition's true backlog, and what is stuck
    Status(status::Args),
    /// Retries or gives up stuck records, or ends a hold, on a running host
    #[command(subcommand)]
    Stuck(stuck::Command),
    /// Lists dead letters, replays them, or saves them as test cases
    #[command(subcommand)]
    DeadLetters(dead_letters::Command),
    /// Shows or moves a pipeline's commits
    #[command(subcommand)]
    Offsets(offsets::Command),
    /// Shows what a pipeline has stored for a key
    #[command(subcommand)]
    State(state::Command),
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Check(args) => check::run(args).await,
            Self::Status(args) => status::run(args).await,
            Self::Stuck(command) => command.run().await,
            Self::DeadLetters(command) => command.run().await,
            Self::Offsets(command) => command.run().await,
            Self::State(command) => state::run(command).await,
        }
    }
}

/// The pipeline that a command is about.
#[derive(clap::Args)]
struct Target {
    /// The pipeline's manifest or folder or, with --tenant, its name [default: wasmill.toml]
    #[arg(value_name = "MANIFEST")]
    pipeline: Option<String>,
    /// The pipeline is deployed to a fleet, by this tenant
    #[arg(long, env = "WASMILL_TENANT")]
    tenant: Option<TenantName>,
    /// With a name: a file whose [kafka] table says how to reach the cluster [default: wasmill.toml]
    #[arg(long, value_name = "FILE", requires = "tenant")]
    manifest: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

impl Target {
    /// The manifest on this machine, for a command that takes no deployed pipeline's name.
    fn path(&self) -> Result<PathBuf> {
        let named = self.pipeline.as_deref().map(locate::manifest);
        let flagged = self.manifest.as_deref().map(locate::manifest);
        named.or(flagged).or_else(locate::here).context(NO_MANIFEST)
    }

    /// The manifest on this machine.
    fn file(&self) -> Result<PathBuf> {
        if self.tenant.is_none() {
            return self.path();
        }
        let (_, file) = locate::deployed(self.pipeline.as_deref(), self.manifest.as_deref());
        file.context(NO_MANIFEST)
    }

    /// The manifest by which the pipeline runs and, on a fleet, the component that is deployed.
    async fn load(&self) -> Result<(Manifest, Option<Download>)> {
        if let Some(tenant) = &self.tenant {
            let pipeline = self.pipeline.clone();
            let (file, connection) = (self.manifest.clone(), self.connection.clone());
            let target = fleet::Target::new(tenant.clone(), pipeline, file, connection);
            let (client, name) = target.connect().await?;
            if let Some((manifest, component)) = client.deployed(&name)? {
                return Ok((manifest, Some(component)));
            }
            let advice = || format!("no version of `{name}` runs, so name its manifest");
            let own = self.file().and_then(|file| Manifest::load(&file));
            let own = own.with_context(advice)?;
            ensure!(own.name == name, advice());
            return Ok((client.adopt(own), None));
        }
        let manifest = self.connection.apply(Manifest::load(&self.file()?)?)?;
        Ok((manifest, None))
    }

    async fn operate<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Operator) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        operate(self.load().await?.0, work).await
    }
}

async fn operate<T: Send + 'static>(
    manifest: Manifest,
    work: impl FnOnce(&Operator) -> Result<T> + Send + 'static,
) -> Result<T> {
    let work = move || {
        let operator = Operator::connect(manifest)?;
        let result = work(&operator);
        wasmill_kafka::drop_elsewhere(operator);
        result
    };
    spawn_blocking(work).await?
}

/// A time with its offset, or a span back from now, as milliseconds since 1970.
fn parse_time(text: &str) -> Result<i64> {
    if let Ok(ago) = humantime::parse_duration(text) {
        let ago = ago.as_millis().try_into().unwrap_or(i64::MAX);
        return Ok(wasmill_record::timestamp().saturating_sub(ago));
    }
    let time: Option<jiff::Timestamp> = text.parse().ok();
    time.map(jiff::Timestamp::as_millisecond)
        .context("expected a time such as 2027-01-01T00:00:00Z, or a span back from now such as 2h")
}

/// In its two largest units.
fn age(timestamp_ms: i64) -> String {
    let ms = wasmill_record::timestamp().saturating_sub(timestamp_ms);
    let seconds = ms.max(0) as u64 / 1000;
    let unit = match seconds {
        0..3_600 => 1,
        3_600..86_400 => 60,
        _ => 3_600,
    };
    let text = humantime::format_duration(Duration::from_secs(seconds / unit * unit)).to_string();
    Vec::from_iter(text.split(' ').take(2)).join(" ")
}

fn count(number: impl TryInto<u64>) -> String {
    indicatif::HumanCount(number.try_into().unwrap_or(0)).to_string()
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}
