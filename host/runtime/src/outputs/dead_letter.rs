//! A dead letter: the original record, with headers that say where it came from and why it failed.

use std::sync::Arc;

use opentelemetry::trace::SpanContext;
use wasmill_core::Partition;
use wasmill_record::{Output, Overrides, Record, Value};

const ERROR_BYTES: usize = 8 << 10;
/// More than all of our headers can take.
const HEADER_ROOM: usize = 64 << 10;

pub const HEADERS: [&str; 9] = [
    "wasmill.topic",
    "wasmill.partition",
    "wasmill.offset",
    "wasmill.timestamp",
    "wasmill.cause",
    "wasmill.error",
    "wasmill.attempts",
    "wasmill.component",
    "wasmill.pipeline",
];

/// Why a record failed.
#[derive(Debug)]
pub struct Fault {
    pub cause: &'static str,
    pub message: String,
    /// The digest of the component that ran it.
    pub component: Arc<str>,
    /// The span that its dead letter follows from, where calls are traced.
    pub trace: Option<SpanContext>,
}

/// The cause of a failure that lies with an output, not with the call.
pub const REFUSED: &str = "refused";

/// The `max.message.bytes` that takes the dead letter of any record from a topic with that limit.
/// Twice as much, because the record may have been compressed better on its way in.
pub fn room_for(input_limit: usize) -> usize {
    2 * input_limit + HEADER_ROOM
}

/// The letter is stamped when it is written: with the record's own timestamp, retention might
/// remove it at once.
pub fn compose(
    pipeline: &str,
    origin: &Partition,
    record: &Record,
    fault: &Fault,
    attempts: u32,
    now_ms: i64,
) -> Output {
    let values = [
        Some(origin.topic.to_string()),
        Some(origin.index.to_string()),
        Some(record.offset().to_string()),
        record.timestamp().map(|timestamp| timestamp.to_string()),
        Some(fault.cause.to_owned()),
        Some(fault.message[..fault.message.floor_char_boundary(ERROR_BYTES)].to_owned()),
        Some(attempts.to_string()),
        Some(fault.component.to_string()),
        Some(pipeline.to_owned()),
    ];
    let ours = HEADERS.iter().zip(values);
    let ours = ours
        .filter_map(|(name, value)| Some((name.as_bytes().to_vec(), Some(value?.into_bytes()))));
    // A letter that is replayed and fails again gets these replaced, not piled up.
    let original = record
        .headers()
        .filter(|(name, _)| !HEADERS.iter().any(|ours| ours.as_bytes() == *name));
    let original = original.map(|(name, value)| (name.to_vec(), value.map(<[u8]>::to_vec)));
    Output {
        value: Value::Inherited,
        overrides: Some(Box::new(Overrides {
            headers: Some(original.chain(ours).collect()),
            timestamp: Some(now_ms),
            ..Overrides::default()
        })),
    }
}

#[cfg(test)]
mod tests {
    use wasmill_record::RecordBuilder;

    use super::*;

    #[test]
    fn a_letter_that_fails_again_and_again_does_not_grow() {
        let fault = Fault {
            cause: "reject",
            message: "é".repeat(1 << 20),
            component: "sha256:0".into(),
            trace: None,
        };
        let mut builder = RecordBuilder::default();
        let mut record = builder.build(1, Some(1), None, None, [(&b"own"[..], None)]);
        for _ in 0..10 {
            let letter = compose("p", &Partition::new("orders", 0), &record, &fault, 1, 2);
            record = builder.build(1, Some(1), None, None, letter.resolve(&record).headers());
            assert_eq!(record.headers().next(), Some((&b"own"[..], None)));
            assert_eq!(record.headers().count(), 1 + HEADERS.len());
            assert!(record.size() < HEADER_ROOM);
        }
    }
}
