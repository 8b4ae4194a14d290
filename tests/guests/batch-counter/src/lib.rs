//! `counter` on batches, as a handler that works in bulk would be written: it reads every record's
//! count, then writes every one, and only then obeys each record's `do` header.

use wasmill_sdk::{Acknowledgement, Record, Result};

wasmill_sdk::batch_handler!(handle);

fn handle(records: &[Record]) -> Result<Acknowledgement> {
    let counts = records.iter().map(puppet_strings::next_count);
    for (record, count) in records.iter().zip(counts.collect::<Result<Vec<_>>>()?) {
        record.state().set("count", &count, None);
        record.replace(count);
    }
    for (index, record) in records.iter().enumerate() {
        if let Err(failure) = puppet_strings::obey(record) {
            return Ok(Acknowledgement::FailedAt(index, failure));
        }
    }
    Ok(Acknowledgement::All)
}
