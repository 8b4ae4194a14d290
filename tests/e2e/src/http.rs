//! As much of HTTP as it takes to send any headers at all, and to be a service for a test.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};

use crate::DEADLINE;

#[derive(Clone)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    pub(crate) fn read(stream: impl Read) -> io::Result<Self> {
        let mut reader = BufReader::new(stream);
        let mut head = (&mut reader).lines().map_while(Result::ok);
        let first = head.next().unwrap_or_default();
        let [method, path] =
            [0, 1].map(|at| first.split(' ').nth(at).unwrap_or_default().to_owned());
        let header = |line: String| {
            line.split_once(": ")
                .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        };
        let headers: BTreeMap<_, _> = head.map_while(header).collect();
        let length = headers.get("content-length");
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body)?;
        Ok(Self {
            method,
            path,
            headers,
            body,
        })
    }
}

/// The status code and body.
pub fn http_get(address: &str, path: &str, headers: &[(&str, &str)]) -> io::Result<(u16, String)> {
    let mut request = format!("GET {path} HTTP/1.1\r\nconnection: close\r\n");
    for (name, value) in headers {
        request += &format!("{name}: {value}\r\n");
    }
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(DEADLINE))?;
    stream.write_all((request + "\r\n").as_bytes())?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    let parts = || {
        let (head, body) = response.split_once("\r\n\r\n")?;
        Some((head.split(' ').nth(1)?.parse().ok()?, body.into()))
    };
    parts().ok_or(io::ErrorKind::UnexpectedEof.into())
}

/// Answers each request with a status and JSON, or hangs up, for as long as `state` lives. Returns
/// its URL and, with `tls`, its certificate.
pub fn serve<S: Send + Sync + 'static>(
    state: &Arc<S>,
    tls: Option<Tls>,
    answer: fn(&S, &Request) -> Option<(u16, String)>,
) -> (String, Option<String>) {
    let door = TcpListener::bind("127.0.0.1:0").unwrap();
    let scheme = if tls.is_some() { "https" } else { "http" };
    let url = format!("{scheme}://{}", door.local_addr().unwrap());
    let (tls, certificate) = tls.unzip();
    let weak = Arc::downgrade(state);
    thread::spawn(move || {
        for stream in door.incoming().flatten() {
            let Some(state) = weak.upgrade() else { break };
            let tls = tls.clone().map(|tls| ServerConnection::new(tls).unwrap());
            let answer = move |request: &Request| answer(&state, request);
            thread::spawn(move || match tls {
                Some(tls) => converse(StreamOwned::new(tls, stream), answer),
                None => converse(stream, answer),
            });
        }
    });
    (url, certificate)
}

/// A server's settings, and its certificate as PEM.
pub type Tls = (Arc<ServerConfig>, String);

/// If `is_mutual`, a client must show the same certificate, so the PEM has its key too.
pub fn self_signed(is_mutual: bool) -> Tls {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    #[allow(deprecated, reason = "wasmill uses ring too")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let (mut clients, mut pem) = (WebPkiClientVerifier::no_client_auth(), made.cert.pem());
    if is_mutual {
        let mut roots = RootCertStore::empty();
        roots.add(made.cert.der().clone()).unwrap();
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        clients = verifier.build().unwrap();
        pem += &made.signing_key.serialize_pem();
    }
    let tls = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(clients)
        .with_single_cert(vec![made.cert.der().clone()], key.into());
    (tls.unwrap().into(), pem)
}

fn converse(
    mut stream: impl Read + Write,
    answer: impl FnOnce(&Request) -> Option<(u16, String)>,
) -> io::Result<()> {
    let Some((status, body)) = answer(&Request::read(&mut stream)?) else {
        return Ok(());
    };
    let length = body.len();
    let head = format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {length}\r\n");
    stream.write_all(format!("{head}content-type: application/json\r\n\r\n{body}").as_bytes())?;
    stream.flush()
}
