//! Keeps the records whose number, the value's first ten digits, is a multiple of 100.

use wasmill_sdk::Verdict;

wasmill_sdk::handler!(|record| {
    match record.value().and_then(|value| value.get(8..10)) {
        Some(b"00") => Ok(Verdict::Forward),
        _ => Ok(Verdict::Skip),
    }
});
