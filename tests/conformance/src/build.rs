//! Makes components as an author would: with `wasmill new` and `wasmill build`, outside the
//! checkout, and with libraries from the language's package manager.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;
use wasmill_toolchain::tools::{output, run};
use wasmill_toolchain::{COMPONENT, Language};

use crate::{component, lint, source, target_dir, wasmill};

/// A project in a temporary folder.
pub(crate) struct Scratch {
    pub dir: PathBuf,
    language: Language,
    _parent: TempDir,
}

impl Scratch {
    pub fn new(language: Language, name: &str) -> Result<Self> {
        let parent = tempfile::Builder::new().prefix("wasmill ").tempdir()?;
        let dir = parent.path().join(name);
        let mut new = wasmill();
        output(new.arg("new").arg(&dir).args(["--lang", language.name()]))?;
        Ok(Self {
            dir,
            language,
            _parent: parent,
        })
    }

    pub fn handler_file(&self) -> PathBuf {
        let source = source(self.language, "records");
        match self.language {
            Language::Rust => self.dir.join("src/lib.rs"),
            _ => self.dir.join(source.file_name().unwrap_or_default()),
        }
    }

    fn copy_handler(&self, handler: &str) -> Result<()> {
        let source = source(self.language, handler);
        if matches!(self.language, Language::JavaScript | Language::TypeScript) {
            let shared = "orders.js";
            fs::copy(source.with_file_name(shared), self.dir.join(shared))?;
        }
        fs::copy(source, self.handler_file())?;
        Ok(())
    }

    /// Each of these turns `HelloWorld` into `hello-world`.
    fn add_library(&self) -> Result<()> {
        let words: &[&str] = match self.language {
            Language::Rust => &["cargo", "add", "--quiet", "heck@0.5"],
            Language::JavaScript | Language::TypeScript => {
                &["npm", "pkg", "set", "dependencies.change-case=5.4.4"]
            }
            Language::Go => &["go", "get", "github.com/iancoleman/strcase@v0.3.0"],
            Language::Python => {
                return Ok(fs::write(
                    self.dir.join("requirements.txt"),
                    "inflection==0.5.1\n",
                )?);
            }
            Language::C => return Ok(()),
        };
        run(Command::new(words[0])
            .args(&words[1..])
            .current_dir(&self.dir))
    }
}

pub(crate) fn build(dir: &Path) -> Result<()> {
    run(share_crates(&mut wasmill()).arg("build").arg(dir))
}

/// Spares compiling the Rust SDK's dependencies for each project.
pub(crate) fn share_crates(command: &mut Command) -> &mut Command {
    command.env("CARGO_TARGET_DIR", target_dir().join("guests-build"))
}

pub fn handlers(language: Language) -> Result<()> {
    fs::create_dir_all(target_dir().join("conformance"))?;
    for handler in ["template", "records", "batches"] {
        let make = || {
            let project = Scratch::new(language, &format!("{language}-{handler}"))?;
            if handler == "records" {
                project.add_library()?;
            }
            if handler != "template" {
                project.copy_handler(handler)?;
            }
            build(&project.dir)?;
            if handler == "template" {
                run(wasmill()
                    .args(["test", "--no-build"])
                    .current_dir(&project.dir))?;
            }
            fs::copy(project.dir.join(COMPONENT), component(language, handler))?;
            lint::check(language, &project.dir)
        };
        make().with_context(|| format!("the {handler} handler in {language}"))?;
    }
    Ok(())
}

/// Builds a language's examples where they are.
pub fn examples(language: Language) -> Result<()> {
    for dir in crate::examples() {
        if wasmill_toolchain::language(&dir)? == language {
            (build(&dir).and_then(|()| lint::check(language, &dir)))
                .with_context(|| dir.display().to_string())?;
        }
    }
    Ok(())
}
