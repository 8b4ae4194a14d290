//! An OAuth token server on loopback, written from RFC 6749.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;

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
    address: SocketAddr,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    issued: AtomicUsize,
    is_down: AtomicBool,
    has_ended: AtomicBool,
}

impl Issuer {
    pub fn start(life_seconds: i64) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, state) = (listener.local_addr().unwrap(), Arc::<State>::default());
        let shared = state.clone();
        thread::spawn(move || {
            let streams = listener.incoming().flatten();
            for stream in streams.take_while(|_| !shared.has_ended.load(SeqCst)) {
                // The client may have been killed.
                _ = shared.serve(&stream, life_seconds);
            }
        });
        Self { address, state }
    }

    pub fn url(&self) -> String {
        format!("http://{}/token", self.address)
    }

    pub fn issued(&self) -> usize {
        self.state.issued.load(SeqCst)
    }

    /// While it is down, it answers 503.
    pub fn set_down(&self, is_down: bool) {
        self.state.is_down.store(is_down, SeqCst);
    }
}

impl Drop for Issuer {
    fn drop(&mut self) {
        self.state.has_ended.store(true, SeqCst);
        _ = TcpStream::connect(self.address);
    }
}

impl State {
    fn serve(&self, mut stream: &TcpStream, life_seconds: i64) -> io::Result<()> {
        let mut reader = BufReader::new(stream);
        let lines = (&mut reader).lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let header = |start: &str| head.iter().find_map(|line| line.strip_prefix(start));
        let length = header("content-length: ").map_or(0, |text| text.parse().unwrap());
        let form = io::read_to_string(reader.take(length))?;
        let login = BASE64_STANDARD.decode(header("authorization: Basic ").unwrap_or_default());
        let login = String::from_utf8(login.unwrap()).unwrap();
        let (id, secret) = login.split_once(':').unwrap_or_default();
        let (status, answer) = if self.is_down.load(SeqCst) {
            (503, json!({}))
        } else if secret != format!("{id}-password") {
            // As careless as a server can be.
            (
                401,
                json!({"error": "invalid_client", "error_description": login}),
            )
        } else if form != "grant_type=client_credentials&scope=kafka" {
            (400, json!({"error": "invalid_scope"}))
        } else {
            self.issued.fetch_add(1, SeqCst);
            let token = token(id, life_seconds);
            (
                200,
                json!({"access_token": token, "token_type": "Bearer", "expires_in": life_seconds}),
            )
        };
        write!(
            stream,
            "HTTP/1.1 {status} \r\nconnection: close\r\n\r\n{answer}"
        )
    }
}
