//! `wasmill build`: a project's sources, as one component.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use indicatif::HumanBytes;

use crate::logging::printable;
use crate::terminal::say;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  wasmill build orders")]
pub struct Args {
    /// The project's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub fn run(Args { dir }: Args) -> Result<()> {
    let began = Instant::now();
    let component = wasmill_toolchain::build(&dir)?;
    say!(
        "Built {} ({}) in {:.1} s",
        printable(&component.to_string_lossy()),
        HumanBytes(component.metadata()?.len()),
        began.elapsed().as_secs_f64()
    );
    Ok(())
}
