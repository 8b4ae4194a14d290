//! A dead letter's headers: any at all, and those that we write round any record.

#![no_main]

#[path = "../../../host/runtime/src/outputs/dead_letter.rs"]
mod dead_letter;
#[path = "../../../host/runtime/src/operate/letter.rs"]
mod letter;
mod outputs {
    pub(crate) use crate::dead_letter;
}

use dead_letter::{Fault, HEADERS, compose};
use letter::{Letter, LetterId};
use wasmill_core::Partition;
use wasmill_record::{Header, RecordBuilder};

type Field<'a> = Option<&'a [u8]>;
/// A header's name is one of ours if the number is low enough.
type Input<'a> = (
    i64,
    Option<i64>,
    u32,
    Field<'a>,
    &'a str,
    Vec<(u8, Header<'a>)>,
);

libfuzzer_sys::fuzz_target!(|input: Input| {
    let (offset, timestamp, attempts, key, text, headers) = input;
    let headers = headers.into_iter().map(|(number, (name, value))| {
        let ours = HEADERS.get(usize::from(number % 16));
        (ours.map_or(name, |ours| ours.as_bytes()), value)
    });
    let mut builder = RecordBuilder::default();
    let record = builder.build(offset, timestamp, key, Some(text.as_bytes()), headers);
    Letter::parse(0, &record, "", &mut builder);
    if let Ok(id) = text.parse::<LetterId>() {
        assert_eq!(id.to_string().parse(), Ok(id));
    }

    let fault = Fault {
        cause: "trap",
        message: text.into(),
        component: "sha256:0".into(),
        trace: None,
    };
    let origin = Partition::new("orders", 3);
    let output = compose("pipeline", &origin, &record, &fault, attempts, 7);
    let sent = output.resolve(&record);
    let stored = builder.build(0, sent.timestamp, sent.key, sent.value, sent.headers());
    let read = Letter::parse(0, &stored, "pipeline", &mut builder).unwrap();
    let is_own = |(name, _): &Header| !HEADERS.iter().any(|ours| ours.as_bytes() == *name);
    let own = record.headers().filter(is_own);
    assert_eq!(
        read.record,
        builder.build(offset, timestamp, key, record.value(), own)
    );
    assert_eq!((read.origin, read.attempts), (origin, attempts));
    assert!(text.starts_with(&read.error));
});
