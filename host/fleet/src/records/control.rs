//! The records that say what is to run. Anyone who may deploy can write any bytes here.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use wasmill_core::Offset;
use wasmill_kafka::check_name;
use wasmill_sandbox::MAX_COMPONENT_BYTES;

const MAX_RECORD_BYTES: usize = 256 << 10;
const MAX_NUMBER: u64 = 1 << 48;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Control {
    Version(Version),
    Worked(Worked),
    Bad(Bad),
    Paused(Paused),
    Committed(Committed),
    Upload(Upload),
}

/// A deploy, a rollback or a deletion.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub pipeline: String,
    /// One more than the highest that its writer had seen. The first record to claim it has it.
    pub number: u64,
    /// Random, so that rivals for a number have keys of their own and survive compaction alike.
    pub id: String,
    /// The number at which the pipeline was created, or last deleted. Nothing older counts.
    pub since: u64,
    /// Absent from a deletion.
    pub release: Option<Release>,
    /// For a rollback, the version whose release this is.
    pub copy_of: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release {
    pub manifest: String,
    pub component: Stored,
}

/// A component whose chunks are in the control topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stored {
    pub digest: String,
    pub size: u64,
    /// Of the first chunk.
    pub offset: Offset,
}

/// A host's word that a version has started and joined its group, and so is one to fall back on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Worked {
    pub pipeline: String,
    pub number: u64,
}

/// A host's word that a version must not run anywhere.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bad {
    pub pipeline: String,
    pub number: u64,
    pub host: String,
    pub reason: String,
}

/// Its tombstone resumes the pipeline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Paused {
    pub pipeline: String,
    pub since: u64,
}

/// A host's word that the group has committed on the topic, which outlasts the commits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Committed {
    pub pipeline: String,
    pub since: u64,
    pub topic: String,
    pub group: String,
}

/// Written before a component's chunks, so that they can be removed even if no version follows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upload {
    pub digest: String,
    pub size: u64,
}

impl Control {
    pub fn key(&self) -> String {
        match self {
            Self::Version(v) => format!("version/{}/{}/{}", v.pipeline, v.number, v.id),
            Self::Worked(worked) => format!("worked/{}/{}", worked.pipeline, worked.number),
            Self::Bad(bad) => format!("bad/{}/{}", bad.pipeline, bad.number),
            Self::Paused(paused) => format!("paused/{}/{}", paused.pipeline, paused.since),
            Self::Committed(c) => {
                format!(
                    "committed/{}/{}/{}/{}",
                    c.pipeline, c.since, c.topic, c.group
                )
            }
            Self::Upload(upload) => format!("upload/{}", upload.digest),
        }
    }

    pub fn pipeline(&self) -> Option<&str> {
        match self {
            Self::Version(Version { pipeline, .. })
            | Self::Worked(Worked { pipeline, .. })
            | Self::Bad(Bad { pipeline, .. })
            | Self::Paused(Paused { pipeline, .. })
            | Self::Committed(Committed { pipeline, .. }) => Some(pipeline),
            Self::Upload(_) => None,
        }
    }

    pub fn decode(key: &[u8], value: &[u8]) -> Result<Self> {
        ensure!(
            value.len() <= MAX_RECORD_BYTES,
            "it is {} bytes, over the limit of {} KiB",
            value.len(),
            MAX_RECORD_BYTES >> 10
        );
        let record: Self = super::decode(value)?;
        record.validate()?;
        ensure!(
            record.key().as_bytes() == key,
            "its key should be {:?}",
            record.key()
        );
        Ok(record)
    }

    fn validate(&self) -> Result<()> {
        if let Some(pipeline) = self.pipeline() {
            check_name("pipeline", pipeline, 200)?;
        }
        match self {
            Self::Version(version) => {
                ensure!(
                    (1..=version.number).contains(&version.since) && version.number < MAX_NUMBER,
                    "its `number` and `since` are out of range"
                );
                let Some(Release { component, .. }) = &version.release else {
                    return Ok(());
                };
                ensure!(component.offset >= 0, "its component's offset is negative");
                check_component(&component.digest, component.size)
            }
            Self::Upload(upload) => check_component(&upload.digest, upload.size),
            _ => Ok(()),
        }
    }
}

fn check_component(digest: &str, size: u64) -> Result<()> {
    ensure!(
        size <= MAX_COMPONENT_BYTES,
        "its component is too large: {size} bytes, over the limit of {} MiB",
        MAX_COMPONENT_BYTES >> 20
    );
    let is_hash = |hex: &&str| hex.len() == 64 && hex.bytes().all(|b| b.is_ascii_hexdigit());
    let hash = digest.strip_prefix("sha256:").filter(is_hash);
    hash.map(drop).context("its digest is not a SHA-256 hash")
}
