//! wasmill, with its defaults. A setting is a key of the manifest.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::json;
use wasmill_cluster::tools::{empty_dir, output};
use wasmill_e2e::{guest, target_dir, wasmill};

use super::{Stage, System};
use crate::avro;
use crate::job::Job;
use crate::workload::Case;

pub static WASMILL: System = System {
    name: "wasmill",
    prepare,
    tuning: |_| Vec::new(),
    command,
    warm_up_windows: 0,
    keeps_order: true,
};

pub static WASMILL_EXACTLY_ONCE: System = System {
    name: "wasmill-exactly-once",
    tuning: |_| vec![("processing.guarantee", "exactly-once")],
    ..WASMILL
};

fn command(stage: Stage) -> Command {
    let pipeline = stage.pipeline;
    pipeline.set("component", component(stage.case.job).to_str());
    if let Some(origin) = stage.service {
        pipeline.set("config.url", format!("{origin}/"));
        pipeline.set("allow.http", [origin]);
    }
    if stage.case.job == Job::Avro {
        pipeline.set("registry.url", avro::REGISTRY.url.as_str());
        pipeline.set("schemas.input", json!({"value": {"format": "avro"}}));
        pipeline.set(
            "schemas.output",
            json!({"value": {"subject": avro::SUBJECT}}),
        );
    }
    for (name, value) in stage.settings {
        pipeline.set(&name, value);
    }
    let mut command = pipeline.command();
    command.env("WASMILL_STATE_DIR", pipeline.dir().join("state"));
    if stage.case.is_observed {
        command.args(["--listen", "127.0.0.1:0"]);
    }
    command
}

fn component(job: Job) -> PathBuf {
    guest(match job {
        Job::Forward => "forward",
        Job::Batches => "bench-batches",
        Job::Json => "bench-json",
        Job::Avro => "bench-avro",
        Job::Wait => "wait",
        Job::Http => "bench-http",
        Job::Count => "bench-count",
        Job::FanOut => "bench-fan-out",
        Job::Filter => "bench-filter",
        Job::Reject => "bench-reject",
        Job::Obey => "puppet",
        Job::Shout(language) => return project(language).join("handler.wasm"),
    })
}

fn project(language: &str) -> PathBuf {
    target_dir().join(format!("bench-languages/shout-{language}"))
}

/// Builds a language's template as a user would, unless it is newer than the binary and its SDKs.
fn prepare(case: &Case) -> Result<()> {
    let Job::Shout(language) = case.job else {
        return Ok(());
    };
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    if modified(&component(case.job)) < modified(wasmill().get_program().as_ref()) {
        let dir = project(language);
        eprintln!("Building a handler in {}", dir.display());
        empty_dir(&dir)?;
        output(wasmill().arg("new").arg(&dir).args(["--lang", language]))?;
        // Spares compiling the Rust SDK's dependencies again.
        let crates = target_dir().join("guests-build");
        output(
            (wasmill().env("CARGO_TARGET_DIR", crates))
                .arg("build")
                .arg(&dir),
        )?;
    }
    Ok(())
}
