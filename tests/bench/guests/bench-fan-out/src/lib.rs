//! Writes each value 100 times.

use wasmill_sdk::{Output, Verdict};

wasmill_sdk::handler!(|record| {
    for _ in 0..100 {
        record.emit(Output::new().value(record.value().unwrap_or_default()));
    }
    Ok(Verdict::Skip)
});
