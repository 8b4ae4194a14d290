//! The ways to start a pipeline.

use std::process::Command;
use std::{fs, io};

use wasmill_e2e::{Pipeline, Run, guest, numbered, wasmill};

#[test]
fn flags_alone_run_a_pipeline() {
    let pipeline = Pipeline::new(2);
    pipeline.input.send(numbered(0..100, 10));
    let mut command = wasmill();
    command
        .args(["run", "--until-end", "--name", &pipeline.name])
        .arg("--wasm")
        .arg(guest("puppet"));
    command.args(["--brokers", pipeline.kafka.bootstrap()]);
    command.args([
        "--input",
        &pipeline.input.name,
        "--output",
        &pipeline.output.name,
    ]);
    Run::start(command.current_dir(pipeline.dir()))
        .wait()
        .assert_success();
    pipeline.history().assert_promises_kept();
    assert!(pipeline.caught_up());
}

#[test]
fn a_manifest_with_a_byte_order_mark_crlf_and_blank_lines_is_found_in_the_current_folder() {
    let pipeline = Pipeline::new(1);
    pipeline.input.send(numbered(0..10, 2));
    let text = format!(
        "\u{feff}{}",
        pipeline.manifest_text().replace('\n', "\r\n\r\n")
    );
    fs::write(pipeline.dir().join("wasmill.toml"), text).unwrap();
    let mut command = wasmill();
    Run::start(
        command
            .args(["run", "--until-end"])
            .current_dir(pipeline.dir()),
    )
    .wait()
    .assert_success();
    pipeline.history().assert_promises_kept();
}

#[test]
fn paths_are_relative_to_the_manifest_and_variables_come_from_the_environment() {
    let mut pipeline = Pipeline::new(1);
    pipeline.input.send(numbered(0..10, 2));
    fs::copy(guest("puppet"), pipeline.dir().join("beside.wasm")).unwrap();
    pipeline
        .set("component", "beside.wasm")
        .set("kafka.bootstrap.servers", "${TEST_BROKERS}");
    let mut command = pipeline.command();
    command
        .arg("--until-end")
        .env("TEST_BROKERS", pipeline.kafka.bootstrap());
    Run::start(&mut command).wait().assert_success();
    pipeline.history().assert_promises_kept();
}

#[test]
fn the_demo_needs_no_broker_and_no_other_program() {
    let empty = tempfile::tempdir().unwrap();
    let mut command = wasmill();
    command
        .arg("demo")
        .env("PATH", empty.path())
        .current_dir(empty.path());
    let exit = Run::start(&mut command).wait().assert_success();
    let story = exit.stdout.to_lowercase();
    for word in ["retr", "trap", "dead letter"] {
        assert!(story.contains(word), "the demo does not show {word:?}");
    }
}

#[test]
fn a_reader_that_has_gone_changes_no_command_s_result() {
    let pipeline = Pipeline::new(1);
    pipeline.input.send(numbered(0..10, 2));
    let unheard = |command: &mut Command| {
        let (_, writer) = io::pipe().unwrap();
        command.stdout(writer.try_clone().unwrap()).stderr(writer);
        command.status().unwrap().code()
    };
    assert_eq!(unheard(wasmill().arg("demo")), Some(0));
    assert_eq!(unheard(pipeline.command().arg("--until-end")), Some(0));
    assert!(pipeline.caught_up());
    assert_eq!(unheard(wasmill().args(["inspect", "absent.wasm"])), Some(1));
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_is_lost_to_a_full_disk_is_an_error() {
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    let mut inspect = wasmill();
    inspect.arg("inspect").arg(guest("puppet")).stdout(full);
    let output = inspect.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write to standard output"));
}
