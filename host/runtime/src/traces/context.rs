//! W3C trace context, in the headers of records and requests.

use std::collections::HashMap;

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanContext, TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use wasmill_record::{Header, Output, OwnedHeader, Record};

pub const PARENT: &str = "traceparent";
const STATE: &str = "tracestate";

/// Twice what the standard asks to be passed on. Each span that waits for export holds a copy.
const MAX_HEADER_BYTES: usize = 1024;

/// The span that wrote a record, if its headers name one properly.
pub fn read(record: &Record) -> Option<SpanContext> {
    let text = |name| {
        let value = last(record.headers(), name)?;
        let is_text = |byte: &u8| matches!(byte, b' '..=b'~' | b'\t');
        let is_fit = value.len() <= MAX_HEADER_BYTES && value.iter().all(is_text);
        str::from_utf8(value).ok().filter(|_| is_fit)
    };
    // The propagator would take ids that are cut short.
    let is_whole = |parent: &&str| {
        let fields = parent.trim().split('-').take(4);
        fields.map(str::len).eq([2, 32, 16, 2])
    };
    let parent = text(PARENT).filter(is_whole)?;
    let headers = [(PARENT, parent), (STATE, text(STATE).unwrap_or_default())];
    let headers = HashMap::from(headers.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
    Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
}

/// The headers that make a span the parent of what follows.
pub fn headers(span: &SpanContext) -> impl Iterator<Item = (&'static str, String)> + use<> {
    let mut all = HashMap::<String, String>::new();
    let context = Context::new().with_remote_span_context(span.clone());
    TraceContextPropagator::new().inject_context(&context, &mut all);
    let wanted = [PARENT, STATE].into_iter();
    let found = wanted.filter_map(move |name| Some((name, all.remove(name)?)));
    found.filter(|(_, value)| !value.is_empty())
}

/// Makes an output the child of `span`, unless the handler gave it a parent of its own.
///
/// `fits` judges the result. Tracing must not decide whether a record can be written, so an output
/// with no room for the headers stays as it was.
pub fn stamp(
    output: &mut Output,
    input: &Record,
    span: &SpanContext,
    fits: impl FnOnce(&Output) -> bool,
) {
    let message = output.resolve(input);
    let own = last(message.headers(), PARENT);
    if !span.is_valid() || (own.is_some() && own != last(input.headers(), PARENT)) {
        return;
    }
    let is_other = |(name, _): &Header<'_>| ![PARENT, STATE].map(str::as_bytes).contains(name);
    let others = (message.headers().filter(is_other))
        .map(|(name, value)| (name.to_vec(), value.map(<[u8]>::to_vec)));
    let ours = headers(span).map(|(name, value)| (name.into(), Some(value.into_bytes())));
    let stamped: Vec<OwnedHeader> = others.chain(ours).collect();
    let before = output.overrides.clone();
    output.overrides.get_or_insert_default().headers = Some(stamped);
    if !fits(output) {
        output.overrides = before;
    }
}

/// Of repeated headers, Kafka's clients read the last.
fn last<'a>(headers: impl Iterator<Item = Header<'a>>, name: &str) -> Option<&'a [u8]> {
    headers
        .filter(|header| header.0 == name.as_bytes())
        .last()?
        .1
}
