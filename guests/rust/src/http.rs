//! A small blocking HTTP client, for the origins that the manifest grants.
//!
//! While a call waits for an answer the host runs other keys. Redirects are not followed.
//!
//! ```ignore
//! let user = Request::get("https://api.example.com/users/7").send()?.success()?;
//! ```

use std::io::{Read, Write};

use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    Fields, IncomingResponse, Method, OutgoingBody, OutgoingRequest, Scheme,
};

use crate::{Failure, Result};

#[derive(Clone, Debug)]
#[must_use = "call `send`"]
pub struct Request {
    method: String,
    url: String,
    headers: Vec<(String, Vec<u8>)>,
    body: Option<Vec<u8>>,
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn new(method: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            method: method.into(),
            url: url.into(),
            headers: Vec::new(),
            body: None,
        }
    }

    pub fn get(url: impl Into<String>) -> Self {
        Self::new("GET", url)
    }

    pub fn post(url: impl Into<String>) -> Self {
        Self::new("POST", url)
    }

    pub fn header(mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = Some(body.into());
        self
    }

    #[cfg(feature = "json")]
    pub fn json(self, value: &impl serde::Serialize) -> Result<Self> {
        let request = self.header("content-type", "application/json");
        Ok(request.body(crate::to_json(value)?))
    }

    /// Fails with a retry if no whole response arrives. Any status is a response.
    pub fn send(self) -> Result<Response> {
        // The query is left out, as it may hold personal data.
        let url = self.url.split('?').next().unwrap_or_default();
        let failed = |error| Failure::retry(format_args!("{} {url}: {error}", self.method));
        self.exchange().map_err(failed)
    }

    fn exchange(&self) -> Result<Response, Error> {
        let request = self.head()?;
        let body = request.body().map_err(|()| "the body was taken")?;
        let pending = outgoing_handler::handle(request, None)?;
        // If the body cannot be sent, the response or its error says best why.
        _ = write_body(body, self.body.as_deref().unwrap_or_default());
        pending.subscribe().block();
        let response = pending.get().and_then(Result::ok);
        read_response(&response.ok_or("no response")??)
    }

    fn head(&self) -> Result<OutgoingRequest, Error> {
        let (scheme, rest) = match self.url.split_once("://") {
            Some(("http", rest)) => (Scheme::Http, rest),
            Some(("https", rest)) => (Scheme::Https, rest),
            _ => return Err("the URL must start with http:// or https://".into()),
        };
        let rest = rest.split('#').next().unwrap_or_default();
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let path = format!("/{}", path.strip_prefix('/').unwrap_or(path));

        let headers = Fields::from_list(&self.headers)?;
        if let Some(body) = &self.body {
            headers.set("content-length", &[body.len().to_string().into()])?;
        }
        let request = OutgoingRequest::new(headers);
        (request.set_method(&Method::Other(self.method.clone())))
            .and(request.set_scheme(Some(&scheme)))
            .and(request.set_authority(Some(authority)))
            .and(request.set_path_with_query(Some(&path)))
            .map_err(|()| "the method or URL is malformed")?;
        Ok(request)
    }
}

impl Response {
    /// Passes a 2xx response on. Any other status is a retry, since it more often speaks of the
    /// server or the credentials than of the record; check `status` first to reject instead.
    pub fn success(self) -> Result<Self> {
        match self.status {
            200..300 => Ok(self),
            status => Err(Failure::retry(format_args!("HTTP status {status}"))),
        }
    }

    /// The first header with this name, in any case.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        let found = self.headers.iter().find(|h| h.0.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_slice())
    }

    /// A body that does not parse is a retry: the record is not to blame.
    #[cfg(feature = "json")]
    pub fn json<'a, T: serde::Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_slice(&self.body)
            .map_err(|e| Failure::retry(format_args!("the response is not the JSON expected: {e}")))
    }
}

type Error = Box<dyn std::error::Error>;

fn write_body(body: OutgoingBody, bytes: &[u8]) -> Result<(), Error> {
    let mut stream = body.write().map_err(|()| "the body was taken")?;
    stream.write_all(bytes)?;
    Write::flush(&mut stream)?;
    // A stream must be closed before its body.
    drop(stream);
    Ok(OutgoingBody::finish(body, None)?)
}

fn read_response(response: &IncomingResponse) -> Result<Response, Error> {
    let incoming = response.consume().map_err(|()| "the body was taken")?;
    let mut stream = incoming.stream().map_err(|()| "the body was taken")?;
    let mut body = Vec::new();
    stream.read_to_end(&mut body)?;
    Ok(Response {
        status: response.status(),
        headers: response.headers().entries(),
        body,
    })
}
