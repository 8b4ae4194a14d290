//! Where a process keeps one pipeline's files.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, panic};

use anyhow::{Context, Result, anyhow};
use tempfile::TempDir;
use tracing::warn;
use wasmill_core::Partition;

use crate::disk::Disk;
use crate::lock;

const LOCK: &str = ".lock";

pub struct Folder {
    /// Files stay open after their assignment, which may soon be followed by another.
    open: Mutex<BTreeMap<PathBuf, Place>>,
    path: PathBuf,
    _lock: File,
    _temporary: Option<TempDir>,
}

/// Locked while its file is being opened, which may take seconds.
type Place = Arc<Mutex<Option<Arc<Disk>>>>;

impl Folder {
    /// Takes the first of `ROOT/NAME.0`, `ROOT/NAME.1` and so on that no other process has, or a
    /// temporary folder if there is no root.
    pub fn take(root: Option<&Path>, name: &str) -> Result<Self> {
        let temporary = root.is_none().then(TempDir::new).transpose();
        let temporary = temporary.context("cannot make a temporary folder")?;
        let root = root.or(temporary.as_ref().map(TempDir::path));
        let root = root.expect("there is one or the other");
        let mut paths = (0..).map(|number| root.join(format!("{name}.{number}")));
        let taken = paths.find_map(|path| Some((try_lock(&path).transpose()?, path)));
        let (locked, path) = taken.expect("there are fewer processes than numbers");
        Ok(Self {
            open: Mutex::default(),
            _lock: locked.with_context(|| format!("cannot use {}", path.display()))?,
            path,
            _temporary: temporary,
        })
    }

    /// Removes the folders under `root` of the pipelines that `is_gone` names, unless a process has them.
    pub fn clear(root: &Path, is_gone: impl Fn(&str) -> bool) {
        for entry in fs::read_dir(root).into_iter().flatten().flatten() {
            let (path, name) = (entry.path(), entry.file_name());
            if let Some((name, number)) = name.to_str().and_then(|name| name.rsplit_once('.'))
                && number.parse::<u32>().is_ok()
                && is_gone(name)
                && path.join(LOCK).exists()
                && let Ok(Some(_lock)) = try_lock(&path)
                && let Err(error) = fs::remove_dir_all(&path)
            {
                warn!(path = %path.display(), %error, "cannot remove a state cache that is no longer needed");
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What to say when a partition's file cannot be read or written.
    pub(crate) fn failure(&self, changelog: &Partition) -> String {
        format!(
            "the cache of {changelog} in {} has failed, and no state is lost; make room there, or set WASMILL_STATE_DIR to another disk",
            self.path.display()
        )
    }

    /// The file for a partition of a changelog. One that cannot be opened is replaced.
    pub(crate) fn open(&self, changelog: &Partition) -> Result<Arc<Disk>> {
        self.visit(changelog, |path, open| {
            if let Some(disk) = open {
                return Ok(disk);
            }
            if path.exists() {
                // redb trusts a file's header before it verifies the pages.
                let opened = panic::catch_unwind(|| Disk::open(path));
                match opened.unwrap_or_else(|_| Err(anyhow!("it is damaged"))) {
                    Ok(disk) => return Ok(Arc::new(disk)),
                    Err(error) => report_discarded(path, &format!("{error:#}")),
                }
            }
            create(path)
        })
    }

    /// Replaces the partition's file with an empty one.
    pub(crate) fn discard(&self, changelog: &Partition, reason: &str) -> Result<Arc<Disk>> {
        self.visit(changelog, |path, _| {
            report_discarded(path, reason);
            create(path)
        })
    }

    /// Removes the files that no assignment uses, and that have not been written for `age`.
    pub(crate) fn sweep(&self, age: Duration) {
        let children = |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten();
        for file in children(self.path.clone()).flat_map(|dir| children(dir.path())) {
            let modified = file.metadata().and_then(|found| found.modified());
            let is_old = modified.is_ok_and(|at| at.elapsed().is_ok_and(|since| since >= age));
            let place = self.place(&file.path());
            if let Ok(mut open) = place.try_lock()
                && open.iter().all(|disk| Arc::strong_count(disk) == 1)
                && is_old
            {
                *open = None;
                _ = fs::remove_file(file.path());
            }
        }
    }

    fn visit(
        &self,
        changelog: &Partition,
        choose: impl FnOnce(&Path, Option<Arc<Disk>>) -> Result<Arc<Disk>>,
    ) -> Result<Arc<Disk>> {
        let name = format!("{}/{}.redb", changelog.topic, changelog.index);
        let path = self.path.join(name);
        let place = self.place(&path);
        let mut open = lock(&place);
        let disk = choose(&path, open.take());
        let disk = disk.with_context(|| self.failure(changelog))?;
        Ok(open.insert(disk).clone())
    }

    fn place(&self, path: &Path) -> Place {
        lock(&self.open).entry(path.into()).or_default().clone()
    }
}

/// Returns nothing if another process has the folder.
fn try_lock(folder: &Path) -> io::Result<Option<File>> {
    create_private(folder)?;
    let file = File::create(folder.join(LOCK))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn create(path: &Path) -> Result<Arc<Disk>> {
    path.parent().map_or(Ok(()), create_private)?;
    Disk::create(path).map(Arc::new)
}

fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn report_discarded(path: &Path, reason: &str) {
    warn!(path = %path.display(), reason, "state cache discarded");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_processes_never_share_a_folder_and_a_restart_finds_its_own() {
        let root = TempDir::new().unwrap();
        let take = || Folder::take(Some(root.path()), "orders").unwrap();
        let (first, second) = (take(), take());
        assert_ne!(first.path(), second.path());
        let path = first.path().to_owned();
        drop(first);
        assert_eq!(take().path(), path);
    }

    #[test]
    fn a_sweep_removes_only_files_that_are_old_and_unused() {
        let folder = Folder::take(None, "orders").unwrap();
        let [_used, _] = [0, 1].map(|index| folder.open(&Partition::new("log", index)).unwrap());
        let exists = |index| folder.path().join(format!("log/{index}.redb")).exists();
        folder.sweep(Duration::from_secs(3600));
        assert_eq!([0, 1].map(exists), [true, true]);
        folder.sweep(Duration::ZERO);
        assert_eq!([0, 1].map(exists), [true, false]);
    }
}
