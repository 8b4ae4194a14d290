//! A guest's text, with two secrets in it, near the length at which it is cut.

#![no_main]

#[path = "../../../host/sandbox/src/text.rs"]
mod text;

use text::{MAX_TEXT_BYTES, Redactor};

libfuzzer_sys::fuzz_target!(|input: (u8, [String; 2], &str)| {
    let (room, secrets, text) = input;
    let redactor = Redactor::new(&secrets);
    let text = " ".repeat(MAX_TEXT_BYTES - usize::from(room)) + text + &secrets.concat();
    let redacted = redactor.redact(&text);
    let secrets = secrets.iter().map(|secret| secret.trim());
    for secret in secrets.filter(|secret| !secret.is_empty()) {
        let mut kept = redacted.trim_end_matches('…').split("[redacted]");
        assert!(kept.all(|kept| !kept.contains(secret)));
    }
    assert!(!redactor.clean(&text, &[]).contains(char::is_control));
});
