//! `cargo install`, in the two ways that users have. Each returns the binary.
//!
//! Both compile in the checkout's target folder, which spares them the dependencies.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use wasmill_cluster::tools::{output, run};

use super::crates;
use crate::cargo::{Profile, cargo, root, target_dir};

/// Installs the last commit.
pub fn from_git(profile: Profile, scratch: &Path) -> Result<PathBuf> {
    let url = format!("file://{}", root().display());
    run(install(profile, scratch)?.args(["--git", &url, "wasmill"]))?;
    Ok(scratch.join("bin/wasmill"))
}

/// The packed crates stand in for a registry's, as patches. To replace the registry itself would
/// move every dependency's source, and so have it compiled again.
pub fn from_crates(dist: &Path, profile: Profile, scratch: &Path) -> Result<PathBuf> {
    let sources = tempfile::tempdir()?;
    let mut config = profiles()? + "\n[patch.crates-io]\n";
    for package in crates::published(root())? {
        let name = crates::name(&package);
        if name != "wasmill" {
            let path = crates::unpack(name, dist, sources.path())?;
            writeln!(config, "{name}.path = {path:?}")?;
        }
    }
    let config_file = sources.path().join("config.toml");
    fs::write(&config_file, config)?;

    let top = crates::unpack("wasmill", dist, sources.path())?;
    // Points the packed lock file at the patches, and keeps every other version in it.
    let mut relock = cargo();
    relock.current_dir(&top).args(["update", "--workspace"]);
    output(relock.arg("--config").arg(&config_file))?;
    run(install(profile, scratch)?
        .arg("--config")
        .arg(config_file)
        .arg("--path")
        .arg(top))?;
    Ok(scratch.join("bin/wasmill"))
}

/// The workspace's `[profile.*]` tables, which no packed crate carries.
fn profiles() -> Result<String> {
    let manifest = fs::read_to_string(root().join("Cargo.toml"))?;
    let tables = (manifest.split("\n[")).filter(|table| table.starts_with("profile."));
    Ok(tables.map(|table| format!("\n[{table}")).collect())
}

fn install(profile: Profile, scratch: &Path) -> Result<Command> {
    let mut install = cargo();
    install
        .current_dir(scratch)
        .args(["install", "--locked", "--root", ".", "--target-dir"])
        .arg(target_dir());
    if matches!(profile, Profile::Dev) {
        // Our crates are compiled anew each time, to be run once.
        install.arg("--debug").env("CARGO_INCREMENTAL", "0");
        for package in crates::published(root())? {
            let name = crates::name(&package);
            install.arg(format!("--config=profile.dev.package.{name}.opt-level=0"));
        }
    }
    Ok(install)
}
