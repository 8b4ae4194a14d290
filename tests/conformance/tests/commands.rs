//! `wasmill new` and `wasmill build`, beyond the templates.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::{TempDir, tempdir};
use wasmill_conformance::wasmill;
use wasmill_toolchain::{COMPONENT, sources};

#[track_caller]
fn fails(command: &mut Command, words: &str) {
    let output = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && stderr.contains(words),
        "{stderr}"
    );
}

fn new(dir: &Path, language: &str) -> Command {
    let mut command = wasmill();
    command.arg("new").arg(dir).args(["--lang", language]);
    command
}

fn build(dir: &Path) -> Command {
    let mut command = wasmill();
    command.arg("build").arg(dir);
    command
}

fn project(language: &str) -> TempDir {
    let dir = tempdir().unwrap();
    assert!(new(dir.path(), language).output().unwrap().status.success());
    dir
}

#[test]
fn new_overwrites_nothing() {
    let dir = tempdir().unwrap();
    let file = dir.path().join("handler.py");
    fs::write(&file, "mine").unwrap();
    fails(&mut new(dir.path(), "python"), "is not empty");
    assert_eq!(fs::read_to_string(file).unwrap(), "mine");
}

#[test]
fn new_lists_the_languages() {
    let dir = tempdir().unwrap();
    fails(&mut new(dir.path(), "cobol"), "rust, js, ts, python, go, c");
}

#[test]
fn any_folder_name_makes_a_valid_pipeline_name() {
    let parent = tempdir().unwrap();
    let dir = parent.path().join("2 \"Größe\" Jobs");
    assert!(new(&dir, "c").output().unwrap().status.success());
    let manifest = fs::read_to_string(dir.join("wasmill.toml")).unwrap();
    assert!(
        manifest.contains("\nname = \"handler-2-gr-e-jobs\""),
        "{manifest}"
    );
}

#[test]
fn build_says_what_makes_a_project() {
    let dir = tempdir().unwrap();
    fails(&mut build(dir.path()), "none of Cargo.toml, handler.js");
    fails(&mut build(&dir.path().join("absent")), "`wasmill new`");
    for file in ["handler.py", "handler.c"] {
        fs::write(dir.path().join(file), "").unwrap();
    }
    fails(&mut build(dir.path()), "both handler.py and handler.c");
}

#[test]
fn build_says_how_to_get_a_missing_compiler() {
    let remedies = [
        ("rust", "rustup.rs"),
        ("js", "nodejs.org"),
        ("python", "python.org"),
        ("go", "go.dev"),
        ("c", "python.org"),
    ];
    for (language, remedy) in remedies {
        let (dir, empty) = (project(language), tempdir().unwrap());
        let bare = ["PATH", "WASMILL_CACHE_DIR"].map(|name| (name, empty.path()));
        fails(build(dir.path()).envs(bare), remedy);
    }
}

#[test]
fn a_failed_build_says_why_and_keeps_the_last_component() {
    let mistakes = [
        (
            "python",
            "handler.py",
            "import absent",
            "No module named 'absent'",
        ),
        ("js", "handler.js", "export const x = ;", "handler.js:1"),
        (
            "js",
            "handler.js",
            "export const x = 1;",
            "must export either handle or handleBatch",
        ),
        (
            "ts",
            "handler.ts",
            "export const handle: number = '';",
            "TS2322",
        ),
        (
            "go",
            "handler.go",
            "package main\nfunc main() { x }",
            "handler.go:2",
        ),
        (
            "c",
            "handler.c",
            "int unused;",
            "the program is not a handler",
        ),
    ];
    for (language, file, text, words) in mistakes {
        let dir = project(language);
        fs::write(dir.path().join(file), text).unwrap();
        fs::write(dir.path().join(COMPONENT), "last").unwrap();
        fails(&mut build(dir.path()), words);
        assert_eq!(fs::read(dir.path().join(COMPONENT)).unwrap(), b"last");
    }
}

#[test]
fn a_source_that_its_compiler_cannot_decode_is_named() {
    for (language, file, mark, advice) in [
        ("js", "handler.js", &b"\xff\xfe"[..], "handler.js is UTF-16"),
        (
            "go",
            "go.mod",
            b"\xef\xbb\xbf",
            "go.mod has a byte-order mark",
        ),
    ] {
        let dir = project(language);
        let path = dir.path().join(file);
        fs::write(&path, [mark, &fs::read(&path).unwrap()].concat()).unwrap();
        fails(&mut build(dir.path()), advice);
    }
}

#[test]
fn a_python_project_may_have_packages_and_late_imports() {
    let dir = project("python");
    let handler = "\
'''
This is no handle_batch, though it names one.
'''
from wasmill import forward, replace
from words import shout

def handle(record):
    return replace(shout(record.text())) if record.value else forward()
";
    let loud = "\
def shout(text):
    import unicodedata
    return unicodedata.normalize('NFC', text).upper()
";
    fs::create_dir(dir.path().join("words")).unwrap();
    for (file, text) in [
        ("handler.py", handler),
        ("words/__init__.py", "from .loud import shout"),
        ("words/loud.py", loud),
        ("test_handler.py", "import not_installed"),
    ] {
        fs::write(dir.path().join(file), text).unwrap();
    }
    assert!(build(dir.path()).status().unwrap().success());
    let mut test = wasmill();
    test.args(["test", "--no-build"]).arg(dir.path());
    assert!(test.status().unwrap().success());
}

#[test]
fn sources_leave_out_what_builds_write() {
    let project = project("js");
    let dir = project.path().canonicalize().unwrap();
    for file in [
        "lib/util.js",
        "node_modules/a/index.js",
        "package-lock.json",
    ] {
        fs::create_dir_all(dir.join(file).parent().unwrap()).unwrap();
        fs::write(dir.join(file), "").unwrap();
    }
    let expected = ["handler.js", "jsconfig.json", "lib/util.js", "package.json"];
    assert_eq!(sources(&dir).unwrap(), expected.map(|file| dir.join(file)));
}
