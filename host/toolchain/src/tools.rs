//! Runs compilers, and installs pinned build tools into the user's cache.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};

/// The programs that the user must have, and how to get them.
const REMEDIES: &[(&[&str], &str)] = &[
    (&["cargo", "rustc"], "Rust from https://rustup.rs"),
    (&["go"], "Go 1.26 or later from https://go.dev/dl"),
    (
        &["node", "npm"],
        "Node.js 20 or later from https://nodejs.org",
    ),
    (
        &["python3"],
        "Python 3.9 or later, with pip, from https://www.python.org/downloads",
    ),
];

/// Runs a command with all its output on standard error.
pub fn run(command: &mut Command) -> Result<()> {
    finish(command.stdout(io::stderr())).map(drop)
}

/// Runs a command and returns its standard output.
pub fn output(command: &mut Command) -> Result<String> {
    finish(command.stdout(Stdio::piped()))
}

fn finish(command: &mut Command) -> Result<String> {
    let program = Path::new(command.get_program()).file_name();
    let program = program.unwrap_or_default().to_string_lossy().into_owned();
    let remedy = REMEDIES.iter().find(|(of, _)| of.contains(&&*program));
    let ran = command
        .stdin(Stdio::null())
        .stderr(Stdio::inherit())
        .output();
    let output = ran.map_err(|error| match remedy {
        Some((_, remedy)) if error.kind() == ErrorKind::NotFound => {
            anyhow!("`{program}` is not on the PATH; install {remedy}")
        }
        _ => anyhow!("cannot run `{program}`: {error}"),
    })?;
    ensure!(
        output.status.success(),
        "`{program}` failed ({}); its messages are above",
        output.status
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// `pip install` into a folder, which leaves the user's own Python as it is.
pub fn pip_install(folder: &Path) -> Command {
    let mut pip = Command::new("python3");
    pip.args(["-m", "pip", "install", "--quiet", "--no-compile"])
        .args(["--disable-pip-version-check", "--only-binary=:all:"])
        .env("PIP_ROOT_USER_ACTION", "ignore")
        .arg("--target")
        .arg(folder);
    pip
}

pub fn npm_install(folder: &Path) -> Command {
    let mut npm = Command::new("npm");
    npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund"])
        .args(["--loglevel=error", "--prefix", "."])
        .current_dir(folder);
    npm
}

/// The folder of a PyPI package, given as `NAME==VERSION`.
pub fn from_pypi(package: &str) -> Result<PathBuf> {
    cached(&[package], pip_install)
}

/// The `node_modules` folder that holds npm packages, each given as `NAME@VERSION`.
pub fn from_npm(packages: &[&str]) -> Result<PathBuf> {
    Ok(cached(packages, npm_install)?.join("node_modules"))
}

/// Zig, which is a C compiler too.
pub fn zig() -> Result<PathBuf> {
    Ok(from_pypi("ziglang==0.15.2")?.join("ziglang/zig"))
}

/// The TypeScript compiler, as a script for `node`.
pub fn tsc() -> Result<PathBuf> {
    Ok(from_npm(&["typescript@7.1.2"])?.join("typescript/bin/tsc"))
}

fn cached(packages: &[&str], installer: fn(&Path) -> Command) -> Result<PathBuf> {
    let tools = cache_dir()?.join("tools");
    let folder = tools.join(packages.join("+"));
    if folder.is_dir() {
        return Ok(folder);
    }
    let names = packages.join(", ");
    _ = writeln!(io::stderr(), "Installing {names} into {}", tools.display());
    // Renamed when whole, so that a failed or concurrent installation leaves no half of one.
    let staging = fs::create_dir_all(&tools).and_then(|()| tempfile::tempdir_in(&tools));
    let staging = staging.with_context(|| {
        let tools = tools.display();
        format!("cannot write to {tools}; set WASMILL_CACHE_DIR to a folder of your own")
    })?;
    run(installer(staging.path()).args(packages))
        .with_context(|| format!("cannot install {names}"))?;
    match fs::rename(staging.path(), &folder) {
        Err(error) if !folder.is_dir() => Err(error).context("cannot keep the installed tools"),
        _ => Ok(folder),
    }
}

fn cache_dir() -> Result<PathBuf> {
    let set = |name| Some(PathBuf::from(env::var_os(name).filter(|v| !v.is_empty())?));
    let user = || set("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let dir = set("WASMILL_CACHE_DIR").or_else(|| Some(user()?.join("wasmill")));
    let dir = dir.context("there is no home folder for build tools; set WASMILL_CACHE_DIR")?;
    Ok(std::path::absolute(dir)?)
}
