//! Creates handler projects and builds them into components.
//!
//! The SDKs and the WIT are embedded, and are laid into a project's `.wasmill` folder whenever it
//! is built, so a project needs no published package and always matches the binary that builds it.

mod component;
mod embedded;
mod language;
mod project;
mod recipes;
pub mod tools;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub use crate::language::Language;
use crate::project::Project;
pub use crate::project::name_from;

/// The file that [`build`] writes in a project's folder.
pub const COMPONENT: &str = "handler.wasm";

/// Writes a project with a handler, a manifest and test cases into a new or empty folder.
pub fn create(dir: &Path, language: Language) -> Result<()> {
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    let mut entries = fs::read_dir(dir)?.flatten();
    ensure!(
        entries.all(|entry| entry.file_name() == ".git"),
        "{} is not empty; name a new folder",
        dir.display()
    );
    let dir = dir.canonicalize()?;
    let project = Project { dir, language };
    project.write_template()?;
    project.write_sdk()
}

/// Builds the project in `dir` and returns the path of its component.
///
/// Compilers write to standard error. A failed build leaves the last component in place.
pub fn build(dir: &Path) -> Result<PathBuf> {
    let project = Project::open(dir)?;
    project.write_sdk()?;
    let component = recipes::build(&project).map_err(|error| match project.misencoded() {
        Some(advice) => error.context(advice),
        None => error,
    })?;
    // By renaming, so that a running pipeline never reloads half a file.
    let staged = project.work("staged.wasm");
    let path = dir.join(COMPONENT);
    (fs::write(&staged, component).and_then(|()| fs::rename(&staged, &path)))
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

/// The language of the project in `dir`.
pub fn language(dir: &Path) -> Result<Language> {
    Ok(Project::open(dir)?.language)
}

/// Whether `dir` holds a handler's source, rather than only a built component.
pub fn has_sources(dir: &Path) -> bool {
    project::languages_in(dir).next().is_some()
}

/// The files whose change calls for a new build, in order. No build writes any of them.
pub fn sources(dir: &Path) -> Result<Vec<PathBuf>> {
    Project::open(dir)?.sources()
}
