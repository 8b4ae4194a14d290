//! Calls cargo from inside a program that cargo started.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::Result;
use serde_json::Value;
use wasmill_cluster::tools::{output, run};

#[derive(Clone, Copy)]
pub enum Profile {
    Dev,
    Release,
}

/// The top of the checkout.
pub fn root() -> &'static Path {
    // `cargo run` knows better than the compiler did, if checkouts share a target folder.
    static PACKAGE: LazyLock<PathBuf> = LazyLock::new(|| {
        let now = env::var_os("CARGO_MANIFEST_DIR");
        now.unwrap_or(env!("CARGO_MANIFEST_DIR").into()).into()
    });
    PACKAGE
        .ancestors()
        .nth(2)
        .expect("xtask lives in tests/xtask")
}

pub fn target_dir() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

pub fn cargo() -> Command {
    let mut cargo = Command::new("cargo");
    cargo.current_dir(root());
    // `cargo run` describes xtask's package in these. Some build scripts watch them, so passing
    // them on would rebuild those crates after each cargo command typed by hand.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}

pub fn build(profile: Profile) -> Result<()> {
    run(cargo().arg("build").args(match profile {
        // Every target, because features depend on the selection: a narrower one would compile
        // wasmtime and librdkafka a second time, apart from the tests'.
        Profile::Dev => &["--workspace", "--all-targets"][..],
        Profile::Release => &["--release", "--package=wasmill", "--package=wasmill-bench"],
    }))
}

/// A command that runs a program which [`build`] has built.
pub fn built(program: &str, profile: Profile) -> Command {
    let folder = match profile {
        Profile::Dev => "debug",
        Profile::Release => "release",
    };
    Command::new(target_dir().join(folder).join(program))
}

/// The target triple of this machine.
pub fn host() -> Result<String> {
    let host = output(Command::new("rustc").arg("--print=host-tuple"))?;
    Ok(host.trim().into())
}

/// The packages that `cargo metadata` lists in `dir`.
pub fn packages(dir: &Path, args: &[&str]) -> Result<Vec<Value>> {
    let mut metadata = cargo();
    metadata.args(["metadata", "--format-version=1"]).args(args);
    let mut metadata: Value = serde_json::from_str(&output(metadata.current_dir(dir))?)?;
    Ok(serde_json::from_value(metadata["packages"].take())?)
}

pub fn folder_of(package: &Value) -> PathBuf {
    let manifest = Path::new(package["manifest_path"].as_str().unwrap_or_default());
    manifest.parent().unwrap_or(manifest).into()
}
