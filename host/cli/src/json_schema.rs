//! `wasmill json-schema`: what an editor needs to complete and check the two TOML files.

use anyhow::Result;
use wasmill_fleet::HostConfig;
use wasmill_runtime::Manifest;
use wasmill_runtime::manifest::json_schema;

use crate::terminal::say;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  wasmill json-schema host > host.json")]
pub struct Args {
    #[arg(value_enum)]
    file: File,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum File {
    /// A pipeline's wasmill.toml
    Manifest,
    /// The host.toml of `wasmill serve`
    Host,
}

pub fn run(args: &Args) -> Result<()> {
    let schema = match args.file {
        File::Manifest => json_schema::<Manifest>("A wasmill pipeline's manifest"),
        File::Host => HostConfig::json_schema(),
    };
    say!("{schema:#}");
    Ok(())
}
