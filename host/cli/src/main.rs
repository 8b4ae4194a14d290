//! The `wasmill` command.

// They panic on a closed pipe; `terminal` has what to use.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod allocator;
mod build;
mod cases;
mod compile;
mod completions;
mod connection;
mod demo;
mod dev;
mod fleet;
mod inspect;
mod json_schema;
mod locate;
mod logging;
#[cfg(test)]
mod manual;
mod new;
mod operate;
mod playground;
mod progress;
mod project;
mod run;
mod serve;
mod signals;
mod summary;
mod terminal;
mod test;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use rustix::process::{Resource, getrlimit, setrlimit};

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
    #[command(after_help = "Example:\n  wasmill demo")]
    Demo,
    /// Runs one pipeline, from a manifest or from flags
    Run(run::Args),
    /// Creates a project with a handler, a manifest and test cases
    New(new::Args),
    /// Builds a project's handler into handler.wasm
    Build(build::Args),
    /// Runs a project's cases through the sandbox, with no broker
    Test(test::Args),
    /// Runs a project on an embedded broker, and swaps its handler on each save
    Dev(dev::Args),
    /// Shows what a component is, and what it needs
    Inspect(inspect::Args),
    #[command(flatten)]
    Operate(operate::Command),
    /// Runs the pipelines that tenants deploy, as one host of a fleet
    Serve(serve::Args),
    #[command(flatten)]
    Fleet(fleet::Command),
    /// Prints a script that completes these commands in a shell
    Completions(completions::Args),
    /// Prints the JSON Schema by which editors complete a TOML file
    JsonSchema(json_schema::Args),
}

fn main() -> ExitCode {
    if compile::is_child() {
        return wasmill_sandbox::compile_for_parent();
    }
    allow_open_files();
    match execute(Cli::parse()).and_then(|()| terminal::check()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::report(&error);
            ExitCode::FAILURE
        }
    }
}

/// The usual soft limit of 1,024 is reached by a few dozen pipelines, or by one that waits on HTTP.
fn allow_open_files() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    _ = setrlimit(Resource::Nofile, limit);
}

fn execute(cli: Cli) -> Result<()> {
    let level = match cli.command {
        Command::Demo => "off",
        Command::Test(_) => "warn,wasmill::handler=debug",
        // A dead letter shows its failure, so a line for it or for an attempt would only repeat that.
        Command::Dev(_) => {
            "warn,wasmill::handler=debug,wasmill_runtime::driver::calls=off,wasmill_runtime::driver::notices::dead_letters=off"
        }
        Command::Fleet(_) | Command::Operate(_) => "off,wasmill_fleet=warn,wasmill::handler=info",
        _ => "info",
    };
    let progress = progress::Progress::new();
    if !matches!(cli.command, Command::Serve(_)) {
        logging::start(cli.log_format, level, progress.clone());
    }
    let executor = tokio::runtime::Runtime::new()?;
    let result = executor.block_on(async {
        match cli.command {
            Command::Operate(command) => command.run().await,
            Command::Completions(args) => completions::run(&args, Cli::command()),
            Command::JsonSchema(args) => json_schema::run(&args),
            Command::Demo => demo::run().await,
            Command::Run(args) => run::run(args, progress).await,
            Command::New(args) => new::run(args),
            Command::Build(args) => build::run(args),
            Command::Test(args) => test::run(args).await,
            Command::Dev(args) => dev::run(args).await,
            Command::Inspect(args) => inspect::run(&args),
            Command::Serve(args) => serve::run(args, cli.log_format).await,
            Command::Fleet(command) => command.run().await,
        }
    });
    // A question to a broker that is away must not delay the exit.
    executor.shutdown_background();
    result
}
