//! The entries of a changelog.

#![no_main]

#[path = "../../../host/state/src/format.rs"]
mod format;

use format::Entry;
use wasmill_record::Values;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(entry) = Entry::decode(bytes) else {
        return;
    };
    let values = entry.values_for(entry.origin);
    let rebuilt = (values.iter()).fold(Values::default(), |all, one| all.with(one));
    assert!(rebuilt.iter().eq(values.iter()));
    for named in values.iter() {
        assert_eq!(values.get(named.name), Some(named.value));
        assert_eq!(values.without(named.name).get(named.name), None);
    }
    let left = values.unexpired(|| u64::MAX);
    assert!((left.iter()).eq(values.iter().filter(|named| named.expires_ms.is_none())));

    let mut buffer = Vec::new();
    if let Some(written) = entry.origin.encode(&values, &mut buffer) {
        assert_eq!(Entry::decode(written), Ok(entry));
    }
});
