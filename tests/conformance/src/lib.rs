//! Holds every language's SDK to the same behaviour.
//!
//! `handlers/` has one program, written in each language, and `cases/` what it must do.
//! `conformance build` makes the components as an author would; the tests then run them.

pub mod build;
mod lint;
pub mod measure;
pub mod soak;
pub mod subject;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use wasmill_toolchain::Language;

/// This package's folder.
pub fn suite() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The folder of each example.
pub fn examples() -> Vec<PathBuf> {
    let root = suite()
        .ancestors()
        .nth(2)
        .expect("this is tests/conformance");
    let entries = fs::read_dir(root.join("examples")).expect("examples/ is there");
    let mut dirs: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    dirs.retain(|path| path.is_dir());
    dirs.sort();
    dirs
}

/// The source of the `records` or `batches` handler.
pub fn source(language: Language, handler: &str) -> PathBuf {
    let extension = match language {
        Language::Rust => "rs",
        Language::Python => "py",
        other => other.name(),
    };
    suite().join(format!("handlers/{handler}/handler.{extension}"))
}

/// Where `conformance build` leaves a component.
pub fn component(language: Language, handler: &str) -> PathBuf {
    target_dir().join(format!("conformance/{language}-{handler}.wasm"))
}

/// The binary, with a compile cache that is not the user's.
pub fn wasmill() -> Command {
    let mut command = Command::new(profile_dir().join("wasmill"));
    command.env("WASMILL_CACHE_DIR", cache_dir());
    command
}

fn cache_dir() -> PathBuf {
    target_dir().join("compile-cache")
}

fn target_dir() -> PathBuf {
    profile_dir().with_file_name("")
}

fn profile_dir() -> PathBuf {
    let program = env::current_exe().expect("this program has a path");
    let mut dirs = program.ancestors().skip(1);
    let dir = dirs.find(|dir| !dir.ends_with("deps"));
    dir.expect("cargo built this program").into()
}
