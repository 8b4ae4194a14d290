//! Lets a handler see keys and values in another form than Kafka holds them in.
//!
//! A record is decoded as it is handed to the guest, and an output encoded as it is staged. So both
//! happen in the guest's turn, and an output that does not fit fails its call like any other. All
//! else, state included, knows only the original bytes.

use std::pin::Pin;

use wasmill_record::{Output, Record, Value};

use crate::bindings::Input;
use crate::bindings::pull::{Entry, Pack};
use crate::progress::Progress;
use crate::{Failure, FailureKind, Run};

/// A batch ends once it is this large decoded, as a few bytes can stand for many.
const MAX_BATCH_BYTES: usize = 16 << 20;

pub type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

pub trait Codec: Send + Sync {
    /// An error keeps the handler from starting.
    fn start(&self) -> Pending<'_, anyhow::Result<()>>;

    /// Returns what serves the run, and how many of its first records, which is at least one.
    fn open<'a>(&'a self, run: &'a Run) -> Pending<'a, Result<Opened, CodecAway>>;
}

pub type Opened = (Box<dyn Translate>, usize);

/// A codec's work for one run. It never sees a null key or value.
pub trait Translate: Send {
    /// Appends what the guest sees of `bytes`.
    fn decode(&self, field: Field, bytes: &[u8], out: &mut Vec<u8>) -> anyhow::Result<()>;

    /// Replaces what the guest gave. `topic` is an index into the output topics.
    fn encode(&mut self, topic: usize, field: Field, bytes: &mut Vec<u8>) -> anyhow::Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Key,
    Value,
}

/// The codec cannot serve a run for now, and no record is to blame.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct CodecAway(pub String);

impl Field {
    fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Value => "value",
        }
    }
}

/// Decodes from the current record on, until there are `most_bytes`.
///
/// A record that cannot be decoded ends the pack. If it is the first, it ends the run.
pub(crate) fn pack(progress: &mut Progress, most_bytes: usize) -> Pack {
    let (mut entries, mut bytes) = (Vec::new(), Vec::new());
    let mut failure = None;
    if let Some(codec) = progress.codec.as_deref() {
        bytes.reserve(most_bytes.min(16 << 10) * 5 / 4);
        for call in progress.unanswered() {
            let start = bytes.len();
            match decode(codec, &call.record, &mut bytes) {
                Ok([key_length, value_length]) => entries.push(Entry {
                    offset: call.record.offset(),
                    timestamp: call.record.timestamp(),
                    attempt: call.attempt,
                    key_length,
                    value_length,
                }),
                Err(error) => {
                    bytes.truncate(start);
                    failure = entries.is_empty().then_some(error);
                    break;
                }
            }
            if bytes.len() + entries.len() * size_of::<Entry>() > most_bytes {
                break;
            }
        }
    }
    if let Some(failure) = failure {
        progress.fail(failure);
    }
    Pack {
        partition: progress.run.partition,
        entries,
        bytes,
    }
}

/// As [`Progress::inputs`]. A batch is cut down to the records that are returned.
pub(crate) fn inputs(progress: &mut Progress) -> Vec<Input> {
    let is_batch = progress.is_batch();
    let pack = pack(progress, if is_batch { MAX_BATCH_BYTES } else { 0 });
    if is_batch {
        progress.end_after(pack.entries.len());
    }
    let mut bytes = &pack.bytes[..];
    let mut take = |length: Option<u32>| Some(bytes.split_off(..length? as usize)?.to_vec());
    let input = |entry: &Entry| Input {
        partition: pack.partition,
        offset: entry.offset,
        timestamp: entry.timestamp,
        attempt: entry.attempt,
        key: take(entry.key_length),
        value: take(entry.value_length),
    };
    pack.entries.iter().map(input).collect()
}

/// Appends the key and the value, and returns their lengths.
fn decode(
    codec: &dyn Translate,
    record: &Record,
    out: &mut Vec<u8>,
) -> Result<[Option<u32>; 2], Failure> {
    let mut append = |field: Field, bytes: Option<&[u8]>| {
        let (start, name) = (out.len(), field.name());
        let decoded = bytes.map(|bytes| codec.decode(field, bytes, out));
        match decoded.transpose() {
            Ok(decoded) => Ok(decoded.map(|()| (out.len() - start) as u32)),
            Err(error) => Err(FailureKind::Undecodable
                .because(format!("the record's {name} cannot be decoded: {error:#}"))),
        }
    };
    Ok([
        append(Field::Key, record.key())?,
        append(Field::Value, record.value())?,
    ])
}

/// Encodes what the output sets. What it inherits keeps its bytes.
pub(crate) fn encode(
    codec: &mut dyn Translate,
    topics: &[String],
    output: &mut Output,
) -> Result<(), Failure> {
    let topic = output.topic();
    let mut encode = |field: Field, bytes: &mut Vec<u8>| {
        codec.encode(topic, field, bytes).map_err(|error| {
            let (name, topic) = (field.name(), &topics[topic]);
            FailureKind::InvalidOutput.because(format!(
                "the output's {name} does not fit the schema for `{topic}`: {error:#}"
            ))
        })
    };
    if let Some(Some(Some(key))) = output.overrides.as_mut().map(|set| &mut set.key) {
        encode(Field::Key, key)?;
    }
    match &mut output.value {
        Value::Bytes(value) => encode(Field::Value, value),
        Value::Inherited | Value::Tombstone => Ok(()),
    }
}
