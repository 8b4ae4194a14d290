//! The development commands. `docs/development.md` describes them.

mod cargo;
mod dist;
mod files;
mod fuzz;
mod guests;
mod licences;
mod test;
mod wasm_target;

use std::env;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use wasmill_cluster::tools::run;
use wasmill_cluster::{KAFKA_VERSION, shared};

use crate::cargo::Profile;

const USAGE: &str = "\
Usage: cargo xtask COMMAND

  test [STEP...]            set up, lint and run every suite, or only the named steps
  kafka up [--brokers N]    start Apache Kafka in the background on 127.0.0.1:19092 (29092, 39092)
  kafka up --secure         start one broker that also has listeners with TLS, SASL and ACLs
  kafka down                stop it and delete its data
  guests                    build the test and example components into target/guests
  guests --demo             rebuild the component that `wasmill demo` embeds
  dist                      pack a release into target/dist: the archive, the crates and the SDKs
  dist check [CHECK...]     also install and try each part: archive, sdks, git, crates
  bench [--dev] [ARG...]    run the benchmarks; `bench --dev --help` lists the arguments
  languages COMMAND         build, soak or measure the handlers of each language
  sim [--seeds N]           run the core under simulated faults, on a million seeds or on N
  sim --seed S              print the trace of one seed
  registry                  run pipelines with schemas against Apicurio Registry
  fuzz [--seconds N] [NAME...]
                            fuzz every parser, or the named ones, for a minute each or N seconds
  chaos [ARG...]            run pipelines while brokers and members are killed and frozen
  soak [ARG...]             run a fleet under faults for 30 minutes, and look for leaks";

fn main() -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    match dispatch(&args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(args: &[&str]) -> Result<()> {
    match args {
        ["test", steps @ ..] => test::run_steps(steps)?,
        ["kafka", "up"] => kafka_up(1)?,
        ["kafka", "up", "--brokers", n] => {
            kafka_up(n.parse().context("--brokers takes a number")?)?
        }
        ["kafka", "up", "--secure"] => {
            let files = shared::up_secured()?;
            kafka_up(1)?;
            println!("Give --kafka-properties one of these to use another listener:");
            files
                .iter()
                .for_each(|file| println!("  {}", file.display()));
        }
        ["kafka", "down"] => match shared::down()? {
            0 => println!("No Kafka that xtask started is running"),
            _ => println!("Kafka is stopped"),
        },
        ["guests"] => guests::build()?,
        ["guests", "--demo"] => guests::build_demo()?,
        ["dist", args @ ..] => dist::run_command(args)?,
        ["bench", "--dev", args @ ..] => build_and_run("bench", Profile::Dev, args)?,
        ["bench", args @ ..] => build_and_run("bench", Profile::Release, args)?,
        ["languages", "measure", args @ ..] => measure_languages(args)?,
        ["languages", args @ ..] => build_and_run("conformance", Profile::Dev, args)?,
        ["sim", args @ ..] => simulate(args)?,
        ["registry"] => test::against_apicurio()?,
        ["fuzz", args @ ..] => fuzz::run_command(args)?,
        ["chaos", args @ ..] => build_and_run("chaos", Profile::Dev, args)?,
        ["soak", args @ ..] => {
            build_and_run("conformance", Profile::Dev, &["build"])?;
            build_and_run("soak", Profile::Dev, args)?
        }
        ["help" | "--help" | "-h"] => println!("{USAGE}"),
        _ => bail!(
            "`cargo xtask {}` is not a command\n\n{USAGE}",
            args.join(" ")
        ),
    }
    Ok(())
}

fn kafka_up(brokers: usize) -> Result<()> {
    println!(
        "Apache Kafka {KAFKA_VERSION} is up at {}",
        shared::up(brokers)?
    );
    Ok(())
}

/// The simulation needs neither Kafka nor wasmtime, so a release build of it alone is quick.
fn simulate(args: &[&str]) -> Result<()> {
    run(cargo::cargo().args(["build", "--release", "--package=wasmill-sim"]))?;
    run(cargo::built("sim", Profile::Release).args(args))
}

/// Only `wasmill` is timed, so the program that times it is spared a release build of its own.
fn measure_languages(args: &[&str]) -> Result<()> {
    let release = cargo::built("wasmill", Profile::Release);
    let release = release.get_program().to_string_lossy();
    let mut args = [&["measure"], args].concat();
    if !args.contains(&"--wasmill") {
        cargo::build(Profile::Release)?;
        args.extend(["--wasmill", &release]);
    }
    test::with_kafka(|| build_and_run("conformance", Profile::Dev, &args))
}

/// Runs one of the workspace's programs, after building it, `wasmill` and the guests.
fn build_and_run(program: &str, profile: Profile, args: &[&str]) -> Result<()> {
    guests::build()?;
    cargo::build(profile)?;
    let mut program = cargo::built(program, profile);
    run(program.envs(wasm_target::environment()?).args(args))
}
