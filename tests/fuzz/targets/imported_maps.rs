//! The commit metadata of other programs, as text and behind its Base64.

#![no_main]

use base64::prelude::{BASE64_STANDARD, Engine};
use wasmill_core::{Commit, Metadata, Position};
use wasmill_fuzz::{check_map, split_offset};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((committed, rest)) = split_offset(input) else {
        return;
    };
    for metadata in [BASE64_STANDARD.encode(rest).into(), rest.to_vec()] {
        let position = Position::at(committed);
        if let Ok(found) = Metadata::of(&Commit { position, metadata }) {
            // The log is held against this alone.
            assert!(found.reach >= found.map.done.last().map(|last| last.end));
            check_map(&found.map, committed);
        }
    }
});
