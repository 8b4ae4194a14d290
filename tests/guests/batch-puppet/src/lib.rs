//! `puppet` on batches. A retry or reject acknowledges the records before it and names the cause.
//!
//! It knows two more values of `do`: `defer` acknowledges only the records before it, unless it
//! comes first; `batch` replaces the value with the batch's offsets, as a JSON list.

use wasmill_sdk::{Acknowledgement, Output, Record, Result, Verdict, to_json};

wasmill_sdk::batch_handler!(handle);

fn handle(records: &[Record]) -> Result<Acknowledgement> {
    puppet_strings::begin_call()?;
    for (index, record) in records.iter().enumerate() {
        let verdict = match record.header("do").as_deref() {
            Some(b"defer") if index > 0 => return Ok(Acknowledgement::First(index)),
            Some(b"batch") => {
                let offsets: Vec<_> = records.iter().map(Record::offset).collect();
                to_json(&offsets).map(Verdict::Replace)
            }
            _ => puppet_strings::obey(record),
        };
        match verdict {
            Ok(Verdict::Forward) => record.forward(),
            Ok(Verdict::Replace(value)) => record.replace(value),
            Ok(Verdict::Tombstone) => record.emit(Output::new().tombstone()),
            Ok(Verdict::Skip) => {}
            Err(failure) => return Ok(Acknowledgement::FailedAt(index, failure)),
        }
    }
    Ok(Acknowledgement::All)
}
