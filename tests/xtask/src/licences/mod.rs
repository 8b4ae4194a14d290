//! The licences of the crates that end up in wasmill, or in a user's handler.

pub mod notices;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use spdx::{Expression, LicenseReq, ParseMode};
use wasmill_cluster::tools::output;

use crate::cargo::{self, cargo, root};
use crate::wasm_target;

/// Each asks no more of who ships the binary than to pass on a notice.
const ALLOWED: &[&str] = &[
    "Apache-2.0",
    "Apache-2.0 WITH LLVM-exception",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "ISC",
    "MIT",
    "MIT-0",
    "Unicode-3.0",
    "Zlib",
];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Dependency {
    name: String,
    version: String,
    licence: Option<String>,
    repository: Option<String>,
    dir: PathBuf,
}

impl Dependency {
    fn expression(&self) -> Option<Expression> {
        // Old crates write `/` for `OR`.
        Expression::parse_mode(self.licence.as_ref()?, ParseMode::LAX).ok()
    }
}

fn is_allowed(licence: &LicenseReq) -> bool {
    ALLOWED.contains(&&*licence.to_string())
}

pub fn check() -> Result<()> {
    let mut all = in_binary()?;
    all.extend(needed_by(&root().join("guests/rust"), wasm_target::TARGET)?);
    judge(&all)
}

fn judge(dependencies: &BTreeSet<Dependency>) -> Result<()> {
    let refused: Vec<_> = (dependencies.iter())
        .filter(|it| !it.expression().is_some_and(|e| e.evaluate(is_allowed)))
        .map(|it| {
            let licence = it.licence.as_deref().unwrap_or("no licence");
            format!("\n  {} {}: {licence}", it.name, it.version)
        })
        .collect();
    ensure!(
        refused.is_empty(),
        "these crates' licences are not allowed; `cargo tree --invert NAME` shows what needs each:{}",
        refused.concat()
    );
    Ok(())
}

/// Those of the demo's handler too, which the binary embeds.
fn in_binary() -> Result<BTreeSet<Dependency>> {
    let mut all = needed_by(root(), &cargo::host()?)?;
    let demo = root().join("examples/mask-orders");
    all.extend(needed_by(&demo, wasm_target::TARGET)?);
    Ok(all)
}

/// The dependencies of what `cargo build` compiles in `dir`. Build dependencies count, as
/// OpenSSL's source is one.
fn needed_by(dir: &Path, target: &str) -> Result<BTreeSet<Dependency>> {
    // The metadata alone would also list what only tests or unused features need.
    let tree = [
        "tree",
        "--edges=no-dev",
        "--prefix=none",
        "--target",
        target,
    ];
    let tree = output(cargo().current_dir(dir).args(tree))?;
    let packages = cargo::packages(dir, &["--filter-platform", target])?;
    let mut needed = BTreeSet::new();
    for line in tree.lines().skip(1) {
        let mut words = line.split(' ');
        let (name, version) = (words.next(), words.next().and_then(|v| v.strip_prefix('v')));
        let package = (packages.iter())
            .find(|it| it["name"].as_str() == name && it["version"].as_str() == version)
            .with_context(|| format!("cargo's metadata lacks {line}"))?;
        let text = |key: &str| package[key].as_str().map(str::to_owned);
        needed.insert(Dependency {
            name: text("name").unwrap_or_default(),
            version: text("version").unwrap_or_default(),
            licence: text("license"),
            repository: text("repository"),
            dir: cargo::folder_of(package),
        });
    }
    Ok(needed)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Judges a package whose dependency has a dependency with this line in its manifest.
    fn judge_planted(line: &str) -> Result<()> {
        let dir = tempfile::tempdir().unwrap();
        for (name, rest) in [
            ("top", "[dependencies]\nmiddle.path = '../middle'"),
            (
                "middle",
                "license = 'MIT'\n[build-dependencies]\nplanted.path = '../planted'",
            ),
            ("planted", line),
        ] {
            let package = dir.path().join(name);
            let manifest = format!("lib.path = 'lib.rs'\n[package]\nname = '{name}'\n{rest}");
            fs::create_dir(&package).unwrap();
            fs::write(package.join("Cargo.toml"), manifest).unwrap();
        }
        judge(&needed_by(&dir.path().join("top"), &cargo::host()?)?)
    }

    #[test]
    fn a_dependency_of_a_dependency_is_refused_unless_its_licence_can_be_met() {
        for line in ["license = 'GPL-3.0-only OR MIT'", "license = 'MIT/Zlib'"] {
            judge_planted(line).unwrap();
        }
        for licence in ["LGPL-3.0-only", "MIT AND GPL-2.0-only", "ask me"] {
            let error = judge_planted(&format!("license = '{licence}'")).unwrap_err();
            let expected = format!(":\n  planted 0.0.0: {licence}");
            assert!(error.to_string().ends_with(&expected), "{error}");
        }
        let error = judge_planted("").unwrap_err();
        assert!(error.to_string().ends_with("no licence"), "{error}");
    }
}
