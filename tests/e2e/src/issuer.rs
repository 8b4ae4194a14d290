//! An OAuth token server on loopback, written from RFC 6749.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;

use crate::http::{self, Request};
use crate::now_ms;

/// An unsigned JWT, which is what the test broker takes.
pub fn token(user: &str, life_seconds: i64) -> String {
    let now = now_ms() as f64 / 1000.0;
    let claims = json!({"sub": user, "iat": now - 60.0, "exp": now + life_seconds as f64});
    let parts = [json!({"alg": "none"}), claims];
    let parts = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    parts.join(".") + "."
}

/// Gives a token to any client that asks for the scope `kafka` with the secret `ID-password`.
pub struct Issuer {
    pub url: String,
    /// PEM, if it serves TLS.
    pub certificate: Option<String>,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    life_seconds: i64,
    issued: AtomicUsize,
    is_down: AtomicBool,
}

impl Issuer {
    pub fn start(life_seconds: i64) -> Self {
        Self::serve(life_seconds, false)
    }

    pub fn start_tls(life_seconds: i64) -> Self {
        Self::serve(life_seconds, true)
    }

    fn serve(life_seconds: i64, tls: bool) -> Self {
        let state = Arc::new(State {
            life_seconds,
            ..State::default()
        });
        let (url, certificate) =
            http::serve(&state, tls.then(|| http::self_signed(false)), State::answer);
        Self {
            url,
            certificate,
            state,
        }
    }

    pub fn issued(&self) -> usize {
        self.state.issued.load(SeqCst)
    }

    /// While it is down, it answers 503.
    pub fn set_down(&self, is_down: bool) {
        self.state.is_down.store(is_down, SeqCst);
    }
}

impl State {
    fn answer(&self, request: &Request) -> Option<(u16, String)> {
        let login = request
            .headers
            .get("authorization")?
            .strip_prefix("Basic ")?;
        let login = String::from_utf8(BASE64_STANDARD.decode(login).ok()?).ok()?;
        let (id, secret) = login.split_once(':')?;
        let (status, answer) = if self.is_down.load(SeqCst) {
            (503, json!({}))
        } else if secret != format!("{id}-password") {
            // As careless as a server can be.
            (
                401,
                json!({"error": "invalid_client", "error_description": login}),
            )
        } else if request.body != b"grant_type=client_credentials&scope=kafka" {
            (400, json!({"error": "invalid_scope"}))
        } else {
            self.issued.fetch_add(1, SeqCst);
            let (token, life) = (token(id, self.life_seconds), self.life_seconds);
            (
                200,
                json!({"access_token": token, "token_type": "Bearer", "expires_in": life}),
            )
        };
        Some((status, answer.to_string()))
    }
}
