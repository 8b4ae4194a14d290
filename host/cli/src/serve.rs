//! `wasmill serve`: a host of the fleet, until it is stopped.

use std::path::PathBuf;

use anyhow::Result;
use tracing::{error, info};
use wasmill_fleet::{HostConfig, Server};
use wasmill_runtime::{Host, Traces};

use crate::logging;
use crate::signals::{Request, Signals};

#[derive(clap::Args)]
#[command(after_help = "\
Signals:
  SIGTERM, SIGINT  drain, commit and exit; a second one exits at once
  SIGHUP           read the file and its secrets again

Example:
  wasmill serve host.toml --listen 127.0.0.1:9464")]
pub struct Args {
    /// The operator's file: the cluster, the tenants and their grants
    #[arg(value_name = "HOST.toml")]
    file: PathBuf,
    /// Serve the status page, /status, /metrics, /healthz and /readyz here
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// The pool whose tenants to serve, over the file's
    #[arg(long)]
    pool: Option<String>,
    /// A name that no other host has [default: the machine's, with a random ending]
    #[arg(long)]
    name: Option<String>,
}

pub async fn run(args: Args, format: logging::Format) -> Result<()> {
    let logs = logging::start_for_tenants(format);
    let mut signals = Signals::listen()?;
    let engine = crate::compile::in_child()?;
    let memory_budget = engine.memory_budget;
    let load = || HostConfig::load(&args.file, args.pool.as_deref(), memory_budget);
    let config = load()?;
    let traces = Traces::from_env("wasmill")?;
    let host = Host::new(engine)?.with_traces(traces.as_ref());
    tokio::spawn(crate::allocator::follow_load(host.engine().clone()));
    let mut server = Server::new(args.name.clone(), host, logs)?;
    info!(host = server.name(), "serving");
    server.configure(config)?;
    if let Some(address) = &args.listen {
        wasmill_runtime::listen(address, server.overview()).await?;
    }
    loop {
        match signals.next().await {
            Request::Stop => break,
            Request::Swap => match load().and_then(|config| server.configure(config)) {
                Ok(()) => info!("configuration applied"),
                Err(error) => error!(reason = format!("{error:#}"), "configuration refused"),
            },
            Request::Pause | Request::Resume => {}
        }
    }
    info!("stopping; a second signal exits at once");
    tokio::select! {
        () = server.stop() => {}
        () = signals.stop() => {}
    }
    Ok(())
}
