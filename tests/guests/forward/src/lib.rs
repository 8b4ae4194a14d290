//! Reads each value and returns it as a replacement, so that it crosses the sandbox both ways.

use wasmill_sdk::Verdict;

wasmill_sdk::handler!(|record| {
    let copy = |value: &[u8]| Verdict::Replace(value.to_vec());
    Ok(record.value().map_or(Verdict::Forward, copy))
});
