//! A handler's folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::{Language, embedded};

/// Written by builds and package managers. So is all that starts with a dot.
const GENERATED: &[&str] = &["target", "node_modules", "venv", "package-lock.json"];

pub struct Project {
    /// Absolute.
    pub dir: PathBuf,
    pub language: Language,
}

impl Project {
    pub fn open(given: &Path) -> Result<Self> {
        let shown = given.display();
        let dir = (given.canonicalize())
            .with_context(|| format!("cannot open {shown}; `wasmill new` creates a project"))?;
        let marker = |language: Language| language.layout().marker;
        let mut found = languages_in(given);
        match (found.next(), found.next()) {
            (Some(language), None) => Ok(Self { dir, language }),
            (Some(first), Some(second)) => bail!(
                "{shown} has both {} and {}; keep one handler in a folder",
                marker(first),
                marker(second)
            ),
            (None, _) => bail!(
                "{shown} is not a handler's folder: it has none of {}; `wasmill new` creates one",
                Language::ALL.map(marker).join(", ")
            ),
        }
    }

    /// A path in the folder that belongs to the build.
    pub fn work(&self, name: &str) -> PathBuf {
        self.dir.join(".wasmill").join(name)
    }

    /// A command that runs in the project's folder.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.dir);
        command
    }

    pub fn write_template(&self) -> Result<()> {
        let name = name_from(&self.dir);
        let folders = ["template", self.language.layout().template];
        for (path, text) in folders.into_iter().flat_map(embedded::files) {
            embedded::write(&self.dir.join(path), text.replace("{{name}}", &name))?;
        }
        Ok(())
    }

    pub fn write_sdk(&self) -> Result<()> {
        embedded::mirror(self.language.layout().sdk, &self.work("sdk"))?;
        embedded::mirror("json-schema", &self.work("json-schema"))?;
        embedded::mirror("wit", &self.work("wit"))
    }

    /// Calls `install`, unless it has succeeded since these lists of dependencies last changed and
    /// `folder`, which it fills, is still there.
    pub fn install_if_changed(
        &self,
        lists: &[&str],
        folder: &Path,
        install: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let contents = || -> Vec<u8> {
            let read = |list| fs::read(self.dir.join(list)).unwrap_or_default();
            lists.iter().flat_map(read).collect()
        };
        let stamp = folder.join(".wasmill-installed");
        if fs::read(&stamp).unwrap_or_default() == contents() {
            return Ok(());
        }
        install()?;
        // Read again, as the installer may have written a lock file.
        embedded::write(&stamp, contents())
    }

    pub fn sources(&self) -> Result<Vec<PathBuf>> {
        let endings = self.language.layout().sources;
        let (mut dirs, mut files) = (vec![self.dir.clone()], Vec::new());
        while let Some(dir) = dirs.pop() {
            let entries = fs::read_dir(&dir);
            for entry in entries.with_context(|| format!("cannot list {}", dir.display()))? {
                let entry = entry?;
                let name = entry.file_name().to_string_lossy().into_owned();
                if name.starts_with('.') || GENERATED.contains(&&*name) {
                    continue;
                }
                if entry.file_type()?.is_dir() {
                    dirs.push(entry.path());
                } else if endings.iter().any(|ending| name.ends_with(ending)) {
                    files.push(entry.path());
                }
            }
        }
        files.sort();
        Ok(files)
    }

    /// Advice on a source that an editor has saved in a form that its compiler cannot read, which
    /// few compilers say in so many words.
    pub fn misencoded(&self) -> Option<String> {
        self.sources().ok()?.iter().find_map(|path| {
            let name = path.strip_prefix(&self.dir).ok()?.to_str()?;
            let fault = match (name, &fs::read(path).ok()?[..]) {
                // pip reads any of them.
                ("requirements.txt", _) => return None,
                (_, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) => "is UTF-16; save it as UTF-8",
                ("go.mod", [0xef, 0xbb, 0xbf, ..]) => "has a byte-order mark; save it without one",
                _ => return None,
            };
            Some(format!("{name} {fault}"))
        })
    }
}

pub fn languages_in(dir: &Path) -> impl Iterator<Item = Language> {
    (Language::ALL.into_iter()).filter(|language| dir.join(language.layout().marker).is_file())
}

/// A name that suits a pipeline, a topic, a crate and a Go module alike.
pub fn name_from(dir: &Path) -> String {
    let folder = dir.file_name().unwrap_or_default().to_string_lossy();
    let words: Vec<_> = (folder.split(|c: char| !c.is_ascii_alphanumeric()))
        .filter(|word| !word.is_empty())
        .collect();
    match words.join("-").to_ascii_lowercase() {
        name if name.is_empty() => "handler".into(),
        name if name.starts_with(|c: char| c.is_ascii_digit()) => format!("handler-{name}"),
        name => name,
    }
}
