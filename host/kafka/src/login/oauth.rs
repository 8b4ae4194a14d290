//! Gets OAUTHBEARER tokens: from a server by the client-credentials flow, or from a file.

use std::io::Read;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use reqwest::blocking::{Client, ClientBuilder};
use serde_json::Value;
use url::{Url, form_urlencoded};
use wasmill_io::{http, tidy};

use super::stores;
use crate::properties::{CLIENT_ID, CLIENT_SECRET, Map, TOKEN_URL};

/// Less than a client waits for its cluster, so that a silent server gets the blame.
const TIMEOUT: Duration = Duration::from_secs(4);
const MAX_ANSWER_BYTES: u64 = 1 << 20;
/// How long a token that does not say is taken to last.
const ASSUMED_LIFE: Duration = Duration::from_secs(300);
/// No token is kept for longer.
const LONGEST_LIFE: Duration = Duration::from_secs(24 * 60 * 60);

/// Where one login's tokens come from. It holds a secret, so it has no `Debug`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Issuer {
    origin: Origin,
    /// What the broker is told along with each token: names and values in turn.
    pub extensions: Vec<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    File(String),
    Server(Server),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Server {
    url: Url,
    id: String,
    secret: String,
    scope: Option<String>,
    /// As PEM, in place of the system's.
    authorities: Option<Vec<u8>>,
}

pub struct Token {
    pub value: String,
    pub expires: SystemTime,
}

impl Issuer {
    /// From the properties whose names start with `sasl.oauthbearer.` or `https.`.
    pub fn new(mut properties: Map) -> Result<Self> {
        let url = properties.remove(TOKEN_URL).with_context(|| {
            format!("OAUTHBEARER needs `{TOKEN_URL}`: a token server's address, or file:PATH")
        })?;
        let origin = match url.strip_prefix("file:") {
            None => Origin::Server(Server::new(&url, &mut properties)?),
            Some(_) if properties.contains_key(CLIENT_ID) => {
                bail!("`{TOKEN_URL}` names a file, so `{CLIENT_ID}` would go unused: remove one")
            }
            Some(path) if !path.starts_with("//") => Origin::File(path.into()),
            Some(_) => {
                let path = Url::parse(&url).ok().and_then(|u| u.to_file_path().ok());
                let path = path.with_context(|| format!("`{TOKEN_URL}` names no local file"))?;
                Origin::File(path.display().to_string())
            }
        };
        let extensions = properties.remove("sasl.oauthbearer.extensions");
        let extensions = read_extensions(&extensions.unwrap_or_default())?;
        for (name, value) in &properties {
            let changes_nothing = match name.trim_start_matches("sasl.oauthbearer.") {
                "method" => true,
                "grant.type" => value == "client_credentials",
                "metadata.authentication.type" => value == "none",
                "client.secret" | "scope" | "header.urlencode" => true,
                other => matches!(other, "https.ca.location" | "https.ca.pem"),
            };
            ensure!(
                changes_nothing,
                "the Kafka property `{name}` is refused: tokens come by the client-credentials flow, or from a file"
            );
        }
        Ok(Self { origin, extensions })
    }

    /// Blocks, and so must not be called on a tokio runtime. No error holds a secret or a token.
    pub fn fetch(&self) -> Result<Token> {
        match &self.origin {
            Origin::File(path) => {
                let text = tidy(&String::from_utf8_lossy(&stores::read(path)?));
                Token::new(text.trim(), None).with_context(|| format!("the token file {path}"))
            }
            Origin::Server(server) => server.ask().with_context(|| {
                let (origin, path) = (server.url.origin(), server.url.path());
                format!("the token server {}{path}", origin.ascii_serialization())
            }),
        }
    }

    /// Whether another program may replace the token at any time.
    pub fn is_file(&self) -> bool {
        matches!(self.origin, Origin::File(_))
    }
}

