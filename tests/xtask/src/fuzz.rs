//! `cargo xtask fuzz`: runs cargo fuzz on each target in `tests/fuzz`.

use std::fs;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use wasmill_cluster::tools::{cached, run};

use crate::cargo::{cargo, root, target_dir};

const CARGO_FUZZ: &str = "0.13.2";
/// The parsers are safe Rust, so they need no sanitizer, and without one stable Rust will do.
const BUILD_FLAGS: [&str; 3] = [
    "--sanitizer=none",
    "--codegen-units=16",
    "--debug-assertions",
];
/// An input that takes more than this is a finding too.
const LIMITS: [&str; 2] = ["-timeout=10", "-rss_limit_mb=512"];

pub fn workspace() -> PathBuf {
    root().join("tests/fuzz")
}

pub fn run_command(args: &[&str]) -> Result<()> {
    let (seconds, names) = match args {
        ["--seconds", seconds, names @ ..] => (*seconds, names),
        names => ("60", names),
    };
    let seconds: NonZeroU32 = seconds.parse().context("--seconds takes a number")?;
    let known = targets()?;
    for name in names {
        ensure!(
            known.iter().any(|known| known == name),
            "`{name}` is not a fuzz target; they are {}",
            known.join(", ")
        );
    }
    let mut failed = Vec::new();
    for name in known.iter().map(String::as_str) {
        if names.is_empty() || names.contains(&name) {
            eprintln!("==> {name}");
            run(cargo_fuzz("build")?.arg(name))?;
            // New inputs go to the first folder, and are there for the next run.
            let corpus = target_dir().join("fuzz/corpus").join(name);
            fs::create_dir_all(&corpus)?;
            let seeds = Some(workspace().join("seeds").join(name)).filter(|dir| dir.exists());
            let mut fuzz = cargo_fuzz("run")?;
            fuzz.arg(name)
                .arg(corpus)
                .args(seeds)
                .arg("--")
                .args(LIMITS);
            fuzz.args(["-verbosity=0", "-print_final_stats=1"]);
            fuzz.arg(format!("-max_total_time={seconds}"));
            failed.extend(run(&mut fuzz).is_err().then_some(name));
        }
    }
    ensure!(
        failed.is_empty(),
        "these failed, on inputs that are now in tests/fuzz/artifacts: {}",
        failed.join(", ")
    );
    Ok(())
}

/// This also notices when an included file has come to need something that its target lacks.
pub fn clippy() -> Result<()> {
    run(cargo()
        .current_dir(workspace())
        .env("CARGO_TARGET_DIR", target_dir())
        .args(["clippy", "--no-default-features", "--", "-D", "warnings"]))
}

fn targets() -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(workspace().join("targets"))? {
        let path = entry?.path();
        names.extend(path.file_stem().map(|stem| stem.display().to_string()));
    }
    names.sort();
    Ok(names)
}

fn cargo_fuzz(verb: &str) -> Result<Command> {
    let installed = cached(&format!("cargo-fuzz-{CARGO_FUZZ}"), |dir| {
        let mut install = cargo();
        install
            .args(["install", "--locked", "--debug", "--root"])
            .arg(dir);
        run(install.arg(format!("cargo-fuzz@{CARGO_FUZZ}")))
    })?;
    let mut command = Command::new(installed.join("bin/cargo-fuzz"));
    (command.current_dir(workspace()))
        .env("CARGO_TARGET_DIR", target_dir().join("fuzz"))
        .env("RUSTC_BOOTSTRAP", "1")
        .args([verb, "--fuzz-dir=."])
        .args(BUILD_FLAGS);
    Ok(command)
}
