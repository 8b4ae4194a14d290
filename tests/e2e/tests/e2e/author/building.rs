//! `wasmill test` and `wasmill dev` on a project that has sources.

use std::fs;

use tempfile::TempDir;

use super::Project;
use super::dev::await_text;

/// In JavaScript, whose first build is quick. Its handler turns `hello` into `HELLO`.
fn new_project() -> Project {
    let project = Project(TempDir::new().unwrap());
    project
        .start(&["new", ".", "--lang", "js"])
        .wait()
        .assert_success();
    project
}

fn edit(project: &Project, name: &str, old: &str, new: &str) {
    let text = fs::read_to_string(project.path(name)).unwrap();
    assert!(text.contains(old), "{name} lacks {old}");
    project.save(name, text.replace(old, new));
}

#[test]
fn a_stale_component_passes_only_if_the_build_is_skipped_on_purpose() {
    let project = new_project();
    project.test().assert_success();
    fs::copy(project.path("handler.wasm"), project.path("stale.wasm")).unwrap();
    edit(&project, "handler.js", "toUpperCase", "toLowerCase");
    project
        .start(&["test", "--no-build"])
        .wait()
        .assert_success();
    project.test().assert_error(&["cases failed"]);
    edit(&project, "wasmill.toml", "handler.wasm", "stale.wasm");
    project
        .test()
        .assert_error(&["the manifest names stale.wasm"]);
}

#[test]
fn a_saved_source_is_built_and_swapped_in_and_one_that_does_not_build_is_not() {
    let project = new_project();
    let run = project.start(&["dev"]);
    await_text(&run, "greeting  HELLO", 1);
    edit(&project, "handler.js", "toUpperCase(", "toUpperCase((");
    await_text(&run, "Keeping the running component", 1);
    assert!(run.stderr().contains("handler.js:"));
    edit(&project, "handler.js", "toUpperCase((", "toLowerCase(");
    await_text(&run, "greeting  hello", 1);
    assert_eq!(run.stop().stdout.matches("Swapped to").count(), 1);
}
