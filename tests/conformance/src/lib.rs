//! Holds every language's SDK to the same behaviour.
//!
//! `handlers/` has one program, written in each language, and `cases/` what it must do.
//! `conformance build` makes the components as an author would; the tests then run them.

pub mod build;
mod lint;
pub mod measure;
pub mod soak;
pub mod subject;

use std::fs;
use std::path::{Path, PathBuf};

pub use wasmill_e2e::wasmill;
use wasmill_e2e::{cache_dir, target_dir};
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
    dirs.retain(|path| path.join("wasmill.toml").exists());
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
