//! Counts each key's records, and writes the count for every one.

use wasmill_sdk::Verdict;

wasmill_sdk::handler!(|record| {
    let state = record.state();
    let stored = state.get("count").and_then(|bytes| bytes.try_into().ok());
    let count = stored.map_or(0, u64::from_le_bytes) + 1;
    state.set("count", count.to_le_bytes(), None);
    Ok(Verdict::Replace(count.to_string().into()))
});
