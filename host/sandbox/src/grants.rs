//! The manifest's `[allow]` table.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::Origin;

/// What a handler may reach outside its sandbox. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Grants {
    /// The origins that it may send requests to.
    #[schemars(with = "Vec<String>")]
    pub http: Vec<Origin>,
    /// The most requests per second to some of those origins, from this process.
    #[schemars(with = "BTreeMap<String, NonZeroU32>")]
    pub http_rate: BTreeMap<Origin, NonZeroU32>,
    /// A PEM file of certificate authorities to trust beside the system's.
    pub http_ca: Option<PathBuf>,
    /// Read-only directories: the path that the guest sees, and the host's.
    pub dirs: BTreeMap<String, PathBuf>,
    /// Named values for each key.
    pub state: bool,
    /// See [`Grants::add_open_dir`].
    #[serde(skip)]
    pub open_dirs: Vec<OpenDir>,
}

/// Keeps a descriptor from being closed and reused while a path names it.
#[derive(Clone, Debug)]
pub struct OpenDir(Arc<OwnedFd>);

impl PartialEq for OpenDir {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for OpenDir {}

impl Grants {
    /// Grants this very directory, whatever its path comes to name later.
    pub fn add_open_dir(&mut self, name: String, dir: OwnedFd) {
        // wasmtime takes only a path, and opens it again for each instance.
        let path = format!("/dev/fd/{}", dir.as_raw_fd());
        self.dirs.insert(name, path.into());
        self.open_dirs.push(OpenDir(Arc::new(dir)));
    }

    /// Makes relative paths relative to `dir`.
    pub fn rebase(&mut self, dir: &Path) {
        for path in self.dirs.values_mut().chain(&mut self.http_ca) {
            *path = dir.join(&path);
        }
    }
}
