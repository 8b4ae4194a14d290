//! A Schema Registry on loopback, written from the API's documentation, which can be made to fail.
//!
//! It compares schemas as text, and checks no compatibility beyond what a test tells it.

use std::sync::{Arc, Mutex, MutexGuard};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::http::{self, Request};

pub struct Registry {
    pub url: String,
    /// PEM, if it serves TLS. With its key, if that is mutual.
    pub certificate: Option<String>,
    state: Arc<Mutex<State>>,
}

#[derive(Clone, Copy, Default)]
pub enum Outage {
    #[default]
    None,
    HangsUp,
    /// With a page that is not the API's, as a proxy sends.
    Status(u16),
}

#[derive(Default)]
struct State {
    /// An id is a place here, plus 1.
    schemas: Vec<Value>,
    /// A subject and an id, for each version in turn.
    versions: Vec<(String, usize)>,
    authorization: Option<String>,
    outage: Outage,
    is_frozen: bool,
    requests: Vec<String>,
}

/// A key or a value in the wire format.
pub fn framed(id: u32, data: &[u8]) -> Vec<u8> {
    [&[0], &id.to_be_bytes()[..], data].concat()
}

impl Registry {
    pub fn start() -> Self {
        Self::serve(None)
    }

    /// With a certificate that it has signed itself. If `is_mutual`, a client must show the same.
    pub fn start_tls(is_mutual: bool) -> Self {
        Self::serve(Some(http::self_signed(is_mutual)))
    }

    fn serve(tls: Option<http::Tls>) -> Self {
        let state = Arc::default();
        let (url, certificate) = http::serve(&state, tls, converse);
        Self {
            url,
            certificate,
            state,
        }
    }

    /// Adds an Avro schema, and returns its id.
    pub fn add(&self, subject: &str, schema: &str) -> u32 {
        self.add_as(subject, json!({"schema": schema}))
    }

    /// `offer` is what a client would post.
    pub fn add_as(&self, subject: &str, offer: Value) -> u32 {
        self.state().add(subject, offer) as u32
    }

    /// The subject of each version, in the order of their registration.
    pub fn subjects(&self) -> Vec<String> {
        Vec::from_iter(self.state().versions.iter().map(|(name, _)| name.clone()))
    }

    /// `login` is `user:password`.
    pub fn require(&self, login: &str) {
        self.state().authorization = Some(format!("Basic {}", BASE64_STANDARD.encode(login)));
    }

    pub fn require_token(&self, token: &str) {
        self.state().authorization = Some(format!("Bearer {token}"));
    }

    pub fn suffer(&self, outage: Outage) {
        self.state().outage = outage;
    }

    /// From now on no new schema is compatible.
    pub fn freeze(&self) {
        self.state().is_frozen = true;
    }

    /// How many requests there were that start so, such as `GET /schemas/ids/1`.
    pub fn requests(&self, start: &str) -> usize {
        let state = self.state();
        (state.requests.iter().filter(|line| line.starts_with(start))).count()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

fn converse(state: &Mutex<State>, request: &Request) -> Option<(u16, String)> {
    let mut state = state.lock().unwrap();
    (state.requests).push(format!("{} {}", request.method, request.path));
    let is_known = |own| request.headers.get("authorization") == Some(own);
    Some(match state.outage {
        Outage::HangsUp => return None,
        Outage::Status(status) => (status, "<html></html>".into()),
        Outage::None => {
            let answer = match state.authorization.as_ref().is_none_or(is_known) {
                true => state.answer(request),
                false => Err((40101, "Unauthorized")),
            };
            match answer {
                Ok(body) => (200, body.to_string()),
                Err((code, message)) => (
                    if code < 1000 { code } else { code / 100 },
                    json!({"error_code": code, "message": message}).to_string(),
                ),
            }
        }
    })
}

impl State {
    fn answer(&mut self, request: &Request) -> Result<Value, (u16, &'static str)> {
        let path = request.path.split('?').next().unwrap_or_default();
        let path = Vec::from_iter(path.split('/').skip(1).map(|part| part.replace("%2F", "/")));
        let path = Vec::from_iter(path.iter().map(String::as_str));
        let offer = stored(serde_json::from_slice(&request.body).unwrap_or_default());
        let unknown = (40403, "Schema not found");
        match (request.method.as_str(), &path[..]) {
            ("GET", ["schemas", "ids", id]) => {
                let place = id.parse::<usize>().ok().and_then(|id| id.checked_sub(1));
                (place.and_then(|place| self.schemas.get(place)).cloned()).ok_or(unknown)
            }
            ("GET", ["subjects", subject, "versions", version]) => {
                let mut versions = self.versions(subject)?.into_iter();
                let found = match version.parse::<u64>() {
                    Ok(number) => versions.find(|version| version["version"] == number),
                    Err(_) => versions.next_back(),
                };
                found.ok_or((40402, "Version not found"))
            }
            ("POST", ["subjects", subject]) => {
                let mut versions = self.versions(subject)?.into_iter();
                (versions.find(|version| stored(version.clone()) == offer)).ok_or(unknown)
            }
            ("POST", ["subjects", _, "versions"]) if self.is_frozen => {
                Err((409, "Schema being registered is incompatible"))
            }
            ("POST", ["subjects", subject, "versions"]) => {
                Ok(json!({"id": self.add(subject, offer)}))
            }
            ("POST", ["compatibility", "subjects", subject, "versions", _]) => {
                (self.versions(subject)).map(|_| json!({"is_compatible": !self.is_frozen}))
            }
            _ => Err((404, "HTTP 404 Not Found")),
        }
    }

    fn versions(&self, subject: &str) -> Result<Vec<Value>, (u16, &'static str)> {
        let own = self.versions.iter().filter(|(name, _)| name == subject);
        let describe = |(number, (_, id)): (u32, &(String, usize))| {
            let mut version = self.schemas[id - 1].clone();
            (version["subject"], version["version"]) = (json!(subject), json!(number));
            version["id"] = json!(id);
            version
        };
        let versions = Vec::from_iter((1..).zip(own).map(describe));
        (Some(versions).filter(|all| !all.is_empty())).ok_or((40401, "Subject not found"))
    }

    fn add(&mut self, subject: &str, offer: Value) -> usize {
        let offer = stored(offer);
        let known = self.schemas.iter().position(|own| *own == offer);
        let id = 1 + known.unwrap_or(self.schemas.len());
        self.schemas.extend(known.is_none().then_some(offer));
        let version = (subject.to_owned(), id);
        if !self.versions.contains(&version) {
            self.versions.push(version);
        }
        id
    }
}

/// What is kept of an offer. The API leaves out the type if it is Avro, and empty references.
fn stored(offer: Value) -> Value {
    let mut kept = offer.as_object().cloned().unwrap_or_default();
    kept.retain(|key, value| match key.as_str() {
        "schemaType" => value != "AVRO",
        "references" => value.as_array().is_some_and(|all| !all.is_empty()),
        key => key == "schema",
    });
    kept.into()
}
