//! Checks a guest's outputs and stages them with their record.

use wasmill_record::{Output, Overrides, OwnedHeader, Value};

use super::Guest;
use crate::bindings::outputs::{self, Field, Host};
use crate::progress::{self, Progress};
use crate::{Failure, FailureKind, Settings, codec};

/// Charged for each output, so that empty ones are not free.
const OUTPUT_OVERHEAD: usize = 128;

impl Host for Guest {
    fn forward(&mut self, index: u32) -> wasmtime::Result<()> {
        let settings = &self.services.settings;
        progress::with(|progress| Ok(forward(progress, settings, index)?))
    }

    fn replace(&mut self, index: u32, value: Option<Vec<u8>>) -> wasmtime::Result<()> {
        let value = value.map_or(Value::Tombstone, Value::Bytes);
        let settings = &self.services.settings;
        progress::with(|progress| Ok(replace(progress, settings, index, value)?))
    }

    fn emit(&mut self, index: u32, output: outputs::Output) -> wasmtime::Result<()> {
        let settings = &self.services.settings;
        let output = convert(output, settings)?;
        progress::with(|progress| Ok(stage(progress, settings, index, output)?))
    }
}

/// In a sink it does nothing, so that one handler can serve pipelines with and without an output.
#[inline]
pub fn forward(progress: &mut Progress, settings: &Settings, index: u32) -> Result<(), Failure> {
    if settings.output_topics.is_empty() {
        return progress.record(index).map(drop);
    }
    stage(progress, settings, index, Output::default())
}

#[inline]
pub fn replace(
    progress: &mut Progress,
    settings: &Settings,
    index: u32,
    value: Value,
) -> Result<(), Failure> {
    let overrides = None;
    stage(progress, settings, index, Output { value, overrides })
}

#[inline]
fn stage(
    progress: &mut Progress,
    settings: &Settings,
    index: u32,
    mut output: Output,
) -> Result<(), Failure> {
    if settings.output_topics.is_empty() {
        return Err(FailureKind::InvalidOutput.because(
            "the handler emitted an output, but the pipeline has no output topic; add one to [output] topics",
        ));
    }
    if let Some(codec) = progress.codec.as_deref_mut() {
        codec::encode(codec, &settings.output_topics, &mut output)?;
    }
    let headers = (output.overrides.as_ref()).and_then(|set| set.headers.as_ref());
    let overhead = OUTPUT_OVERHEAD + headers.map_or(0, Vec::len) * size_of::<OwnedHeader>();
    let bytes = (output.resolve(progress.record(index)?).size() + overhead) as u64;
    let limit = settings.limits.output_bytes;
    // Whatever the input topic accepted can be forwarded, once.
    let exempt = || progress.staged_bytes == 0 && output == Output::default();
    if progress.staged_bytes + bytes > limit && !exempt() {
        return Err(FailureKind::Quota.because(format!(
            "the handler emitted more in one call than its output limit of {limit} bytes; emit less or raise [limits] output"
        )));
    }
    progress.stage(index, output, bytes);
    Ok(())
}

fn convert(output: outputs::Output, settings: &Settings) -> Result<Output, Failure> {
    let topics = &settings.output_topics;
    let topic = output.topic.map_or(Ok(0), |name| {
        topics.iter().position(|t| *t == name).ok_or_else(|| {
            FailureKind::InvalidOutput.because(format!(
                "the handler emitted to the topic {name:?}, which is not among {topics:?}; add it to [output] topics"
            ))
        })
    })?;
    // librdkafka would write 0 as the current time, and Kafka has no negative timestamps.
    if let Some(timestamp @ ..1) = output.timestamp {
        return Err(FailureKind::InvalidOutput.because(format!(
            "the handler set the timestamp {timestamp}; give milliseconds since the Unix epoch, at least 1"
        )));
    }
    let overrides = Overrides {
        topic,
        key: match output.key {
            Field::Inherited => None,
            Field::Absent => Some(None),
            Field::Bytes(bytes) => Some(Some(bytes)),
        },
        headers: (output.headers)
            .map(|headers| headers.into_iter().map(|h| (h.name, h.value)).collect()),
        timestamp: output.timestamp,
    };
    Ok(Output {
        value: match output.value {
            Field::Inherited => Value::Inherited,
            Field::Absent => Value::Tombstone,
            Field::Bytes(bytes) => Value::Bytes(bytes),
        },
        overrides: (overrides != Overrides::default()).then(|| Box::new(overrides)),
    })
}
