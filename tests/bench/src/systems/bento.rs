//! Bento with its `wasm` processor. A setting is a path in `peers/bento/bento.yaml`, or in capitals
//! a variable of Go's runtime.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use wasmill_cluster::tools::output;
use wasmill_e2e::guest;

use super::{Stage, System, built, sources};

pub static BENTO: System = System {
    name: "bento",
    prepare: |_| build().map(drop),
    tuning: |_| vec![("GOGC", "800")],
    command,
    warm_up_windows: 2,
    keeps_order: false,
};

fn command(stage: Stage) -> Command {
    let pipeline = &stage.pipeline;
    let mut bento = Command::new(build().unwrap().join("bento"));
    (bento
        .arg("--config")
        .arg(sources("bento").join("bento.yaml")))
    .env("BROKERS", pipeline.kafka.bootstrap())
    .env("GROUP", &pipeline.name)
    .env("INPUT", &pipeline.input.name)
    .env("OUTPUT", &pipeline.output.name)
    .env("MODULE", guest("bento-guest"))
    .env("FUNCTION", stage.case.job.name());
    for (name, value) in stage.texts() {
        match name.starts_with("GO") {
            true => bento.env(name, value),
            false => bento.arg("--set").arg(format!("{name}={value}")),
        };
    }
    bento
}

fn build() -> Result<PathBuf> {
    built("bento", &["go.mod", "go.sum", "main.go"], |dir| {
        let mut go = Command::new("go");
        go.current_dir(dir).env("CGO_ENABLED", "0");
        output(go.args(["build", "-o", "bento"])).map(drop)
    })
}

/// `go vet` would compile all of Bento.
pub fn lint() -> Result<()> {
    let changes = output(Command::new("gofmt").arg("-d").arg(sources("bento")))?;
    ensure!(changes.is_empty(), "gofmt asks for changes:\n{changes}");
    Ok(())
}
