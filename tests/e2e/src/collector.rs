//! An OpenTelemetry collector on loopback, which also serves as a handler's web service.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1 as otlp;
use prost::Message;

use crate::http::Request;

pub struct Collector {
    pub origin: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

/// Ids are in hex, and empty where there is none.
#[derive(Clone, Debug)]
pub struct Span {
    pub name: String,
    pub kind: &'static str,
    pub trace: String,
    pub id: String,
    pub parent: String,
    pub trace_state: String,
    /// The ids of the spans that it links to.
    pub links: Vec<String>,
    pub is_error: bool,
    pub nanos: u64,
    /// Its own and its resource's.
    attributes: BTreeMap<String, String>,
}

impl Collector {
    /// It answers `/status/N` with that status, and all else with 200.
    pub fn start() -> Self {
        let door = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", door.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let seen = Arc::downgrade(&requests);
        thread::spawn(move || {
            for stream in door.incoming().flatten() {
                let Some(seen) = seen.upgrade() else { break };
                thread::spawn(move || answer(stream, &seen));
            }
        });
        Self { origin, requests }
    }

    /// Has a command export to this.
    pub fn receive<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.origin)
            .env("OTEL_BSP_SCHEDULE_DELAY", "50")
            .env("NO_PROXY", "127.0.0.1")
            // As in an image with no certificate authorities, which plain HTTP must not need.
            .env("SSL_CERT_FILE", "/dev/null")
            .env_remove("SSL_CERT_DIR")
    }

    /// Those whose path starts so.
    pub fn requests(&self, path: &str) -> Vec<Request> {
        let mut requests = self.requests.lock().unwrap().clone();
        requests.retain(|request| request.path.starts_with(path));
        requests
    }

    /// In the order in which they ended.
    pub fn spans(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        for request in self.requests("/v1/traces") {
            assert_eq!(request.headers["content-type"], "application/x-protobuf");
            let export = ExportTraceServiceRequest::decode(&*request.body).unwrap();
            for of_resource in export.resource_spans {
                let shared = of_resource.resource.unwrap().attributes;
                let all = of_resource.scope_spans.into_iter().flat_map(|of| of.spans);
                spans.extend(all.map(|span| Span::new(span, &shared)));
            }
        }
        spans
    }
}

fn answer(mut stream: TcpStream, seen: &Mutex<Vec<Request>>) -> io::Result<()> {
    let request = Request::read(&mut stream)?;
    let status = request
        .path
        .strip_prefix("/status/")
        .map_or("200", |rest| &rest[..3]);
    let response = format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
    seen.lock().unwrap().push(request);
    stream.write_all(response.as_bytes())
}

impl Span {
    fn new(span: otlp::Span, shared: &[KeyValue]) -> Self {
        let hex = |id: &[u8]| {
            id.iter()
                .map(|byte| format!("{byte:02x}"))
                .collect::<String>()
        };
        let attribute = |pair: &KeyValue| {
            let text = match pair.value.clone().and_then(|value| value.value) {
                Some(Value::StringValue(text)) => text,
                Some(Value::IntValue(number)) => number.to_string(),
                Some(Value::BoolValue(flag)) => flag.to_string(),
                other => format!("{other:?}"),
            };
            (pair.key.clone(), text)
        };
        let error = otlp::status::StatusCode::Error;
        Self {
            kind: span.kind().as_str_name(),
            trace: hex(&span.trace_id),
            id: hex(&span.span_id),
            parent: hex(&span.parent_span_id),
            links: span.links.iter().map(|link| hex(&link.span_id)).collect(),
            is_error: span
                .status
                .as_ref()
                .is_some_and(|status| status.code() == error),
            nanos: span.end_time_unix_nano - span.start_time_unix_nano,
            attributes: span
                .attributes
                .iter()
                .chain(shared)
                .map(attribute)
                .collect(),
            name: span.name,
            trace_state: span.trace_state,
        }
    }

    /// An attribute as text, which is empty if there is none.
    pub fn get(&self, name: &str) -> &str {
        self.attributes.get(name).map_or("", String::as_str)
    }

    /// The `traceparent` of its children.
    pub fn header(&self) -> String {
        format!("00-{}-{}-01", self.trace, self.id)
    }
}
