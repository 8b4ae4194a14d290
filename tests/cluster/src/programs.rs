//! Programs that tests need, taken from Debian's or PyPI's packages where they are not installed.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::tools::{cached, output};

/// Prometheus's checker of metrics and rules.
pub fn promtool() -> Result<PathBuf> {
    let unpacked = || {
        let dir = cached("prometheus", |dir| unpack_debian("prometheus", dir));
        Ok(dir
            .context("install promtool, which is part of Prometheus")?
            .join("usr/bin/promtool"))
    };
    installed(&["promtool"]).map_or_else(unpacked, Ok)
}

/// It needs too many libraries to be unpacked into the cache, so only root can have it installed.
pub fn chromium() -> Result<PathBuf> {
    let found = || installed(&["chromium", "chromium-browser", "google-chrome"]);
    let advice = "install Chromium or Chrome, and have it on the PATH";
    if found().is_none() && is_root() {
        eprintln!("Installing Debian's chromium");
        apt(
            &["install", "--yes", "--no-install-recommends", "chromium"],
            &env::temp_dir(),
        )
        .context(advice)?;
    }
    found().context(advice)
}

/// A folder for `PYTHONPATH` with Confluent's serializers for Avro, Protobuf and JSON Schema.
pub fn confluent_serializers() -> Result<PathBuf> {
    const VERSION: &str = "2.16.2";
    cached(&format!("confluent-kafka-{VERSION}"), |dir| {
        let mut pip = Command::new("python3");
        pip.args([
            "-m",
            "pip",
            "install",
            "--only-binary=:all:",
            "--no-compile",
        ]);
        pip.arg(format!("confluent-kafka[avro,json,protobuf]=={VERSION}"));
        output(pip.arg("--target").arg(dir)).map(drop)
    })
}

pub fn is_root() -> bool {
    output(Command::new("id").arg("-u")).is_ok_and(|id| id.trim() == "0")
}

/// Puts the files of one package into `dir`.
pub fn unpack_debian(package: &str, dir: &Path) -> Result<()> {
    apt(&["download", package], dir)?;
    let unpack = "dpkg-deb --extract ./*.deb . && rm ./*.deb";
    output(Command::new("sh").args(["-c", unpack]).current_dir(dir)).map(drop)
}

fn apt(args: &[&str], dir: &Path) -> Result<String> {
    let run = |args: &[&str]| {
        let mut apt = Command::new("apt-get");
        output(
            apt.args(args)
                .env("DEBIAN_FRONTEND", "noninteractive")
                .current_dir(dir),
        )
    };
    // A new machine may have no package lists yet.
    run(args).or_else(|_| run(&["update"]).and_then(|_| run(args)))
}

fn installed(names: &[&str]) -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    let places = |name| env::split_paths(&path).map(move |dir| dir.join(name));
    names
        .iter()
        .flat_map(places)
        .find(|program| program.is_file())
}
