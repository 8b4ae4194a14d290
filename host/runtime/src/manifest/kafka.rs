//! A `[kafka]` table, and the client properties file that it may name.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use tracing::warn;
use wasmill_kafka::properties;

use super::{MAX_MEBIBYTES, Manifest, Properties};

impl Properties {
    /// The key that names a client properties file.
    pub const FILE: &str = "properties-file";

    /// Lays the file that `table` names over these properties, and the rest of `table` over that.
    /// Its paths start at `folder`. Returns the file's `group.id`.
    pub fn overlay(&mut self, Self(mut table): Self, folder: &Path) -> Result<Option<String>> {
        let mut group = None;
        if let Some(path) = table.remove(Self::FILE).map(|path| folder.join(path)) {
            let text = crate::read_text("the properties file", &path, MAX_MEBIBYTES)?;
            let mut file = properties::parse(&text)
                .with_context(|| format!("the properties file {} is not valid", path.display()))?;
            for remark in file.remarks {
                warn!(file = %path.display(), "{remark}");
            }
            properties::rebase(&mut file.properties, path.parent().unwrap_or(folder));
            properties::overlay(&mut self.0, file.properties);
            group = file.group;
        }
        let mut table = properties::respell(table)?;
        properties::rebase(&mut table, folder);
        properties::overlay(&mut self.0, table);
        Ok(group)
    }
}

impl Manifest {
    /// As [`Properties::overlay`], for `[kafka]`.
    pub fn overlay_kafka(&mut self, table: Properties, folder: &Path) -> Result<()> {
        // Taking that group could rob a running program, and leaving it could repeat its work.
        if let Some(group) = self.kafka.overlay(table, folder)? {
            ensure!(
                self.input.group.is_some() || group == self.name,
                "the properties file names the group {group:?}, and the pipeline is {:?}: set `group` under [input] to the one that it is to join",
                self.name
            );
        }
        Ok(())
    }
}
