//! What the control and status topics hold: JSON objects that name their format.
//! `docs/formats.md` describes them.

mod control;
mod status;
#[cfg(test)]
pub(crate) mod tests;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use control::{Bad, Committed, Control, Paused, Release, Stored, Upload, Version, Worked};
pub use status::{Failure, HEARTBEAT, LogLine, Phase, Report, SILENCE, Standing};

/// Readers ignore fields that they do not know. A change that they must not ignore raises this.
const FORMAT: u32 = 1;

/// The most of a failure's text that is stored.
const REASON_BYTES: usize = 1 << 10;

pub fn encode(record: &impl Serialize) -> Vec<u8> {
    #[derive(Serialize)]
    struct Envelope<T> {
        format: u32,
        #[serde(flatten)]
        record: T,
    }
    let format = FORMAT;
    serde_json::to_vec(&Envelope { format, record }).expect("records have only text for keys")
}

pub fn decode<T: DeserializeOwned>(value: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Envelope {
        format: u32,
    }
    let Envelope { format } =
        serde_json::from_slice(value).context("it is not a JSON object with a `format`")?;
    ensure!(
        format == FORMAT,
        "it is in format {format}, and this wasmill reads format {FORMAT}: upgrade it"
    );
    Ok(serde_json::from_slice(value)?)
}

/// Cuts a text that a tenant can make as long as it likes.
pub fn brief(mut reason: String) -> String {
    if reason.len() > REASON_BYTES {
        reason.truncate(reason.floor_char_boundary(REASON_BYTES));
        reason.push('…');
    }
    reason
}
