//! Does what each value of a batch says.

use std::time::Duration;

use wasmill_sdk::{Acknowledgement, Failure, Record, Result};

wasmill_sdk::batch_handler!(handle_batch);

fn handle_batch(records: &[Record]) -> Result<Acknowledgement> {
    for (index, record) in records.iter().enumerate() {
        match record.value().unwrap_or_default() {
            b"forward" => record.forward(),
            b"skip" => {}
            b"size" => record.replace(records.len().to_string()),
            b"header" => record.replace(record.header("h").unwrap_or_default()),
            b"get" => record.replace(record.state().get("v").unwrap_or_default()),
            b"set" => record.state().set("v", record.idempotency_key(), None),
            b"delete" => record.state().delete("v"),
            b"stop" => return Ok(Acknowledgement::First(index + 1)),
            b"retry" => {
                let failure = Failure::retry_after(Duration::from_millis(1500), "not yet");
                return Ok(Acknowledgement::FailedAt(index, failure));
            }
            b"reject" => return Err(Failure::reject("never")),
            _ => panic!("planted"),
        }
    }
    Ok(Acknowledgement::All)
}
