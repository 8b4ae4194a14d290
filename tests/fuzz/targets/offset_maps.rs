//! Our own offset maps, as text and behind a checksum that is made to fit.

#![no_main]

use wasmill_core::OffsetMap;
use wasmill_fuzz::{check_map, split_offset};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((committed, rest)) = split_offset(input) else {
        return;
    };
    let mut bytes = rest.to_vec();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    let sealed = [("~1", &b""[..]), ("~2", b"2")].map(|(start, version)| {
        let checksum = crc32fast::hash(&[version, &committed.to_be_bytes(), &bytes].concat());
        let text = z85::encode([&checksum.to_be_bytes()[..], &bytes].concat());
        format!("{start}{text}").into_bytes()
    });
    for text in [&sealed[0], &sealed[1], rest] {
        if let Ok(map) = OffsetMap::decode(text, committed) {
            check_map(&map, committed);
        }
    }
});
