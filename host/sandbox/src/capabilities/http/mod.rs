//! Outbound HTTP, to granted origins only.
//!
//! The host follows no redirect. A guest that does makes a new request, which is checked as any is.

mod observer;
mod origin;
mod pace;
mod transport;
mod whole;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use http::header::RETRY_AFTER;
use http::{Method, Request, Response, StatusCode};
use wasmtime_wasi_http::{
    Error, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks, WasiHttpView,
};

pub use self::observer::{OnResponse, RequestObserver, observe_requests};
pub use self::origin::Origin;
use self::pace::Pace;
pub use self::pace::Throttle;
use self::transport::Transport;
pub use self::transport::{HttpStub, StubRequest, StubResponse};
use super::{Guest, Services, log};
use crate::bindings::log::Level;
use crate::{Settings, progress};

/// Every open handle may hold this much of the host's memory, as headers or as unsent body.
const MAX_BUFFER_BYTES: usize = 64 << 10;

/// A handler's connections, and the pace of each origin that it may reach.
pub struct Outbound {
    origins: BTreeMap<Origin, Arc<Pace>>,
    transport: Transport,
}

impl Outbound {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let grants = &settings.grants;
        for origin in grants.http_rate.keys() {
            ensure!(
                grants.http.contains(origin),
                "[allow] http-rate names {origin}, which is not granted; add it to [allow] http"
            );
        }
        let pace = |origin| Arc::new(Pace::new(grants.http_rate.get(origin).copied()));
        Ok(Self {
            origins: grants.http.iter().map(|o| (o.clone(), pace(o))).collect(),
            transport: Transport::new(settings)?,
        })
    }
}

/// One instance's side of it.
pub struct Session {
    context: WasiHttpCtx,
    gate: Gate,
    /// What is left of the last response that the `http` interface gave.
    unread: Option<WasiBody>,
}

struct Gate(Arc<Services>);

impl Session {
    pub fn new(services: Arc<Services>) -> Self {
        let mut context = WasiHttpCtx::new();
        context.set_field_size_limit(MAX_BUFFER_BYTES);
        let gate = Gate(services);
        Self {
            context,
            gate,
            unread: None,
        }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView {
            hooks: &mut self.http.gate,
            ctx: &mut self.http.context,
            table: &mut self.table,
        }
    }
}

type Pending<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

impl WasiHttpHooks for Gate {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(Response<WasiBody>, Pending<()>)> {
        let response = self.send(request, options);
        // The pool drives its own connections.
        let connection: Pending<()> = Box::new(async { Ok(()) });
        Box::new(async { Ok((response.await?, connection)) })
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        MAX_BUFFER_BYTES
    }
}

impl Gate {
    /// Must be called from the guest's call. The result may be awaited anywhere.
    fn send(
        &self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
    ) -> impl Future<Output = Result<Response<WasiBody>, Error>> + use<> {
        let services = self.0.clone();
        let pace = self.admit(&request);
        let throttle = progress::with(|progress| progress.notes().throttle.clone());
        let observer = observer::current();
        async move {
            let pace = pace.ok_or(Error::HttpRequestDenied)?;
            // Half the timeout is left for the request itself.
            let response = match pace.wait(services.settings.limits.timeout / 2).await {
                Ok(()) => {
                    let transport = &services.http.transport;
                    let (request, on_response) = observer::begin(observer, request);
                    let result = transport.send(request, options.unwrap_or_default()).await;
                    observer::end(on_response, &result);
                    let response = result?;
                    pace::retry_after(&response).inspect(|&delay| pace.pause(delay));
                    response
                }
                Err(delay) => too_many_requests(delay),
            };
            pace::retry_after(&response).inspect(|&delay| throttle.note(delay));
            Ok(response)
        }
    }

    /// A guest learns only that it was denied, so the log says why.
    fn admit(&self, request: &Request<WasiBody>) -> Option<Arc<Pace>> {
        let problem = match Origin::of(request.uri()) {
            // A tunnel through a granted origin could lead anywhere.
            Ok(_) if request.method() == Method::CONNECT => "CONNECT is not allowed".to_owned(),
            Ok(origin) => match self.0.http.origins.get(&origin) {
                Some(pace) => return Some(pace.clone()),
                None => format!("{origin} is not granted; add it to [allow] http"),
            },
            Err(problem) => format!("its URL {problem}"),
        };
        let line = format!("HTTP request denied: {problem}");
        progress::with(|progress| log::write(&self.0, progress, Level::Warn, &line));
        None
    }
}

/// The host's own answer to a request whose turn is too far off to wait for.
fn too_many_requests(delay: Duration) -> Response<WasiBody> {
    let mut response = Response::new(WasiBody::default());
    *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
    let seconds = delay.as_secs_f64().ceil() as u64;
    response.headers_mut().insert(RETRY_AFTER, seconds.into());
    response
}
