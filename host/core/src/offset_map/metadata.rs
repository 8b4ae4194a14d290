//! Tells who wrote a commit's metadata, and what it says.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{MapError, OffsetMap, parallel_consumer};
use crate::{Commit, Offset};

/// Another program, whose commits are understood.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Predecessor {
    ParallelConsumer,
    KafkaStreams,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    pub map: OffsetMap,
    /// The end of the offsets that it speaks of, if any. An imported map may end in unfinished ones.
    pub reach: Option<Offset>,
    /// `None` if it is empty, or ours.
    pub written_by: Option<Predecessor>,
}

impl Metadata {
    pub fn of(commit: &Commit) -> Result<Self, MapError> {
        let committed = commit.position.offset;
        match OffsetMap::decode(&commit.metadata, committed) {
            Ok(map) => Ok(Self {
                reach: map.done.last().map(|last| last.end),
                map,
                written_by: None,
            }),
            Err(_) if commit.metadata.is_empty() => Ok(Self::default()),
            Err(MapError::Foreign) => Self::import(&commit.metadata, committed),
            Err(error) => Err(error),
        }
    }

    fn import(text: &[u8], committed: Offset) -> Result<Self, MapError> {
        let bytes = (BASE64_STANDARD.decode(text)).map_err(|_| MapError::Foreign)?;
        // A version and the stream time. Version 2 may go on with its processors' notes.
        if matches!(&bytes[..], [1 | 2, rest @ ..] if rest.len() >= size_of::<i64>()) {
            return Ok(Self {
                written_by: Some(Predecessor::KafkaStreams),
                ..Self::default()
            });
        }
        let runs = parallel_consumer::read(&bytes, committed)?;
        Ok(Self {
            reach: Some(runs.end).filter(|end| *end > committed),
            map: OffsetMap {
                done: runs.done,
                ..OffsetMap::default()
            },
            written_by: Some(Predecessor::ParallelConsumer),
        })
    }
}

impl fmt::Display for Predecessor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::ParallelConsumer => "Parallel Consumer",
            Self::KafkaStreams => "Kafka Streams",
        })
    }
}
