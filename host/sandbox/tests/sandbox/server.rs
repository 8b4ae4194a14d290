//! An HTTP or HTTPS server on loopback. A request's path says how to answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

#[derive(Default)]
pub struct Server {
    pub url: String,
    /// In PEM, for HTTPS.
    pub certificate: String,
    connections: AtomicUsize,
    requests: AtomicUsize,
}

impl Server {
    pub async fn start(scheme: &str) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (tls, certificate) = self_signed();
        let tls = (scheme == "https").then_some(tls);
        let server = Arc::new(Self {
            url: format!("{scheme}://{}", listener.local_addr().unwrap()),
            certificate,
            ..Self::default()
        });
        let serving = server.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                serving.connections.fetch_add(1, SeqCst);
                match &tls {
                    Some(tls) => _ = tls.accept(socket).await.map(|tls| serving.serve(tls)),
                    None => serving.serve(socket),
                }
            }
        });
        server
    }

    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }

    pub fn requests(&self) -> usize {
        self.requests.load(SeqCst)
    }

    fn serve(self: &Arc<Self>, socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let server = self.clone();
        let service = service_fn(move |request| {
            server.requests.fetch_add(1, SeqCst);
            answer(request)
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

async fn answer(request: Request<Incoming>) -> http::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let length = body.collect().await.unwrap().to_bytes().len();
    let query = head.uri.query().unwrap_or_default();
    let response = match head.uri.path() {
        "/silent" => std::future::pending().await,
        "/large" => return Ok(Response::new(vec![0; query.parse().unwrap()].into())),
        "/redirect" => Response::builder().status(302).header("location", query),
        "/429" => Response::builder().status(429).header("retry-after", query),
        "/503" => Response::builder().status(503).header("retry-after", query),
        _ => Response::builder(),
    };
    response.body(format!("{} {} {length}", head.method, head.uri).into())
}

fn self_signed() -> (TlsAcceptor, String) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    #[allow(deprecated, reason = "the same provider as the client's")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key.into());
    (Arc::new(config.unwrap()).into(), made.cert.pem())
}
