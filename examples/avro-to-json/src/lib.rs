//! Converts Avro values to JSON. The host has done so by the time that the handler sees one.

use wasmill_sdk::{Record, Result, Verdict};

wasmill_sdk::handler!(convert);

fn convert(record: &Record) -> Result<Verdict> {
    Ok(match record.value() {
        // `Forward` would write the Avro that came in.
        Some(json) => Verdict::Replace(json.into()),
        None => Verdict::Tombstone,
    })
}
