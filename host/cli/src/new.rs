//! `wasmill new`: a project with a handler, a manifest and passing test cases.

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use wasmill_toolchain::Language;

use crate::logging::printable;
use crate::terminal::say;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  wasmill new orders --lang rust")]
pub struct Args {
    /// A new or empty folder
    dir: PathBuf,
    /// The handler's language
    #[arg(long, value_parser = PossibleValuesParser::new(Language::ALL.map(Language::name))
        .try_map(|name| name.parse::<Language>()))]
    lang: Language,
}

pub fn run(Args { dir, lang }: Args) -> Result<()> {
    wasmill_toolchain::create(&dir, lang)?;
    let dir = printable(&dir.to_string_lossy()).to_string();
    say!("Created {dir}. In it, run:\n");
    say!("  wasmill test    to build the handler and run cases.jsonl");
    say!("  wasmill dev     to watch it work on an embedded broker as you edit");
    Ok(())
}
