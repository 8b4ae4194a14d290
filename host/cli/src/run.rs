//! `wasmill run`: one pipeline, until it is stopped or reaches its end.

use std::path::{Path, PathBuf, absolute};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tracing::{error, info, warn};
use wasmill_runtime::{Fallback, Host, Manifest, Pipeline, Solo, Traces, Until};
use wasmill_sandbox::EngineConfig;

use crate::connection::Connection;
use crate::progress::Progress;
use crate::signals::{Request, Signals};
use crate::terminal::say;
use crate::{compile, locate, project, summary};

#[derive(clap::Args)]
#[command(after_help = "\
Signals:
  SIGTERM, SIGINT  drain, commit and exit; a second one exits at once
  SIGHUP           load the component again and swap to it
  SIGUSR1, SIGUSR2 pause, resume

Examples:
  wasmill run orders/wasmill.toml --listen 127.0.0.1:9464
  wasmill run --wasm mask.wasm --brokers 127.0.0.1:9092 --input orders --output orders.clean")]
pub struct Args {
    /// The manifest or its folder [default: wasmill.toml, unless --wasm and --input are given]
    #[arg(value_parser = locate::parse_manifest)]
    manifest: Option<PathBuf>,
    /// Exit once all that is in the input now is done and committed
    #[arg(long)]
    until_end: bool,
    /// Serve the status page, /status, /metrics, /healthz and /readyz here
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    #[command(flatten)]
    connection: Connection,

    /// The component
    #[arg(long, value_name = "FILE", help_heading = FLAGS)]
    wasm: Option<PathBuf>,
    /// A topic to read, or a pattern that starts with ^; may be repeated
    #[arg(long, value_name = "TOPIC", help_heading = FLAGS)]
    input: Vec<String>,
    /// A topic that the handler may write, the first being its default; may be repeated
    #[arg(long, value_name = "TOPIC", help_heading = FLAGS)]
    output: Vec<String>,
    /// The pipeline's name and consumer group [default: the component's file name, or for handler.wasm its folder's]
    #[arg(long, help_heading = FLAGS)]
    name: Option<String>,
}

/// How long the component before a swap is kept to fall back on.
const TRIAL: Duration = Duration::from_secs(10 * 60);

const FLAGS: &str = "In place of a manifest, or over its values";

pub async fn run(args: Args, progress: Progress) -> Result<()> {
    let began = Instant::now();
    let mut signals = Signals::listen()?;
    let manifest = args.manifest()?;
    if let Some(warning) = project::staleness(&manifest.component) {
        warn!("{warning}");
    }
    let traces = Traces::from_env(&manifest.name)?;
    let host = Host::new(EngineConfig {
        source_lines: true,
        ..compile::in_child()?
    })?
    .with_traces(traces.as_ref());
    let pipeline = tokio::select! {
        pipeline = start(&args, &host, &manifest) => pipeline?,
        () = signals.stop() => return Ok(()),
    };
    let result = tokio::select! {
        result = pipeline.wait() => result,
        never = obey(&mut signals, &pipeline, &host, &manifest) => match never {},
        never = progress.follow(&pipeline) => match never {},
    };
    progress.clear();
    if let Ok(status) = pipeline.status().await {
        say!("{}", summary::describe(&status, began.elapsed()));
    }
    result
}

async fn start(args: &Args, host: &Host, manifest: &Manifest) -> Result<Pipeline> {
    let solo = Solo::new(&manifest.name);
    if let Some(address) = &args.listen {
        wasmill_runtime::listen(address, solo.clone()).await?;
    }
    let handler = host.load(manifest).await?;
    let until = if args.until_end {
        Until::End
    } else {
        Until::Stopped
    };
    let pipeline = host.start(manifest, handler, until).await?;
    solo.show(&pipeline);
    Ok(pipeline)
}

async fn obey(
    signals: &mut Signals,
    pipeline: &Pipeline,
    host: &Host,
    manifest: &Manifest,
) -> std::convert::Infallible {
    let mut loading: Option<tokio::task::JoinHandle<()>> = None;
    loop {
        match signals.next().await {
            Request::Stop => {
                info!("stopping; a second signal exits at once");
                pipeline.shut_down();
            }
            Request::Pause => pipeline.pause(),
            Request::Resume => pipeline.resume(),
            Request::Swap => {
                let (pipeline, host) = (pipeline.clone(), host.clone());
                let mut manifest = manifest.clone();
                let task = tokio::spawn(async move {
                    let swap = async {
                        manifest.read_schema_files()?;
                        let handler = host.load(&manifest).await?;
                        pipeline
                            .swap_on_trial(&manifest, handler, TRIAL, Fallback::Previous)
                            .await
                    };
                    if let Err(error) = swap.await {
                        error!("keeping the running component: {error:#}");
                    }
                });
                // An older file that is slow to compile must not replace a newer one.
                loading.replace(task).inspect(|older| older.abort());
            }
        }
    }
}

impl Args {
    fn manifest(&self) -> Result<Manifest> {
        let mut manifest = match (&self.manifest, &self.wasm) {
            (None, Some(wasm)) if !self.input.is_empty() => {
                anyhow::ensure!(
                    self.connection.is_given(),
                    "with no manifest, --brokers or --kafka-properties must name a broker"
                );
                Manifest {
                    name: default_name(wasm)?,
                    ..Manifest::default()
                }
            }
            (Some(path), _) => Manifest::load(path)?,
            (None, _) => Manifest::load(&locate::here().context(
                "there is no wasmill.toml here: name a manifest, or give --wasm, --brokers and --input",
            )?)?,
        };
        manifest.name = self.name.clone().unwrap_or(manifest.name);
        manifest.component = self.wasm.clone().unwrap_or(manifest.component);
        for (flag, topics) in [
            (&self.input, &mut manifest.input.topics),
            (&self.output, &mut manifest.output.topics),
        ] {
            if !flag.is_empty() {
                topics.clone_from(flag);
            }
        }
        manifest.validate()?;
        self.connection.apply(manifest)
    }
}

/// Every project builds a file of the same name. Two pipelines that took it would share a consumer
/// group, and each would get only some of the records.
fn default_name(wasm: &Path) -> Result<String> {
    if !wasm.ends_with(wasmill_toolchain::COMPONENT) {
        let stem = wasm.file_stem().unwrap_or_default();
        return Ok(stem.to_string_lossy().into_owned());
    }
    let folder = absolute(wasm)?.with_file_name("");
    let folder = folder.canonicalize().unwrap_or(folder);
    Ok(wasmill_toolchain::name_from(&folder))
}
