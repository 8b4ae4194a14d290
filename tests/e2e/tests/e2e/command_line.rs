//! The ways to start a pipeline.

use std::process::Command;
use std::time::Duration;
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
fn a_built_handler_is_named_after_its_folder_so_that_two_do_not_share_a_group() {
    let pipeline = Pipeline::new(1);
    pipeline.input.send(numbered(0..10, 2));
    let folder = pipeline.dir().join(&pipeline.name);
    fs::create_dir(&folder).unwrap();
    fs::copy(guest("puppet"), folder.join("handler.wasm")).unwrap();
    let mut command = wasmill();
    command.args(["run", "--until-end", "--wasm", "handler.wasm"]);
    command.args([
        "--brokers",
        pipeline.kafka.bootstrap(),
        "--input",
        &pipeline.input.name,
    ]);
    Run::start(command.current_dir(folder))
        .wait()
        .assert_success();
    assert!(pipeline.caught_up());
}

#[test]
fn a_folder_stands_for_its_manifest_and_a_component_older_than_its_source_is_warned_of() {
    let mut pipeline = Pipeline::new(1);
    let text = pipeline.install_guest("puppet").manifest_text();
    let file = |name| pipeline.dir().join(name);
    fs::write(file("wasmill.toml"), text).unwrap();
    let source = fs::File::create(file("handler.py")).unwrap();
    let built = file("handler.wasm").metadata().unwrap().modified().unwrap();
    for (edited, is_stale) in [(built, false), (built + Duration::from_secs(1), true)] {
        source.set_modified(edited).unwrap();
        let run = Run::start(wasmill().args(["run", "--until-end"]).arg(pipeline.dir()));
        let log = &run.wait().assert_success().stderr;
        assert_eq!(log.contains("handler.py has changed"), is_stale);
    }
    for command in ["check", "status"] {
        Run::start(wasmill().arg(command).arg(pipeline.dir()))
            .wait()
            .assert_success();
    }
    fs::write(file("cases.jsonl"), r#"{"input": {}, "expect": [{}]}"#).unwrap();
    let test = Run::start(
        wasmill()
            .args(["test", "--no-build"])
            .arg(file("wasmill.toml")),
    );
    test.wait().assert_success();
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
