//! The reader of `wasmill.toml` and `host.toml`, with their variables.

#![no_main]

#[path = "../../../host/runtime/src/manifest/parse.rs"]
mod parse;

use std::collections::BTreeMap;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let environment = |name: &str| (name.len() < 4).then(|| "\"\n[x]".to_owned());
    let read = parse::parse::<toml::Table>(text, &[], environment);
    // A variable's value is only ever a value.
    if let (Ok(read), Ok(plain)) = (read, text.parse::<toml::Table>()) {
        assert!(read.keys().eq(plain.keys()));
    }
    // Most texts have the wrong type for this, which is reported by line and key.
    let _ = parse::parse::<BTreeMap<String, BTreeMap<String, u8>>>(text, &["kafka"], environment);
});
