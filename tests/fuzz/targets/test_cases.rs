//! How a test case spells bytes.

#![no_main]

#[path = "../../../host/cli/src/cases/bytes.rs"]
mod bytes;

use bytes::Pattern;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let read = serde_json::from_slice::<Pattern>(input).unwrap_or(Pattern::Null);
    // What `wasmill test --update` writes must be one line, and must pass.
    let written = serde_json::to_string(&read.revised(Some(input))).unwrap();
    assert!(!written.contains('\n'));
    let reread: Pattern = serde_json::from_str(&written).unwrap();
    assert!(reread.matches(Some(input)));
});
