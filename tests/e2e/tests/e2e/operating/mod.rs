//! The commands that show how a pipeline stands, and put it right.

mod check;
mod dead_letters;
mod offsets;
mod replay;
mod runbook;
mod status;
mod stuck;
mod tenants;

use std::process::Command;

use serde_json::Value;
use wasmill_e2e::{Exit, Pipeline, Run, numbered, obeying, wasmill};

/// `line` is what follows `wasmill`, less the manifest.
fn command(pipeline: &Pipeline, line: &str) -> Command {
    let mut command = wasmill();
    command.args(line.split(' ')).arg(pipeline.manifest_file());
    command
}

#[track_caller]
pub fn attempt(pipeline: &Pipeline, line: &str) -> Exit {
    Run::start(&mut command(pipeline, line)).wait()
}

/// The output of a command that must succeed.
#[track_caller]
pub fn said(pipeline: &Pipeline, line: &str) -> String {
    attempt(pipeline, line).assert_success().stdout.clone()
}

/// Each line that a command prints with `--json`.
#[track_caller]
fn objects(pipeline: &Pipeline, line: &str) -> Vec<Value> {
    let text = said(pipeline, &format!("{line} --json"));
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[track_caller]
pub fn object(pipeline: &Pipeline, line: &str) -> Value {
    objects(pipeline, line).remove(0)
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// Of 100 records, the key `stuck` has offsets 5 and 6, and the first of them fails as ordered.
fn with_stuck_key(pipeline: &Pipeline, order: &str) -> Run {
    let stuck = [obeying(5, "stuck", order), obeying(6, "stuck", "")];
    let records = numbered(0..5, 7).chain(stuck).chain(numbered(7..100, 7));
    pipeline.input.send_to(0, records);
    let run = pipeline.start();
    await_stuck_key(pipeline, &run);
    run
}

fn await_stuck_key(pipeline: &Pipeline, run: &Run) {
    run.wait_until("all but the stuck key to be committed", || {
        let commit = pipeline.commits().into_iter().next();
        commit.is_some_and(|c| {
            c.offset == 5 && c.done.first().is_some_and(|d| d.start == 7 && d.end >= 100)
        })
    });
}

fn blocking() -> Pipeline {
    let mut pipeline = Pipeline::new(1);
    pipeline.set("retry.on-failure", "block-key");
    pipeline.set("processing.commit-interval", "50ms");
    pipeline
}
