//! Small jobs on files and archives.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use wasmill_cluster::tools::run;

/// Every file below `dir`, by its path from there. Links are followed, and `target` is left out.
pub fn below(dir: &Path) -> Result<Vec<PathBuf>> {
    let (mut folders, mut files) = (vec![PathBuf::new()], Vec::new());
    while let Some(folder) = folders.pop() {
        let entries = fs::read_dir(dir.join(&folder));
        for entry in entries.with_context(|| format!("cannot list {}", dir.display()))? {
            let path = folder.join(entry?.file_name());
            if !dir.join(&path).is_dir() {
                files.push(path);
            } else if path != Path::new("target") {
                folders.push(path);
            }
        }
    }
    files.sort();
    Ok(files)
}

/// Copies a file or a folder, with each link replaced by what it names.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    run(Command::new("cp").arg("-RL").args([from, to]))
}

pub fn unpack(archive: &Path, dir: &Path) -> Result<()> {
    run(Command::new("tar")
        .arg("-xzf")
        .arg(archive)
        .current_dir(dir))
}

/// Replaces text that must be there.
pub fn edit(path: &Path, old: &str, new: &str) -> Result<()> {
    let text = fs::read_to_string(path)?;
    ensure!(text.contains(old), "{} lacks {old:?}", path.display());
    Ok(fs::write(path, text.replace(old, new))?)
}
