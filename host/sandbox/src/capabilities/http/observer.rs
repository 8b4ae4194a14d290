//! Lets whoever runs a handler follow its HTTP requests, and add headers to them.

use std::sync::Arc;

use http::request::Parts;
use http::{Request, Response, StatusCode};
use wasmtime_wasi_http::{Error, WasiBody};

pub trait RequestObserver: Send + Sync {
    /// A granted request is about to be sent.
    fn begin(&self, request: &mut Parts) -> OnResponse;
}

/// Takes the response's status, or a word for why there is none. It is dropped uncalled if the
/// handler's call ends first.
pub type OnResponse = Box<dyn FnOnce(Result<StatusCode, &'static str>) + Send>;

tokio::task_local! {
    static OBSERVER: Arc<dyn RequestObserver>;
}

/// Shows `observer` the requests that a handler makes during `run`.
pub fn observe_requests<F: Future>(
    observer: Arc<dyn RequestObserver>,
    run: F,
) -> impl Future<Output = F::Output> {
    OBSERVER.scope(observer, run)
}

/// Never inlined, for the same reason as [`crate::progress::with`].
#[inline(never)]
pub fn current() -> Option<Arc<dyn RequestObserver>> {
    OBSERVER.try_with(Arc::clone).ok()
}

pub fn begin(
    observer: Option<Arc<dyn RequestObserver>>,
    request: Request<WasiBody>,
) -> (Request<WasiBody>, Option<OnResponse>) {
    let Some(observer) = observer else {
        return (request, None);
    };
    let (mut head, body) = request.into_parts();
    let on_response = observer.begin(&mut head);
    (Request::from_parts(head, body), Some(on_response))
}

pub fn end(on_response: Option<OnResponse>, result: &Result<Response<WasiBody>, Error>) {
    if let Some(on_response) = on_response {
        on_response(match result {
            Ok(response) => Ok(response.status()),
            Err(Error::ConnectionRefused) => Err("connection-refused"),
            Err(Error::HttpResponseTimeout) => Err("timeout"),
            Err(_) => Err("transport"),
        });
    }
}
