//! What an operator can ask of a running pipeline, as it travels over HTTP.

use serde::{Deserialize, Serialize};
use wasmill_core::{Offset, Partition};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    Retry(Choice),
    DeadLetter(Choice),
    EndHold,
}

/// Which of the stuck records are meant.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Choice {
    All,
    Key(String),
    Record {
        topic: String,
        partition: i32,
        offset: Offset,
    },
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Obeyed {
    pub records: Vec<Reached>,
    pub hold_ended: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reached {
    pub topic: String,
    pub partition: i32,
    pub offset: Offset,
    /// Its call goes on, and the order applies if that fails.
    pub running: bool,
}

impl Choice {
    pub(crate) fn includes(&self, from: &Partition, at: Offset, key: Option<&[u8]>) -> bool {
        match self {
            Self::All => true,
            Self::Key(wanted) => key == Some(wanted.as_bytes()),
            Self::Record {
                topic,
                partition,
                offset,
            } => (&**topic, *partition, *offset) == (&*from.topic, from.index, at),
        }
    }
}
