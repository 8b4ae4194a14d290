//! A handler's folder, as `test` and `dev` see it.

use std::path::{Path, PathBuf, absolute};

use anyhow::{Result, ensure};
use tokio::task::spawn_blocking;
use wasmill_runtime::Manifest;
use wasmill_toolchain::COMPONENT;

use crate::locate::MANIFEST;

#[derive(Clone, clap::Args)]
pub struct Project {
    /// The folder with wasmill.toml, or a manifest in it [default: the current folder]
    #[arg(value_name = "DIR")]
    path: Option<PathBuf>,
    /// The test cases [default: DIR/cases.jsonl]
    #[arg(long, value_name = "FILE")]
    cases: Option<PathBuf>,
    /// Use the component as it is, without building the sources
    #[arg(long)]
    no_build: bool,
    /// Use this component in place of the manifest's; implies --no-build
    #[arg(long, value_name = "FILE")]
    wasm: Option<PathBuf>,
}

impl Project {
    pub fn manifest_path(&self) -> PathBuf {
        let named = self.path.clone().filter(|path| path.is_file());
        named.unwrap_or_else(|| self.file(MANIFEST))
    }

    pub fn cases_path(&self) -> PathBuf {
        self.cases.clone().unwrap_or(self.file("cases.jsonl"))
    }

    /// Without its `[kafka]`, so nothing made from it can reach the real brokers.
    pub fn manifest(&self) -> Result<Manifest> {
        let path = self.manifest_path();
        ensure!(
            path.exists(),
            "there is no {}: name a project's folder, or create one with `wasmill new`",
            path.display()
        );
        let mut manifest = Manifest::load_offline(&path)?;
        manifest.component = self.wasm.clone().unwrap_or(manifest.component);
        Ok(manifest)
    }

    /// None while the manifest cannot be loaded.
    pub fn schema_files(&self) -> Vec<PathBuf> {
        let paths = self.manifest().map(|manifest| manifest.schemas.paths());
        Vec::from_iter(paths.iter().flatten().map(|path| self.file(path)))
    }

    /// The files that the component is made from: the sources, or else the component itself.
    pub fn ingredients(&self) -> Result<Vec<PathBuf>> {
        match self.source_dir() {
            Some(dir) => wasmill_toolchain::sources(dir),
            None => Ok(vec![self.manifest()?.component]),
        }
    }

    /// Brings the manifest's component up to date, if it is to be built.
    pub async fn build(&self, manifest: &Manifest) -> Result<()> {
        let Some(dir) = self.source_dir().map(Path::to_owned) else {
            return Ok(());
        };
        // Otherwise a stale component would pass for the sources.
        ensure!(
            absolute(&manifest.component)? == absolute(dir.join(COMPONENT))?,
            "the build writes {COMPONENT}, but the manifest names {}: change its `component`, or use --no-build",
            manifest.component.display()
        );
        spawn_blocking(move || wasmill_toolchain::build(&dir)).await??;
        Ok(())
    }

    /// The folder, if it has sources that are to be built.
    fn source_dir(&self) -> Option<&Path> {
        let dir = self.dir().unwrap_or(Path::new("."));
        let builds = !self.no_build && self.wasm.is_none() && wasmill_toolchain::has_sources(dir);
        builds.then_some(dir)
    }

    fn file(&self, name: &str) -> PathBuf {
        self.dir().unwrap_or(Path::new("")).join(name)
    }

    /// `None` for the current folder.
    fn dir(&self) -> Option<&Path> {
        let path = self.path.as_deref()?;
        let dir = if path.is_file() { path.parent()? } else { path };
        Some(dir).filter(|dir| !dir.as_os_str().is_empty())
    }
}

/// A warning, if the component is a project's and a source has changed since it was built.
pub fn staleness(component: &Path) -> Option<String> {
    let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    let built = modified(component).filter(|_| component.ends_with(COMPONENT))?;
    let sources = wasmill_toolchain::sources(absolute(component).ok()?.parent()?).ok()?;
    let newer = sources.iter().find(|path| modified(path) > Some(built))?;
    Some(format!(
        "{} has changed since {COMPONENT} was built: to include that, run `wasmill build` first",
        newer.display()
    ))
}
