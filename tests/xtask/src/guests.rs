//! Builds and lints the Rust code that runs inside the sandbox.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;
use wasmill_cluster::tools::{output, run};

use crate::cargo::{cargo, root, target_dir};
use crate::wasm_target::{self, TARGET};

/// The folders of the cargo workspaces whose packages are components.
pub fn workspaces() -> Vec<PathBuf> {
    let examples = fs::read_dir(root().join("examples"))
        .into_iter()
        .flatten()
        .flatten();
    let mut dirs: Vec<_> = examples.map(|entry| entry.path()).collect();
    let others = [
        "examples/embed/handler",
        "guests/rust",
        "tests/guests",
        "tests/bench/guests",
        "tests/bench/peers/bento/guest",
    ];
    dirs.extend(others.map(|dir| root().join(dir)));
    dirs.retain(|dir| dir.join("Cargo.toml").exists());
    dirs.sort();
    dirs
}

/// Leaves each component at `target/guests/NAME.wasm`.
pub fn build() -> Result<()> {
    let out = target_dir().join("guests");
    fs::create_dir_all(&out)?;
    for workspace in workspaces() {
        let mut build = for_wasm("build", &workspace)?;
        build.arg("--message-format=json-render-diagnostics");
        for message in output(build.stderr(Stdio::inherit()))?.lines() {
            let message: Value = serde_json::from_str(message)?;
            let files = message["filenames"].as_array().into_iter().flatten();
            for file in files
                .filter_map(Value::as_str)
                .filter(|f| f.ends_with(".wasm"))
            {
                // Cargo writes a package's hyphens as underscores.
                let name = Path::new(file).file_name().unwrap_or_default();
                let name = name.to_string_lossy().replace('_', "-");
                fs::copy(file, out.join(name)).with_context(|| format!("cannot copy {file}"))?;
            }
        }
    }
    Ok(())
}

/// The result is committed, so that installing wasmill needs no wasm toolchain. Its panic messages
/// would hold the builder's paths, so those are rewritten.
pub fn build_demo() -> Result<()> {
    let cargo_home = std::env::var("CARGO_HOME").context("run this as `cargo xtask`")?;
    let mut prefixes = vec![(root().to_path_buf(), "wasmill")];
    for registry in fs::read_dir(Path::new(&cargo_home).join("registry/src"))? {
        prefixes.push((registry?.path(), "crates"));
    }
    let flags: Vec<_> = (prefixes.iter())
        .map(|(from, to)| format!("--remap-path-prefix={}={to}", from.display()))
        .collect();
    let config = format!("target.{TARGET}.rustflags={flags:?}");
    run(for_wasm("build", &root().join("examples/mask-orders"))?.args(["--config", &config]))?;
    let built = target_dir().join(format!("guests-build/{TARGET}/release/mask_orders.wasm"));
    fs::copy(built, root().join("host/cli/demo/mask-orders.wasm"))?;
    Ok(())
}

pub fn clippy() -> Result<()> {
    for workspace in workspaces() {
        run(for_wasm("clippy", &workspace)?.args(["--", "-D", "warnings"]))?;
    }
    Ok(())
}

fn for_wasm(subcommand: &str, workspace: &Path) -> Result<Command> {
    let mut command = cargo();
    command
        .current_dir(workspace)
        .envs(wasm_target::environment()?)
        .args([subcommand, "--workspace", "--release", "--target", TARGET])
        // One folder for all, so that the SDK and its macros are compiled once.
        .arg("--target-dir")
        .arg(target_dir().join("guests-build"));
    Ok(command)
}
