//! A record's headers, as a fetch brings them.

#![no_main]

use wasmill_record::RecordBuilder;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut builder = RecordBuilder::default();
    let fetched = builder.fetched(0, None, Some(b"k"), None, bytes);
    let built = builder.build(0, None, None, None, fetched.headers());
    assert!(built.headers().eq(fetched.headers()));
    assert_eq!((fetched.key(), fetched.value()), (Some(&b"k"[..]), None));
});
