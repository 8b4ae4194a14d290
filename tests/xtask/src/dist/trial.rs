//! A newcomer's first commands, with a binary that has nothing beside it.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::UNIX_EPOCH;

use anyhow::{Result, ensure};
use wasmill_cluster::classpath;
use wasmill_cluster::shared::BOOTSTRAP;
use wasmill_cluster::tools::output;

use crate::cargo::root;

const ORDER: &str = r#"{"email":"ada@example.com"}"#;
const MASKED: &str = r#"{"email":"a***@example.com"}"#;

pub fn try_out(binary: &Path) -> Result<()> {
    let home = tempfile::tempdir()?;
    let home = home.path();
    let wasmill = |args: &[&str]| {
        let mut command = Command::new(binary);
        command.env_clear().env("HOME", home).env("PATH", home);
        output(command.args(args).current_dir(home))
    };

    let demo = wasmill(&["demo"])?;
    ensure!(demo.contains("***@example.com"), "the demo printed\n{demo}");

    let name = format!("installed-{}", UNIX_EPOCH.elapsed()?.as_millis());
    for (language, folder, sdk) in [
        ("rust", &*name, "Cargo.toml"),
        ("js", "js", "index.ts"),
        ("ts", "ts", "index.ts"),
        ("python", "python", "wasmill/__init__.py"),
        ("go", "go", "go.mod"),
        ("c", "c", "wasmill.h"),
    ] {
        wasmill(&["new", folder, "--lang", language])?;
        let sdk = home.join(folder).join(".wasmill/sdk").join(sdk);
        ensure!(sdk.is_file(), "`new` did not write {}", sdk.display());
    }

    let handler = root().join("host/cli/demo/mask-orders.wasm");
    fs::copy(handler, home.join(&name).join("handler.wasm"))?;
    topics(&[&name, ORDER])?;
    let manifest = format!("{name}/wasmill.toml");
    wasmill(&["run", &manifest, "--until-end", "--brokers", BOOTSTRAP])?;
    let written = topics(&[&name])?;
    ensure!(written.trim() == MASKED, "`run` wrote {written:?}");
    Ok(())
}

fn topics(args: &[&str]) -> Result<String> {
    output(
        Command::new("java")
            .args(["-XX:TieredStopAtLevel=1", "-cp"])
            .arg(classpath()?)
            .arg(root().join("tests/xtask/src/dist/Topics.java"))
            .arg(BOOTSTRAP)
            .args(args),
    )
}
