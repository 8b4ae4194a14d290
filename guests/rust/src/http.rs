//! A small blocking HTTP client, for the origins that the manifest grants.
//!
//! While a call waits for an answer the host runs other keys. Redirects are not followed.
//!
//! ```ignore
//! let user = Request::get("https://api.example.com/users/7").send()?.success()?;
//! ```

use crate::bindings::http::wasmill::handler::http;
use crate::{Failure, Result};

#[derive(Clone, Debug)]
#[must_use = "call `send`"]
pub struct Request(http::Request);

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn new(method: impl Into<String>, url: impl Into<String>) -> Self {
        Self(http::Request {
            method: method.into(),
            url: url.into(),
            headers: Vec::new(),
            body: None,
        })
    }

    pub fn get(url: impl Into<String>) -> Self {
        Self::new("GET", url)
    }

    pub fn post(url: impl Into<String>) -> Self {
        Self::new("POST", url)
    }

    pub fn header(mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.0.headers.push((name.into(), value.into()));
        self
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.0.body = Some(body.into());
        self
    }

    #[cfg(feature = "json")]
    pub fn json(self, value: &impl serde::Serialize) -> Result<Self> {
        let request = self.header("content-type", "application/json");
        Ok(request.body(crate::to_json(value)?))
    }

    /// Fails with a retry if no whole response arrives. Any status is a response.
    pub fn send(self) -> Result<Response> {
        self.exchange().map_err(|error| {
            // The query is left out, as it may hold personal data.
            let url = self.0.url.split('?').next().unwrap_or_default();
            Failure::retry(format_args!("{} {url}: {error}", self.0.method))
        })
    }

    fn exchange(&self) -> Result<Response, String> {
        let http::Response {
            status,
            headers,
            mut body,
        } = http::send(&self.0)?;
        while !body.is_last {
            let part = http::read()?;
            body.bytes.extend(part.bytes);
            body.is_last = part.is_last;
        }
        let body = body.bytes;
        Ok(Response {
            status,
            headers,
            body,
        })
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
