//! `cargo xtask test`: every check that a change must pass.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use wasmill_cluster::tools::{output, run};
use wasmill_cluster::{OLDEST_KAFKA_VERSION, classpath, classpath_of, programs, shared};

use crate::cargo::{self, Profile, cargo, root};
use crate::{dist, fuzz, guests, licences, wasm_target};

type Step = (&'static str, fn() -> Result<()>);

/// In order, the cheapest first. A new check is a function and a line here.
const STEPS: &[Step] = &[
    ("tools", tools),
    ("format", format),
    ("licences", licences::check),
    ("crates", dist::crates::check),
    ("guests", guests::build),
    ("build", || cargo::build(Profile::Dev)),
    ("clippy", clippy),
    ("peers", peers),
    ("languages", || conformance("build")),
    ("examples", || conformance("examples")),
    ("suites", suites),
    ("chaos", chaos),
];

/// Runs the named steps, or all of them if none is named.
pub fn run_steps(names: &[&str]) -> Result<()> {
    let known: Vec<_> = STEPS.iter().map(|&(name, _)| name).collect();
    if let Some(name) = names.iter().find(|name| !known.contains(name)) {
        bail!("`{name}` is not a step; the steps are {}", known.join(", "));
    }
    let mut times = Vec::new();
    for (name, step) in STEPS {
        if names.is_empty() || names.contains(name) {
            eprintln!("==> {name}");
            let start = Instant::now();
            step()?;
            times.push(format!("{name} {} s", start.elapsed().as_secs()));
        }
    }
    eprintln!("==> passed: {}", times.join(", "));
    Ok(())
}

/// Fails now, and not ten minutes into the build, if something is missing.
fn tools() -> Result<()> {
    let programs = [
        ("cc", "a C compiler, for librdkafka"),
        ("make", "for librdkafka"),
        ("perl", "for OpenSSL"),
        ("java", "a JDK, 17 or later, for Apache Kafka"),
        ("mvn", "Maven, to fetch Apache Kafka"),
        ("npm", "Node.js 20 or later, for JavaScript handlers"),
        ("python3", "with pip, for Python and C handlers"),
        ("go", "1.26 or later, for Go handlers"),
    ];
    let missing: Vec<_> = programs
        .iter()
        .filter(|&&(program, _)| {
            let version = if program == "go" {
                "version"
            } else {
                "--version"
            };
            output(Command::new(program).arg(version)).is_err()
        })
        .map(|(program, purpose)| format!("\n  {program}: {purpose}"))
        .collect();
    ensure!(
        missing.is_empty(),
        "install these and try again:{}",
        missing.concat()
    );

    for (subcommand, component) in [("fmt", "rustfmt"), ("clippy", "clippy")] {
        if output(cargo().args([subcommand, "--version"])).is_err() {
            run(Command::new("rustup").args(["component", "add", component]))?;
        }
    }
    wasm_target::environment()?;
    classpath()?;
    wasmill_cluster::scripts()?;
    classpath_of(OLDEST_KAFKA_VERSION)?;
    programs::promtool()?;
    programs::chromium()?;
    programs::confluent_serializers()?;
    Ok(())
}

fn format() -> Result<()> {
    for workspace in guests::workspaces()
        .into_iter()
        .chain([fuzz::workspace(), root().into()])
    {
        run(cargo()
            .current_dir(workspace)
            .args(["fmt", "--all", "--check"]))?;
    }
    Ok(())
}

fn clippy() -> Result<()> {
    guests::clippy()?;
    fuzz::clippy()?;
    run(cargo().args([
        "clippy",
        "--workspace",
        "--all-targets",
        "--",
        "-D",
        "warnings",
    ]))
}

/// Builds handlers in every language, and runs that language's linter and type checker on them.
fn conformance(command: &str) -> Result<()> {
    let mut conformance = cargo::built("conformance", Profile::Dev);
    run(conformance.envs(wasm_target::environment()?).arg(command))
}

/// Lints the drivers of the systems that the benchmarks compare wasmill with.
fn peers() -> Result<()> {
    run(cargo::built("bench", Profile::Dev).arg("--lint"))
}

fn suites() -> Result<()> {
    with_kafka(|| {
        let mut test = cargo();
        // Some tests build components of their own.
        test.envs(wasm_target::environment()?);
        // Most tests wait for a broker or a timer, so more of them than cores can run at once.
        run(test.args([
            "test",
            "--workspace",
            "--no-fail-fast",
            "--",
            "--test-threads=6",
        ]))
    })
}

pub fn against_apicurio() -> Result<()> {
    run_steps(&["guests", "build"])?;
    let test = "test --workspace --test e2e -- --ignored apicurio";
    with_kafka(|| run(cargo().args(test.split(' '))))
}

/// Long enough for each kind of fault, under a new seed every time.
fn chaos() -> Result<()> {
    run(cargo::built("chaos", Profile::Dev).args(["--duration", "45s"]))
}

/// Runs `work` with the shared broker up, and leaves the broker as it was found.
pub fn with_kafka(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let _started = (!shared::is_up()).then(shared::start_owned).transpose()?;
    work()
}
