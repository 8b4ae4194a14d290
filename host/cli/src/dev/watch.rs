//! Notices saves, by polling: that works on every file system, mounted ones too.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

const INTERVAL: Duration = Duration::from_millis(150);

/// Some files, each with its time and length if it exists.
#[derive(Clone, Default, PartialEq)]
pub struct Stamps(Vec<(PathBuf, Option<(SystemTime, u64)>)>);

impl Stamps {
    pub fn of(files: impl IntoIterator<Item = PathBuf>) -> Self {
        let stamp = |path: PathBuf| {
            let stamp = path
                .metadata()
                .and_then(|file| Ok((file.modified()?, file.len())));
            (path, stamp.ok())
        };
        Self(files.into_iter().map(stamp).collect())
    }

    /// Waits until the files differ from these stamps and have come to rest, as a save may take
    /// several writes.
    pub async fn await_change(&mut self, files: impl Fn() -> Vec<PathBuf>) {
        let mut before = Self::of(files());
        loop {
            tokio::time::sleep(INTERVAL).await;
            let now = Self::of(files());
            if now == before && now != *self {
                *self = now;
                return;
            }
            before = now;
        }
    }
}
