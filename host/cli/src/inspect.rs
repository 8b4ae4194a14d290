//! `wasmill inspect`: what a component is, and what it needs.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanCount;
use serde_json::json;
use wasmill_sandbox::Engine;

use crate::terminal::say;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  wasmill inspect orders/handler.wasm --json")]
pub struct Args {
    /// The component
    #[arg(value_name = "FILE.wasm")]
    file: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let component = Engine::new(Default::default())?.load(&args.file)?;
    let (world, size, digest) = (
        component.world().name(),
        component.size(),
        component.digest(),
    );
    let (grants, imports) = (component.grants_needed(), component.imports());
    if args.json {
        let facts = json!({"world": world, "size": size, "digest": digest, "grants": grants, "imports": imports});
        say!("{facts}");
        return Ok(());
    }
    let rows = [
        ("world", world.to_owned()),
        ("size", format!("{} bytes", HumanCount(size))),
        ("digest", digest.to_owned()),
        ("grants", grants.join(", ")),
        ("imports", imports.join(&format!("\n{:9}", ""))),
    ];
    for (label, value) in rows {
        say!(
            "{label:<9}{}",
            if value.is_empty() { "none" } else { &value }
        );
    }
    Ok(())
}
