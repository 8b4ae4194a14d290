//! Where an admitted request goes: pooled connections, or a stub.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;
use std::{io, iter};

use anyhow::{Context, ensure};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::{ClientConfig, RootCertStore};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody};

use super::Origin;
use crate::{Grants, HostFailure, Settings};

/// Under the minute after which load balancers commonly drop an idle connection unannounced.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

const MAX_STUBBED_BODY_BYTES: usize = 64 << 20;

/// Answers a request. With no answer the guest sees a refused connection.
pub type HttpStub = Arc<dyn Fn(StubRequest) -> Option<StubResponse> + Send + Sync>;

#[derive(Clone, Debug)]
pub struct StubRequest {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct StubResponse {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

pub enum Transport {
    Network(Box<Client<HttpsConnector<HttpConnector>, WasiBody>>),
    Stub(HttpStub),
}

impl Transport {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        if let Some(stub) = &settings.http_stub {
            return Ok(Self::Stub(stub.clone()));
        }
        let provider = Arc::new(wasmill_io::http::crypto());
        let tls = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(
                roots(&settings.grants).map_err(|error| HostFailure(format!("{error:#}")))?,
            )
            .with_no_client_auth();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http()
            .enable_http1()
            .wrap_connector(tcp);
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build(connector);
        Ok(Self::Network(Box::new(client)))
    }

    pub async fn send(
        &self,
        request: Request<WasiBody>,
        options: RequestOptions,
    ) -> Result<Response<WasiBody>, Error> {
        let client = match self {
            Self::Network(client) => client,
            Self::Stub(stub) => return ask(stub, request).await,
        };
        // The pool hides when a connection is made, so the guest's two timeouts are taken as one.
        let connect = options.connect_timeout.unwrap_or_default();
        let response = client.request(request);
        let response = match options.first_byte_timeout {
            Some(patience) => tokio::time::timeout(patience.saturating_add(connect), response)
                .await
                .map_err(|_| Error::HttpResponseTimeout)?,
            None => response.await,
        };
        Ok(response.map_err(explain)?.map(|body| {
            body.map_err(|_| Error::HttpResponseIncomplete)
                .boxed_unsync()
        }))
    }
}

fn roots(grants: &Grants) -> anyhow::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    if let Some(path) = &grants.http_ca {
        let mut add = || {
            for certificate in wasmill_io::http::certificates(&std::fs::read(path)?)? {
                roots.add(certificate)?;
            }
            anyhow::Ok(())
        };
        add().with_context(|| format!("cannot use {}; check [allow] http-ca", path.display()))?;
    }
    // Reading the system's takes milliseconds, which most handlers need not spend.
    if grants.http.iter().any(Origin::is_https) {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        ensure!(
            !roots.is_empty(),
            "HTTPS is granted, but the system has no certificate authorities; install them or set [allow] http-ca"
        );
    }
    Ok(roots)
}

fn explain(error: legacy::Error) -> Error {
    let causes = || iter::successors(error.source(), |&cause| cause.source());
    let refused = causes()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::ConnectionRefused);
    if refused {
        return Error::ConnectionRefused;
    }
    // WASI's other codes would lose the reason, such as which check a certificate failed.
    let reasons: Vec<_> = causes().map(ToString::to_string).collect();
    Error::InternalError(Some(reasons.join(": ")))
}

async fn ask(stub: &HttpStub, request: Request<WasiBody>) -> Result<Response<WasiBody>, Error> {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, MAX_STUBBED_BODY_BYTES).collect().await;
    let body = body.map_err(|_| Error::HttpRequestBodySize(None))?;
    let answer = stub(StubRequest {
        method: head.method.to_string(),
        url: head.uri.to_string(),
        headers: (head.headers.iter())
            .map(|(name, value)| (name.to_string(), value.as_bytes().to_vec()))
            .collect(),
        body: body.to_bytes().into(),
    });
    let answer = answer.ok_or(Error::ConnectionRefused)?;
    let mut response = Response::builder().status(answer.status);
    for (name, value) in answer.headers {
        response = response.header(name, value);
    }
    let body = Full::new(Bytes::from(answer.body)).map_err(Error::from);
    (response.body(body.boxed_unsync())).map_err(|e| Error::InternalError(Some(e.to_string())))
}
