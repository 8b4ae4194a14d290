use wasmill_sdk::{Record, Result, Verdict};

wasmill_sdk::handler!(handle);

fn handle(record: &Record) -> Result<Verdict> {
    match record.value() {
        Some(value) => Ok(Verdict::Replace(value.to_ascii_uppercase())),
        None => Ok(Verdict::Forward),
    }
}
