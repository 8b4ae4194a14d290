//! The `wasmill` command.

mod demo;
mod logging;
mod progress;
mod run;
mod signals;
mod summary;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Also replaces C's `malloc`, on which librdkafka spends much of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs WebAssembly components between Kafka topics.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How logs are written to standard error; RUST_LOG sets their level
    #[arg(long, global = true, value_enum, default_value_t)]
    log_format: logging::Format,
}

#[derive(Subcommand)]
enum Command {
    /// Shows a job on an embedded broker; needs nothing installed
    Demo,
    /// Runs one pipeline, from a manifest or from flags
    Run(run::Args),
}

fn main() -> ExitCode {
    match execute(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", logging::printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn execute(cli: Cli) -> Result<()> {
    let level = if matches!(cli.command, Command::Demo) {
        "off"
    } else {
        "info"
    };
    let progress = progress::Progress::new();
    logging::start(cli.log_format, level, progress.clone());
    let executor = tokio::runtime::Runtime::new()?;
    let result = executor.block_on(async {
        match cli.command {
            Command::Demo => demo::run().await,
            Command::Run(args) => run::run(args, progress).await,
        }
    });
    // A question to a broker that is away must not delay the exit.
    executor.shutdown_background();
    result
}
