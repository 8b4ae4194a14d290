//! Starts with 32 MiB of memory, and touches as many MiB of it as a record's value says.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};

use wasmill_sdk::Verdict;

const WORDS_PER_MIB: usize = (1 << 20) / size_of::<u64>();

static ROOM: [AtomicU64; 32 * WORDS_PER_MIB] = [const { AtomicU64::new(0) }; _];

wasmill_sdk::handler!(|record| {
    let mebibytes: usize = str::from_utf8(record.value().unwrap_or_default())?.parse()?;
    for word in &black_box(&ROOM)[..mebibytes * WORDS_PER_MIB] {
        word.store(1, Ordering::Relaxed);
    }
    Ok(Verdict::Skip)
});
