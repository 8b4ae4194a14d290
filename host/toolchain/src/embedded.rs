//! The SDKs, templates, WIT and JSON Schemas, from links into the checkout.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};

static EMBEDDED: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded");

/// Every file below an embedded folder, by its path from there.
///
/// Files that cargo or git would act on are stored as `NAME.tmpl`.
pub fn files(folder: &str) -> Vec<(PathBuf, &'static str)> {
    let mut dirs = vec![EMBEDDED.get_dir(folder).expect("the folder is embedded")];
    let mut files = Vec::new();
    while let Some(dir) = dirs.pop() {
        dirs.extend(dir.dirs());
        files.extend(dir.files().filter_map(|file| {
            let path = file.path().strip_prefix(folder).ok()?.to_str()?;
            Some((path.trim_end_matches(".tmpl").into(), file.contents_utf8()?))
        }));
    }
    files
}

/// Makes `to` a copy of an embedded folder. One that already is stays untouched, since compilers
/// go by modification times.
pub fn mirror(folder: &str, to: &Path) -> Result<()> {
    let files = files(folder);
    let is_there = |(path, text): &(PathBuf, &str)| {
        fs::read_to_string(to.join(path)).is_ok_and(|found| found == *text)
    };
    if files.iter().all(is_there) {
        return Ok(());
    }
    // Another version's files would be compiled with these.
    _ = fs::remove_dir_all(to);
    (files.iter()).try_for_each(|(path, text)| write(&to.join(path), text))
}

pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    (path.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| fs::write(path, contents))
        .with_context(|| format!("cannot write {}", path.display()))
}
