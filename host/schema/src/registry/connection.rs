//! How a registry is reached, and what its answers mean.

use std::time::Duration;

use anyhow::{Context, anyhow};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, Identity, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use wasmill_io::http;

use crate::limits::MAX_SCHEMA_BYTES;

/// For one request to one server. Shorter than a stall stays in the status.
const TIMEOUT: Duration = Duration::from_secs(5);
const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";

/// It holds secrets, so it has no `Debug`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Connection {
    /// Of one registry's servers, with commas between them.
    pub urls: String,
    pub login: Option<Login>,
    /// PEM: authorities to trust beside the system's.
    pub authorities: Option<String>,
    /// PEM: the client's certificate and its key.
    pub identity: Option<String>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Login {
    Basic { user: String, password: String },
    Bearer(String),
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Trouble {
    /// No answer, or one that says nothing of the schema, such as a refused login.
    #[error("{0}")]
    Away(String),
    /// The registry has no such schema, subject or version.
    #[error("{0}")]
    Unknown(String),
    /// Asking again would not help.
    #[error("{0}")]
    Unusable(String),
}

pub struct Servers {
    client: Client,
    /// Each with any login that it holds, which the client sends as basic authentication.
    urls: Vec<Url>,
    login: Option<Login>,
}

#[derive(Deserialize)]
struct Complaint {
    error_code: u32,
    #[serde(default)]
    message: String,
}

impl Trouble {
    /// Says what it concerns, unless the registry is away: that is one trouble, whatever was asked.
    pub(crate) fn about(self, what: impl std::fmt::Display) -> Self {
        match self {
            Self::Away(_) => self,
            Self::Unknown(why) => Self::Unknown(format!("{what}: {why}")),
            Self::Unusable(why) => Self::Unusable(format!("{what}: {why}")),
        }
    }
}

impl From<anyhow::Error> for Trouble {
    fn from(error: anyhow::Error) -> Self {
        Self::Unusable(format!("{error:#}"))
    }
}

impl Servers {
    pub fn new(connection: &Connection) -> anyhow::Result<Self> {
        let parse = |url: &str| {
            let url = Url::parse(url.trim()).ok();
            // Not quoted, as it may hold a password.
            (url.filter(|url| matches!(url.scheme(), "http" | "https")))
                .context("the registry's URL must be like \"https://registry.example.com:8081\"")
        };
        let urls: Vec<Url> = (connection.urls.split(',').map(parse)).collect::<Result<_, _>>()?;
        let mut client = http::client(urls.iter().any(|url| url.scheme() == "https"));
        if let Some(pem) = &connection.authorities {
            let authorities = http::authorities(pem.as_bytes());
            client = client.tls_certs_merge(authorities.context("cannot use the registry's `ca`")?);
        }
        if let Some(pem) = &connection.identity {
            client = client.identity(Identity::from_pem(pem.as_bytes()).map_err(|_| {
                anyhow!(
                    "the registry's `identity` must hold a PEM certificate and its unencrypted key"
                )
            })?);
        }
        let client = client.no_proxy().timeout(TIMEOUT).build();
        Ok(Self {
            client: client.context("cannot make the registry's client")?,
            urls,
            login: connection.login.clone(),
        })
    }

    /// Asks each server in turn until one answers. With a body, it is a POST.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: Option<&str>,
        body: Option<&Value>,
    ) -> Result<T, Trouble> {
        let mut troubles = Vec::new();
        for base in &self.urls {
            let mut url = base.clone();
            (url.path_segments_mut().expect("an HTTP URL has a path"))
                .pop_if_empty()
                .extend(path);
            url.set_query(query);
            let answer = match self.send(url, body).await {
                Ok((status, body)) => interpret(status, &body),
                Err(why) => Err(Trouble::Away(why)),
            };
            let Err(Trouble::Away(why)) = answer else {
                return answer;
            };
            let origin = base.origin().ascii_serialization();
            troubles.push(format!("the schema registry at {origin} {why}"));
        }
        Err(Trouble::Away(troubles.join("; ")))
    }

    async fn send(&self, url: Url, body: Option<&Value>) -> Result<(StatusCode, Vec<u8>), String> {
        let request = match body {
            Some(body) => (self.client.post(url).header(CONTENT_TYPE, MEDIA_TYPE)).json(body),
            None => self.client.get(url),
        };
        let request = match &self.login {
            Some(Login::Basic { user, password }) => request.basic_auth(user, Some(password)),
            Some(Login::Bearer(token)) => request.bearer_auth(token),
            None => request,
        };
        let request = request.header(ACCEPT, format!("{MEDIA_TYPE}, application/json"));
        let mut response = request.send().await.map_err(explain)?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(explain)? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > 8 * MAX_SCHEMA_BYTES {
                return Err("answers with more than any schema can be".into());
            }
        }
        Ok((response.status(), bytes))
    }
}

/// Only the API's own codes tell against a schema. A proxy's 404 must make no dead letter.
fn interpret<T: DeserializeOwned>(status: StatusCode, body: &[u8]) -> Result<T, Trouble> {
    let complaint = serde_json::from_slice::<Complaint>(body).ok();
    let says = |message: String| format!("the registry says: {message:.500}");
    Err(match (status.as_u16(), complaint) {
        (200, _) => match serde_json::from_slice(body) {
            Ok(answer) => return Ok(answer),
            Err(_) => Trouble::Away("does not answer as a registry would; check its URL".into()),
        },
        (401, _) => Trouble::Away("refuses the login (HTTP 401); check the credentials".into()),
        (403, _) => Trouble::Away("denies this login the request (HTTP 403)".into()),
        (404, Some(own)) if own.error_code / 100 == 404 => Trouble::Unknown(says(own.message)),
        (409 | 422, Some(own)) => Trouble::Unusable(says(own.message)),
        (300..500, _) if status != StatusCode::TOO_MANY_REQUESTS => {
            Trouble::Away(format!("answers HTTP {status}; check its URL"))
        }
        _ => Trouble::Away(format!("answers HTTP {status}")),
    })
}

fn explain(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return format!("does not answer within {TIMEOUT:?}");
    }
    let error = anyhow::Error::new(error.without_url());
    format!("cannot be reached: {}", error.root_cause())
}
