//! Rust: cargo's `wasm32-wasip2` target writes components itself.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::project::Project;
use crate::tools::output;

const TARGET: &str = "wasm32-wasip2";

pub fn build(project: &Project) -> Result<Vec<u8>> {
    let mut rustc = project.command("rustc");
    let libraries = output(rustc.args(["--print=target-libdir", "--target", TARGET]))?;
    // These flags may name a sysroot that has the target.
    let has_flags = std::env::var_os("CARGO_TARGET_WASM32_WASIP2_RUSTFLAGS").is_some();
    ensure!(
        has_flags || Path::new(libraries.trim()).is_dir(),
        "Rust lacks the target {TARGET}; run `rustup target add {TARGET}`"
    );

    let mut cargo = project.command("cargo");
    cargo.args(["build", "--release", "--target", TARGET]);
    let messages = output(cargo.arg("--message-format=json-render-diagnostics"))?;
    // Dependencies come first, and some are `cdylib`s too.
    let component = messages.lines().rev().find_map(built_component).context(
        "cargo wrote no .wasm file; set crate-type = [\"cdylib\"] under [lib] in Cargo.toml",
    )?;
    Ok(fs::read(component)?)
}

fn built_component(message: &str) -> Option<String> {
    let message: Value = serde_json::from_str(message).ok()?;
    let mut files = message["filenames"].as_array()?.iter();
    files.find_map(|file| Some(file.as_str().filter(|f| f.ends_with(".wasm"))?.to_owned()))
}
