//! One dead letter, read back from its record. `docs/formats.md` specifies the headers.

use std::fmt;
use std::str::FromStr;

use wasmill_core::{Offset, Partition};
use wasmill_record::{Record, RecordBuilder};

use crate::outputs::dead_letter::HEADERS;

/// A letter's place in the dead-letter topic, written `OFFSET` or `PARTITION:OFFSET`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LetterId {
    pub partition: i32,
    pub offset: Offset,
}

pub struct Letter {
    pub id: LetterId,
    pub origin: Partition,
    /// As the handler saw it, with its own offset and timestamp.
    pub record: Record,
    pub failed_ms: i64,
    pub cause: String,
    pub error: String,
    pub attempts: u32,
    pub component: String,
    pub replayed: bool,
}

impl Letter {
    /// `None` if the record is no dead letter of that pipeline.
    pub(super) fn parse(
        partition: i32,
        stored: &Record,
        pipeline: &str,
        builder: &mut RecordBuilder,
    ) -> Option<Self> {
        let place = |name: &[u8]| HEADERS.iter().position(|ours| ours.as_bytes() == name);
        let mut values = [None; HEADERS.len()];
        for (name, value) in stored.headers() {
            if let Some(place) = place(name) {
                values[place] = value.and_then(|value| str::from_utf8(value).ok());
            }
        }
        let [
            topic,
            index,
            offset,
            timestamp,
            cause,
            error,
            attempts,
            component,
            owner,
        ] = values;
        if owner? != pipeline {
            return None;
        }
        let (offset, timestamp) = (
            offset?.parse().ok()?,
            timestamp.and_then(|t| t.parse().ok()),
        );
        let headers = stored.headers().filter(|(name, _)| place(name).is_none());
        Some(Self {
            id: LetterId {
                partition,
                offset: stored.offset(),
            },
            origin: Partition::new(topic?, index?.parse().ok()?),
            record: builder.build(offset, timestamp, stored.key(), stored.value(), headers),
            failed_ms: stored.timestamp().unwrap_or_default(),
            cause: cause?.to_owned(),
            error: error.unwrap_or_default().to_owned(),
            attempts: attempts?.parse().ok()?,
            component: component.unwrap_or_default().to_owned(),
            replayed: false,
        })
    }
}

impl FromStr for LetterId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (partition, offset) = text.split_once(':').unwrap_or(("0", text));
        match (partition.parse(), offset.parse()) {
            (Ok(partition @ 0..), Ok(offset @ 0..)) => Ok(Self { partition, offset }),
            _ => Err("expected an ID as `dead-letters list` shows it, such as 17 or 2:17"),
        }
    }
}

impl fmt::Display for LetterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.partition {
            0 => f.pad(&self.offset.to_string()),
            partition => f.pad(&format!("{partition}:{}", self.offset)),
        }
    }
}
