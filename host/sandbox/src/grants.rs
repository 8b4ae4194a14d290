//! The manifest's `[allow]` table.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::Origin;

/// What a handler may reach outside its sandbox. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Grants {
    /// The origins that it may send requests to.
    pub http: Vec<Origin>,
    /// The most requests per second to some of those origins, from this process.
    pub http_rate: BTreeMap<Origin, NonZeroU32>,
    /// A PEM file of certificate authorities to trust beside the system's.
    pub http_ca: Option<PathBuf>,
    /// Read-only directories: the path that the guest sees, and the host's.
    pub dirs: BTreeMap<String, PathBuf>,
    /// Named values for each key.
    pub state: bool,
}

impl Grants {
    /// Makes relative paths relative to `dir`.
    pub fn rebase(&mut self, dir: &Path) {
        for path in self.dirs.values_mut().chain(&mut self.http_ca) {
            *path = dir.join(&path);
        }
    }
}
