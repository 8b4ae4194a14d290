//! A handler's folder, as `test` and `dev` see it.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use wasmill_runtime::Manifest;

#[derive(Clone, clap::Args)]
pub struct Project {
    /// The folder with wasmill.toml [default: the current one]
    dir: Option<PathBuf>,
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
        self.file("wasmill.toml")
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

    fn file(&self, name: &str) -> PathBuf {
        self.dir.clone().unwrap_or_default().join(name)
    }
}
