//! A fleet's control topic: a record to a line, as in its golden samples.

#![no_main]

extern crate self as wasmill_kafka;
extern crate self as wasmill_sandbox;

#[path = "../../../host/fleet/src/catalog/mod.rs"]
mod catalog;
#[path = "../../../host/kafka/src/pattern.rs"]
mod pattern;
#[path = "../../../host/fleet/src/records/mod.rs"]
mod records;
#[path = "../../../host/kafka/src/subscription.rs"]
mod subscription;
mod grants {
    pub type Grants = serde_json::Value;
}

use std::num::NonZeroUsize;

use catalog::{Catalog, Timeline};
use records::{Control, LogLine, Report, Version};
use subscription::check_name;
use wasmill_record::RecordBuilder;

const MAX_COMPONENT_BYTES: u64 = 128 << 20;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (mut catalog, mut builder) = (Catalog::default(), RecordBuilder::default());
    let mut apply = |catalog: &mut Catalog, key: &str, value: Option<&[u8]>| {
        let record = builder.build(catalog.read_to(), None, Some(key.as_bytes()), value, []);
        catalog.apply(&record).is_ok()
    };
    for line in text.lines() {
        let Some((key, value)) = line.split_once(' ') else {
            apply(&mut catalog, line, None);
            continue;
        };
        let value = value.as_bytes();
        let _ = (
            records::decode::<Report>(value),
            records::decode::<LogLine>(value),
        );
        // A search would seldom change a key and its value alike.
        let record = records::decode::<Control>(value).ok();
        let key = record.as_ref().map_or(key.into(), Control::key);
        if apply(&mut catalog, &key, Some(value)) {
            let written = records::encode(record.as_ref().unwrap());
            assert_eq!(Control::decode(key.as_bytes(), &written).ok(), record);
        }
    }
    let before = to_run(&catalog);
    for key in catalog.garbage(NonZeroUsize::MIN).keys {
        apply(&mut catalog, &key, None);
        assert_eq!(to_run(&catalog), before, "after removing {key}");
    }
});

/// Each pipeline's version, and whether it is paused.
fn to_run(catalog: &Catalog) -> Vec<(Version, bool)> {
    let running =
        |timeline: Timeline| Some(((*timeline.current()?.version).clone(), timeline.paused));
    catalog
        .pipelines()
        .into_values()
        .filter_map(running)
        .collect()
}
