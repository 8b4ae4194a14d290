//! Which manifest a command line means. A project's folder stands for its manifest everywhere.

use std::convert::Infallible;
use std::path::{Path, PathBuf};

pub const MANIFEST: &str = "wasmill.toml";

/// The manifest at or in `path`.
pub fn manifest(path: impl Into<PathBuf>) -> PathBuf {
    let path = path.into();
    match path.is_dir() {
        true => path.join(MANIFEST),
        false => path,
    }
}

/// For an argument's `value_parser`.
pub fn parse_manifest(path: &str) -> Result<PathBuf, Infallible> {
    Ok(manifest(path))
}

/// The current folder's manifest, if it has one.
pub fn here() -> Option<PathBuf> {
    Some(PathBuf::from(MANIFEST)).filter(|path| path.exists())
}

/// Reads an argument that is a deployed pipeline's name or a path. Returns the name, if it is one,
/// and the manifest that says how to connect.
///
/// A bare word is a name even where a folder has it too, so no folder can turn a command on another
/// pipeline. That folder's manifest is only the last resort for the connection.
pub fn deployed(word: Option<&str>, flag: Option<&Path>) -> (Option<String>, Option<PathBuf>) {
    let is_path = |word: &&str| word.ends_with(".toml") || word.contains('/') || *word == ".";
    if let Some(path) = word.filter(is_path) {
        return (None, Some(manifest(path)));
    }
    let namesake = || Some(Path::new(word?).join(MANIFEST)).filter(|path| path.exists());
    let file = flag.map(manifest).or_else(here).or_else(namesake);
    (word.map(str::to_owned), file)
}
