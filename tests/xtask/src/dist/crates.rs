//! Packs the crates that are published, and checks that each holds all that it needs.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use wasmill_cluster::tools::output;

use super::VERSION;
use crate::cargo::{self, cargo, root};
use crate::files;

/// What the public registry accepts.
const MAX_BYTES: u64 = 10_000_000;

/// Compiles and resolves nothing, so it can be part of every test run.
pub fn check() -> Result<()> {
    pack_with(&["--exclude-lockfile"], tempfile::tempdir()?.path())
}

/// Leaves `crates/NAME-VERSION.crate` in `dist`, for the host's crates and the Rust SDK.
pub fn pack(dist: &Path) -> Result<()> {
    pack_with(&["--locked"], dist)
}

fn pack_with(options: &[&str], dist: &Path) -> Result<()> {
    fs::create_dir(dist.join("crates"))?;
    let work = tempfile::tempdir()?;
    for workspace in [root().into(), root().join("guests/rust")] {
        let packages = published(&workspace)?;
        output(
            cargo()
                .current_dir(workspace)
                .args(["package", "--no-verify", "--allow-dirty"])
                .args(options)
                .args(packages.iter().map(|it| format!("--package={}", name(it))))
                .arg("--target-dir")
                .arg(work.path()),
        )?;
        for package in &packages {
            let name = name(package);
            let file = format!("package/{name}-{VERSION}.crate");
            files::copy(&work.path().join(file), &dist.join("crates"))?;
            inspect(package, dist).with_context(|| format!("{name} is not fit to publish"))?;
        }
    }
    Ok(())
}

pub fn published(workspace: &Path) -> Result<Vec<Value>> {
    let mut packages = cargo::packages(workspace, &["--no-deps"])?;
    packages.retain(|package| package["publish"].is_null());
    Ok(packages)
}

pub fn name(package: &Value) -> &str {
    package["name"].as_str().unwrap_or_default()
}

fn packed(name: &str, dist: &Path) -> PathBuf {
    dist.join(format!("crates/{name}-{VERSION}.crate"))
}

/// Returns the crate's folder, which is in `dir`.
pub fn unpack(name: &str, dist: &Path, dir: &Path) -> Result<PathBuf> {
    files::unpack(&packed(name, dist), dir)?;
    Ok(dir.join(format!("{name}-{VERSION}")))
}

fn inspect(package: &Value, dist: &Path) -> Result<()> {
    for key in ["description", "license", "rust_version"] {
        ensure!(package[key].is_string(), "its manifest has no {key}");
    }
    let bytes = fs::metadata(packed(name(package), dist))?.len();
    ensure!(bytes <= MAX_BYTES, "it has {bytes} bytes, over {MAX_BYTES}");
    let alone = tempfile::tempdir()?;
    let unpacked = unpack(name(package), dist, alone.path())?;
    check_contents(&cargo::folder_of(package), &unpacked)
}

fn check_contents(source: &Path, unpacked: &Path) -> Result<()> {
    ensure!(
        unpacked.join("LICENSE").is_file(),
        "it has no LICENSE: put a link to the top one in its folder"
    );
    for file in files::below(source)?
        .into_iter()
        .filter(|file| !file.ends_with("Cargo.lock"))
    {
        let shown = file.display();
        ensure!(
            unpacked.join(&file).is_file(),
            "{shown} is not packed; cargo leaves out what git ignores, and any folder with a Cargo.toml"
        );
        let is_built = file.starts_with("src") && !file.ends_with("tests.rs");
        if (is_built || file == Path::new("build.rs")) && file.extension() == Some("rs".as_ref()) {
            check_code(unpacked, &file).with_context(|| shown.to_string())?;
        }
    }
    Ok(())
}

fn check_code(unpacked: &Path, file: &Path) -> Result<()> {
    let file = unpacked.join(file);
    let code: String = fs::read_to_string(&file)?.split_whitespace().collect();
    let code = code.split("#[cfg(test)]modtests{").next().unwrap_or(&code);
    ensure!(
        !code.contains(r#"env!("CARGO_MANIFEST_DIR")"#),
        "it uses the folder that it is compiled in, which an installed binary does not have"
    );
    let beside = file.parent().unwrap_or(unpacked);
    for (start, base) in [
        (r#"include_str!(""#, beside),
        (r#"include_bytes!(""#, beside),
        (r#"include!(""#, beside),
        (r#"#[path=""#, beside),
        (r#"include_dir!("$CARGO_MANIFEST_DIR/"#, unpacked),
        (r#"bindgen!({path:""#, unpacked),
        (r#"generate!({path:""#, unpacked),
    ] {
        for path in code
            .split(start)
            .skip(1)
            .filter_map(|s| s.split('"').next())
        {
            let found = base.join(path).canonicalize();
            ensure!(
                found.is_ok_and(|found| unpacked
                    .canonicalize()
                    .is_ok_and(|top| found.starts_with(top))),
                "it reads {path}, which is outside the crate: move it in, or link to it from inside"
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks a crate with this code, of whose files `lost` is not packed.
    fn check_planted(code: &str, lost: &str) -> String {
        let dir = tempfile::tempdir().unwrap();
        let [source, unpacked] = ["source", "unpacked"].map(|name| dir.path().join(name));
        for top in [&source, &unpacked] {
            fs::create_dir_all(top.join("src")).unwrap();
            for file in ["LICENSE", "data", "src/lib.rs", "../outside"] {
                fs::write(top.join(file), code).unwrap();
            }
        }
        _ = fs::remove_file(unpacked.join(lost));
        let result = check_contents(&source, &unpacked);
        result.map_or_else(|error| format!("{error:#}"), |()| "passed".into())
    }

    #[test]
    fn a_crate_that_needs_more_than_is_packed_is_refused() {
        for (code, lost, expected) in [
            (r#"include_str!("../data")"#, "", "passed"),
            (
                "include_str!(\n\"../../outside\")",
                "",
                "reads ../../outside",
            ),
            (
                r#"bindgen!({ path: "../outside" })"#,
                "",
                "reads ../outside",
            ),
            (r#"env!("CARGO_MANIFEST_DIR")"#, "", "is compiled in"),
            ("", "data", "data is not packed"),
            ("", "LICENSE", "no LICENSE"),
        ] {
            let found = check_planted(code, lost);
            assert!(found.contains(expected), "{code}: {found}");
        }
    }
}
