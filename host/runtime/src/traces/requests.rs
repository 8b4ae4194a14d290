//! A span for each HTTP request of a call, by OpenTelemetry's conventions for HTTP clients.

use http::request::Parts;
use http::{HeaderValue, StatusCode};
use opentelemetry::trace::{Span, SpanBuilder, SpanContext, SpanKind, TraceContextExt};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::SdkTracer;
use wasmill_sandbox::{OnResponse, RequestObserver};

use super::{context, mark_failed};

const KNOWN_METHODS: [&str; 8] = [
    "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "TRACE",
];

pub struct Requests {
    pub tracer: SdkTracer,
    pub call: SpanContext,
}

impl RequestObserver for Requests {
    fn begin(&self, request: &mut Parts) -> OnResponse {
        let parent = Context::new().with_remote_span_context(self.call.clone());
        let mut span = describe(request).start_with_context(&self.tracer, &parent);
        // A handler that sets the header has a purpose, and may have signed it.
        if !request.headers.contains_key(context::PARENT) {
            for (name, value) in context::headers(span.span_context()) {
                if let Ok(value) = HeaderValue::try_from(value) {
                    request.headers.entry(name).or_insert(value);
                }
            }
        }
        Box::new(
            move |response: Result<StatusCode, &'static str>| match response {
                Ok(status) => {
                    let code = i64::from(status.as_u16());
                    span.set_attribute(KeyValue::new("http.response.status_code", code));
                    if code >= 400 {
                        mark_failed(&mut span, status.as_str());
                    }
                }
                Err(cause) => mark_failed(&mut span, cause),
            },
        )
    }
}

/// Only the origin is told, which is one that the manifest names.
fn describe(request: &Parts) -> SpanBuilder {
    let method = KNOWN_METHODS
        .into_iter()
        .find(|known| request.method == *known);
    let (scheme, default_port) = match request.uri.scheme_str() {
        Some("https") => ("https", 443),
        _ => ("http", 80),
    };
    let host = request.uri.host().unwrap_or_default().to_ascii_lowercase();
    let port = request.uri.port_u16().unwrap_or(default_port);
    SpanBuilder::from_name(method.unwrap_or("HTTP"))
        .with_kind(SpanKind::Client)
        .with_attributes([
            KeyValue::new("http.request.method", method.unwrap_or("_OTHER")),
            KeyValue::new("url.scheme", scheme),
            KeyValue::new("server.address", host),
            KeyValue::new("server.port", i64::from(port)),
        ])
}
