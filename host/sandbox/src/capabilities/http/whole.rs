//! The `http` interface, which takes a request whole.

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{HeaderName, HeaderValue, Request};
use http_body_util::{BodyExt, Full};
use hyper::body::Body;
use wasmtime_wasi_http::{DEFAULT_FORBIDDEN_HEADERS, Error, WasiBody};

use super::{MAX_BUFFER_BYTES, Session};
use crate::bindings::http::{self as wit, Host, Part, Response};

impl Host for Session {
    async fn send(&mut self, request: wit::Request) -> Result<Response, String> {
        self.unread = None;
        let request = build(request).map_err(|error| error.to_string())?;
        let response = self.gate.send(request, None).await.map_err(describe)?;
        let (head, body) = response.into_parts();
        self.unread = Some(body);
        let own = |(name, value): (&HeaderName, &HeaderValue)| {
            (name.as_str().to_owned(), value.as_bytes().to_vec())
        };
        Ok(Response {
            status: head.status.as_u16(),
            headers: head.headers.iter().map(own).collect(),
            body: self.read().await?,
        })
    }

    /// A large body goes over in parts, so that it piles up in the guest's memory, which is limited.
    async fn read(&mut self) -> Result<Part, String> {
        let mut body = self.unread.take().ok_or("no response is being read")?;
        let mut bytes = Vec::new();
        while !body.is_end_stream()
            && let Some(frame) = body.frame().await
        {
            bytes.extend_from_slice(&frame.map_err(describe)?.into_data().unwrap_or_default());
            if bytes.len() >= MAX_BUFFER_BYTES {
                self.unread = Some(body);
                break;
            }
        }
        let is_last = self.unread.is_none();
        Ok(Part { bytes, is_last })
    }
}

fn build(request: wit::Request) -> anyhow::Result<Request<WasiBody>> {
    let mut head = Request::builder().method(&*request.method).uri(request.url);
    let mut room = MAX_BUFFER_BYTES;
    for (name, value) in request.headers {
        room = (room.checked_sub(size_of::<wit::Header>() + name.len() + value.len()))
            .ok_or_else(|| anyhow::anyhow!("its headers are over {MAX_BUFFER_BYTES} bytes"))?;
        let name = HeaderName::try_from(name)?;
        anyhow::ensure!(
            !DEFAULT_FORBIDDEN_HEADERS.contains(&name),
            "only the host may set the header {name}"
        );
        // A wrong length would leave the rest of the body to be read as another request.
        if name != CONTENT_LENGTH {
            head = head.header(name, value);
        }
    }
    let Some(body) = request.body else {
        return Ok(head.body(WasiBody::default())?);
    };
    let head = head.header(CONTENT_LENGTH, body.len());
    let body = Full::new(Bytes::from(body)).map_err(Error::from);
    Ok(head.body(body.boxed_unsync())?)
}

fn describe(error: Error) -> String {
    match error {
        Error::HttpRequestDenied => "denied by the host, whose log says why".into(),
        Error::ConnectionRefused => "the connection was refused".into(),
        Error::HttpResponseIncomplete => "the response was cut short".into(),
        Error::InternalError(Some(reason)) => reason,
        other => other.to_string(),
    }
}
