//! Rejects the records whose number, the value's first ten digits, is a multiple of 100.

use wasmill_sdk::{Failure, Verdict};

wasmill_sdk::handler!(|record| {
    let value = record.value().unwrap_or_default();
    match value.get(8..10) {
        Some(b"00") => Err(Failure::reject("one in a hundred")),
        _ => Ok(Verdict::Replace(value.to_vec())),
    }
});