impl Server {
    fn new(url: &str, properties: &mut Map) -> Result<Self> {
        let url = Url::parse(url).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.with_context(|| format!("`{TOKEN_URL}` is no https, http or file URL"))?;
        let encodes = properties.remove("sasl.oauthbearer.header.urlencode");
        let mut credential = |name| {
            let value = properties.remove(name);
            let value = value.with_context(|| format!("the token server needs `{name}`"))?;
            anyhow::Ok(match encodes.as_deref() {
                Some("true") => form_urlencoded::byte_serialize(value.as_bytes()).collect(),
                _ => value,
            })
        };
        let (id, secret) = (credential(CLIENT_ID)?, credential(CLIENT_SECRET)?);
        let location = properties.remove("https.ca.location");
        let authorities = match location.filter(|location| location != "probe") {
            Some(path) => Some(stores::read(&path).context("`https.ca.location`")?),
            None => properties.remove("https.ca.pem").map(String::into_bytes),
        };
        Ok(Self {
            url,
            id,
            secret,
            scope: properties.remove("sasl.oauthbearer.scope"),
            authorities,
        })
    }

    fn ask(&self) -> Result<Token> {
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend(self.scope.as_deref().map(|scope| ("scope", scope)));
        let response = (self.client()?.post(self.url.clone()))
            .basic_auth(&self.id, Some(&self.secret))
            .header("accept", "application/json")
            .form(&form)
            .send()
            .map_err(|error| anyhow!(error.without_url()))?;
        let (status, mut body) = (response.status(), Vec::new());
        response.take(MAX_ANSWER_BYTES).read_to_end(&mut body)?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        if !status.is_success() {
            // Only the code that RFC 6749 defines: the rest may repeat what was sent.
            let is_code = |code: &&str| code.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
            let code = answer["error"].as_str().filter(is_code);
            let code = code
                .map(|code| format!(" ({code:.40})"))
                .unwrap_or_default();
            let advice = match status.as_u16() {
                400 | 401 | 403 => "; check the client's id, secret and scope",
                _ => "",
            };
            bail!("it answered {status}{code}{advice}");
        }
        let value = answer["access_token"].as_str();
        let value = value.context("its answer has no access_token")?;
        Token::new(value, seconds(&answer["expires_in"]))
    }

    fn client(&self) -> Result<Client> {
        let mut builder = http::client(self.url.scheme() == "https");
        if matches!(
            self.url.host_str(),
            Some("localhost" | "127.0.0.1" | "[::1]")
        ) {
            builder = builder.no_proxy();
        }
        if let Some(pem) = &self.authorities {
            let authorities = http::authorities(pem).context("cannot use its authorities")?;
            builder = builder.tls_certs_only(authorities);
        }
        Ok(ClientBuilder::from(builder).timeout(TIMEOUT).build()?)
    }
}

impl Token {
    /// It expires after `life`, or when it says so itself if it is a JWT, whichever is sooner.
    fn new(value: &str, life: Option<Duration>) -> Result<Self> {
        ensure!(
            !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_graphic()),
            "a token must be one word of ASCII"
        );
        let now = SystemTime::now();
        let claimed = || {
            let claims = BASE64_URL_SAFE_NO_PAD.decode(value.split('.').nth(1)?);
            let claims: Value = serde_json::from_slice(&claims.ok()?).ok()?;
            let expiry = UNIX_EPOCH.checked_add(seconds(&claims["exp"])?)?;
            Some(expiry.duration_since(now).unwrap_or_default())
        };
        let life = life.into_iter().chain(claimed()).min();
        let life = life.unwrap_or(ASSUMED_LIFE).min(LONGEST_LIFE);
        ensure!(
            !life.is_zero(),
            "the token has expired, by this machine's clock"
        );
        Ok(Self {
            value: value.into(),
            expires: now + life,
        })
    }
}

/// Some servers send a number as a string.
fn seconds(value: &Value) -> Option<Duration> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
    Duration::try_from_secs_f64(number?).ok()
}

/// By RFC 7628's rules, which librdkafka would apply only to each token.
fn read_extensions(list: &str) -> Result<Vec<String>> {
    let mut extensions = Vec::new();
    for pair in list.split(',').filter(|pair| !pair.is_empty()) {
        let is_legal = |(name, value): &(&str, &str)| {
            !matches!(*name, "" | "auth")
                && name.bytes().all(|byte| byte.is_ascii_alphabetic())
                && value.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        };
        let (name, value) = (pair.trim().split_once('=').filter(is_legal)).context(
            "`sasl.oauthbearer.extensions` must be a list such as logicalCluster=a,identityPoolId=b",
        )?;
        extensions.extend([name.to_owned(), value.to_owned()]);
    }
    Ok(extensions)
}
