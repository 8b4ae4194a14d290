//! `cargo xtask dist`: all that a release consists of, and checks that each part works for a user.

mod archive;
pub mod crates;
mod installs;
mod sdks;
mod trial;

use std::fs;
use std::path::{Path, PathBuf, absolute};
use std::process::Command;

use anyhow::{Context, Result, bail};
use wasmill_cluster::tools::{empty_dir, output, run};

use crate::cargo::{self, Profile, cargo, target_dir};
use crate::{files, test};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const CHECKS: [&str; 4] = ["archive", "sdks", "git", "crates"];

pub fn run_command(args: &[&str]) -> Result<()> {
    let (mut profile, mut binary, mut words) = (Profile::Release, None, Vec::new());
    let mut args = args.iter().copied();
    while let Some(arg) = args.next() {
        match arg {
            "--dev" => profile = Profile::Dev,
            "--wasmill" => binary = Some(absolute(args.next().context("--wasmill takes a path")?)?),
            word => words.push(word),
        }
    }
    let checks = match &words[..] {
        [] => &[],
        ["check"] => &CHECKS[..],
        ["check", named @ ..] if named.iter().all(|name| CHECKS.contains(name)) => named,
        _ => bail!(
            "`dist` takes --dev, --wasmill PATH, and `check` with any of {}",
            CHECKS.join(", ")
        ),
    };

    let dist = target_dir().join("dist");
    make(&binary.map_or_else(|| build(profile), Ok)?, &dist)?;
    println!("The release is in {}", dist.display());
    for &name in checks {
        eprintln!("==> {name}");
        test::with_kafka(|| check(name, &dist, profile))?;
        eprintln!("==> passed: {name}");
    }
    Ok(())
}

fn build(profile: Profile) -> Result<PathBuf> {
    match profile {
        Profile::Dev => cargo::build(profile)?,
        Profile::Release => run(cargo().args(["build", "--release", "--locked"]))?,
    }
    Ok(cargo::built("wasmill", profile).get_program().into())
}

fn make(binary: &Path, dist: &Path) -> Result<()> {
    empty_dir(dist)?;
    archive::pack(binary, dist)?;
    crates::pack(dist)?;
    sdks::pack(dist)?;
    let mut sum = Command::new("sha256sum");
    let sums = output(sum.args(files::below(dist)?).current_dir(dist))?;
    Ok(fs::write(dist.join("SHA256SUMS"), sums)?)
}

fn check(name: &str, dist: &Path, profile: Profile) -> Result<()> {
    // Outside the checkout, where nothing of it can be found by accident.
    let scratch = tempfile::tempdir()?;
    let scratch = scratch.path();
    match name {
        "archive" => trial::try_out(&archive::unpack(dist, scratch)?),
        "sdks" => sdks::check(&archive::unpack(dist, scratch)?, dist, scratch),
        "git" => trial::try_out(&installs::from_git(profile, scratch)?),
        _ => trial::try_out(&installs::from_crates(dist, profile, scratch)?),
    }
}
