//! Running other programs, and keeping what they download.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use anyhow::{Context, Result, anyhow, ensure};

/// The per-user folder for downloads: `$WASMILL_DEV_CACHE`, or `wasmill-dev` in the user's cache.
pub fn cache_dir() -> Result<PathBuf> {
    let var = |name| env::var_os(name).map(PathBuf::from);
    let user_cache = || var("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let dir = var("WASMILL_DEV_CACHE")
        .or_else(|| Some(user_cache()?.join("wasmill-dev")))
        .context("there is no home folder; set WASMILL_DEV_CACHE to a folder for downloads")?;
    fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
    Ok(dir)
}

/// The folder `name` in the cache, which `fill` makes unless an earlier call completed it.
pub fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let cache = cache_dir()?;
    // Tests in several processes may all be the first to ask.
    let lock = File::create(cache.join(format!("{name}.lock")))?;
    lock.lock()?;
    let dir = cache.join(name);
    let complete = dir.join(".complete");
    if !complete.exists() {
        empty_dir(&dir)?;
        fill(&dir)?;
        File::create(complete)?;
    }
    Ok(dir)
}

/// Leaves an empty folder at `dir`, whatever was there.
pub fn empty_dir(dir: &Path) -> Result<()> {
    if dir.exists() {
        fs::remove_dir_all(dir).with_context(|| format!("cannot remove {}", dir.display()))?;
    }
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))
}

/// Runs a command on this process's terminal, and fails if it does.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().map_err(|e| not_started(command, e))?;
    ensure!(status.success(), "`{}` failed ({status})", show(command));
    Ok(())
}

/// Runs a command quietly and returns its standard output. A failure quotes all that it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).output();
    let output = output.map_err(|e| not_started(command, e))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    ensure!(
        output.status.success(),
        "`{}` failed ({}):\n{stdout}{}",
        show(command),
        output.status,
        String::from_utf8_lossy(&output.stderr),
    );
    Ok(stdout.into_owned())
}

pub(crate) fn not_started(command: &Command, error: io::Error) -> anyhow::Error {
    let program = command.get_program().display();
    match error.kind() {
        ErrorKind::NotFound => {
            anyhow!("`{program}` is not installed; docs/development.md lists what is needed")
        }
        _ => anyhow!("cannot start `{program}`: {error}"),
    }
}

fn show(command: &Command) -> String {
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
    words.join(" ")
}
