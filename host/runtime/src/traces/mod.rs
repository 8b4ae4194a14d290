//! OpenTelemetry: a span for each call and each HTTP request, in the trace that its record came with.
//!
//! No span holds a key, a value, a URL's path or an error's message, as a handler may put a record's
//! contents in any of them.

mod calls;
mod context;
mod export;
mod requests;

pub(crate) use calls::Tracer;
pub(crate) use context::stamp;
pub use export::Traces;

use opentelemetry::KeyValue;
use opentelemetry::trace::{Span, Status};

fn mark_failed(span: &mut impl Span, cause: impl Into<String>) {
    let cause = cause.into();
    span.set_attribute(KeyValue::new("error.type", cause.clone()));
    span.set_status(Status::error(cause));
}
