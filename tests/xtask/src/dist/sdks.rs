//! The SDKs as each language's package, and a handler that is built against each.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use wasmill_cluster::tools::{output, run};

use super::{VERSION, crates};
use crate::cargo::{root, target_dir};
use crate::{files, wasm_target};

/// Go fetches a module only from a path with a domain, and this one is reserved for examples.
/// Handlers import `wasmill` wherever a `replace` line finds it.
const GO_MODULE: &str = "wasmill.example/sdk";

fn npm_package(dist: &Path) -> PathBuf {
    dist.join(format!("npm/wasmill-{VERSION}.tgz"))
}

fn wheel(dist: &Path) -> PathBuf {
    dist.join(format!("python/wasmill-{VERSION}-py3-none-any.whl"))
}

/// The Rust SDK is packed with the other [`crates`].
pub fn pack(dist: &Path) -> Result<()> {
    let npm = "npm pack --pack-destination";
    pack_with(npm, "js", &npm_package(dist))?;
    let pip = "python3 -m pip wheel --no-deps . --wheel-dir";
    pack_with(pip, "python", &wheel(dist))?;
    pack_go(dist)
}

/// Packs a copy, as `wasmill` would embed whatever a tool left in `guests`.
fn pack_with(tool: &str, language: &str, package: &Path) -> Result<()> {
    let stage = tempfile::tempdir()?;
    let copy = stage.path().join(language);
    files::copy(&root().join("guests").join(language), &copy)?;
    files::copy(&root().join("LICENSE"), &copy)?;
    let folder = package.parent().context("a package is in a folder")?;
    fs::create_dir(folder)?;
    output(command(tool, &copy).arg(folder))?;
    ensure!(
        package.exists(),
        "the package in guests/{language} must have the version {VERSION}"
    );
    Ok(())
}

/// In the layout of a module proxy, from the last commit.
fn pack_go(dist: &Path) -> Result<()> {
    let versions = dist.join("go").join(GO_MODULE).join("@v");
    let file = |ending| versions.join(format!("v{VERSION}.{ending}"));
    fs::create_dir_all(&versions)?;
    fs::write(versions.join("list"), format!("v{VERSION}\n"))?;
    fs::write(file("info"), format!(r#"{{"Version":"v{VERSION}"}}"#))?;
    fs::copy(root().join("guests/go/sdk/go.mod"), file("mod"))?;
    let archive = format!(
        "git archive --prefix={GO_MODULE}@v{VERSION}/ --add-file=LICENSE HEAD:guests/go/sdk --output"
    );
    run(command(&archive, root()).arg(file("zip")))
}

/// Moves each language's new project to the packed SDK, and runs its cases.
pub fn check(wasmill: &Path, dist: &Path, scratch: &Path) -> Result<()> {
    for language in ["rust", "js", "ts", "python", "go"] {
        let dir = scratch.join(language);
        let mut new = Command::new(wasmill);
        output(new.arg("new").arg(&dir).args(["--lang", language]))?;
        let mut test = Command::new(wasmill);
        test.arg("test").arg(&dir);
        let packed_file = match language {
            "rust" => use_crate(&dir, dist, &mut test)?,
            "js" | "ts" => use_npm_package(&dir, dist, language)?,
            "python" => use_wheel(&dir, dist)?,
            _ => use_module(&dir, dist, &mut test)?,
        };
        run(&mut test).with_context(|| format!("the packed SDK for {language}"))?;
        fs::remove_file(packed_file)?;
        ensure!(
            output(&mut test).is_err(),
            "the {language} handler builds without the packed SDK, so it did not use it"
        );
    }
    Ok(())
}

// Each of these returns a file that the SDK needs, where the project has it once it is built.

fn use_crate(dir: &Path, dist: &Path, test: &mut Command) -> Result<PathBuf> {
    let sdk = crates::unpack("wasmill-sdk", dist, dir)?;
    let patch = format!("{VERSION:?}\n\n[patch.crates-io]\nwasmill-sdk.path = {sdk:?}");
    let embedded = r#"{ path = ".wasmill/sdk" }"#;
    files::edit(&dir.join("Cargo.toml"), embedded, &patch)?;
    test.envs(wasm_target::environment()?)
        .env("CARGO_TARGET_DIR", target_dir().join("guests-build"));
    Ok(sdk.join("src/record.rs"))
}

fn use_npm_package(dir: &Path, dist: &Path, language: &str) -> Result<PathBuf> {
    output(command("npm install --no-audit", dir).arg(npm_package(dist)))?;
    let config = dir.join(format!("{language}config.json"));
    files::edit(&config, "./.wasmill/sdk", "wasmill")?;
    Ok(dir.join("node_modules/wasmill/sdk/record.ts"))
}

fn use_wheel(dir: &Path, dist: &Path) -> Result<PathBuf> {
    let line = format!("{}\n", wheel(dist).display());
    fs::write(dir.join("requirements.txt"), line)?;
    Ok(dir.join(".wasmill/python/lib/site-packages/wasmill/_record.py"))
}

fn use_module(dir: &Path, dist: &Path, test: &mut Command) -> Result<PathBuf> {
    let module = format!("{GO_MODULE} v{VERSION}");
    files::edit(&dir.join("go.mod"), "./.wasmill/sdk", &module)?;
    // The user's own may hold an earlier pack of this version.
    let cache = dir.join(".modules");
    let variables = [
        ("GOPROXY", format!("file://{}/go", dist.display())),
        ("GOSUMDB", "off".into()),
        ("GOMODCACHE", cache.display().to_string()),
        ("GOFLAGS", "-modcacherw".into()),
    ];
    output(command("go mod tidy", dir).envs(variables.clone()))?;
    test.envs(variables);
    Ok(cache.join(format!("{GO_MODULE}@v{VERSION}/record.go")))
}

fn command(line: &str, dir: &Path) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).current_dir(dir);
    command
}
