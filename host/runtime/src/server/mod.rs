//! Serves metrics, health and status over HTTP, for one pipeline or for a host of many.

mod access;
mod orders;
mod page;

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use axum::extract::State;
use axum::http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Extension, Json};
use serde::Serialize;
use tokio::net::TcpListener;
use tracing::info;

use crate::status::BOUNDS;
use crate::{Metrics, Pipeline, Status};
pub use access::Access;
use access::Rule;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// What a server tells of. Each error is answered with a 503 that gives it.
pub trait Subject: Clone + Send + Sync + 'static {
    type Status: Serialize + Send;

    fn status(&self) -> impl Future<Output = Result<Self::Status>> + Send;
    /// Takes out all that may quote a record.
    fn withhold_contents(status: &mut Self::Status);
    fn metrics(&self) -> impl Future<Output = Result<Metrics>> + Send;
    /// The one of that name, if it is running.
    fn pipeline(&self, name: &str) -> Option<Pipeline>;
    fn check_health(&self) -> impl Future<Output = Result<()>> + Send;
    fn check_readiness(&self) -> impl Future<Output = Result<()>> + Send;
}

type Reply<T> = Result<T, (StatusCode, String)>;

/// Answers from now until the executor ends.
pub async fn listen<S: Subject>(address: &str, subject: S) -> Result<SocketAddr> {
    let context =
        || format!("cannot listen on {address}; give a free address such as 127.0.0.1:9464");
    let listener = TcpListener::bind(address).await.with_context(context)?;
    let address = listener.local_addr()?;
    let rule = Rule::from_env(address)?;
    let routes = page::routes()
        .route("/status", get(serve_status::<S>))
        .route(orders::PATH, post(orders::serve::<S>))
        .route("/metrics", get(serve_metrics::<S>))
        .route("/healthz", get(serve_health::<S>))
        .route("/readyz", get(serve_readiness::<S>));
    let routes = routes.layer(Extension(rule)).with_state(subject);
    tokio::spawn(axum::serve(listener, routes).into_future());
    info!(%address, "listening");
    Ok(address)
}

/// A subject's status, with what a reader needs to make sense of it.
#[derive(Serialize)]
struct Shown<T> {
    /// This program's version.
    wasmill: &'static str,
    time_ms: u64,
    /// Whether keys and error messages are in it.
    contents: bool,
    latency_bounds: &'static [f64],
    #[serde(flatten)]
    status: T,
}

async fn serve_status<S: Subject>(
    State(subject): State<S>,
    access: Access,
) -> Reply<impl IntoResponse> {
    let mut status = subject.status().await.map_err(unavailable)?;
    let contents = access.require().is_ok();
    if !contents {
        S::withhold_contents(&mut status);
    }
    let shown = Shown {
        wasmill: env!("CARGO_PKG_VERSION"),
        time_ms: wasmill_record::now_ms(),
        contents,
        latency_bounds: &BOUNDS,
        status,
    };
    Ok(([(CACHE_CONTROL, "no-store")], Json(shown)))
}

async fn serve_metrics<S: Subject>(
    State(subject): State<S>,
    headers: HeaderMap,
) -> Reply<impl IntoResponse> {
    let mut metrics = subject.metrics().await.map_err(unavailable)?;
    metrics.add_process();
    let accepted = headers.get(ACCEPT).and_then(|types| types.to_str().ok());
    let (format, text) = match accepted.is_some_and(|types| types.contains("openmetrics-text")) {
        true => (OPEN_METRICS, metrics.to_string()),
        false => (PROMETHEUS_TEXT, metrics.to_prometheus_text()),
    };
    Ok(([(CONTENT_TYPE, format)], text))
}

async fn serve_health<S: Subject>(State(subject): State<S>) -> Reply<&'static str> {
    subject.check_health().await.map_err(unavailable)?;
    Ok("ok\n")
}

async fn serve_readiness<S: Subject>(State(subject): State<S>) -> Reply<&'static str> {
    subject.check_readiness().await.map_err(unavailable)?;
    Ok("ok\n")
}

fn unavailable(reason: anyhow::Error) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n"))
}

/// A process's only pipeline: alive, but not ready, until it has started.
#[derive(Clone)]
pub struct Solo {
    name: String,
    pipeline: Arc<OnceLock<Pipeline>>,
}

impl Solo {
    /// `name` is that of the pipeline to come.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            pipeline: Arc::default(),
        }
    }

    pub fn show(&self, pipeline: &Pipeline) {
        self.pipeline.get_or_init(|| pipeline.clone());
    }
}

impl Subject for Solo {
    type Status = Status;

    async fn status(&self) -> Result<Status> {
        match self.pipeline.get() {
            Some(pipeline) => pipeline.status().await,
            None => Ok(Status {
                name: self.name.clone(),
                healthy: true,
                ..Status::default()
            }),
        }
    }

    fn withhold_contents(status: &mut Status) {
        status.withhold_contents();
    }

    async fn metrics(&self) -> Result<Metrics> {
        let mut metrics = Metrics::default();
        metrics.add_pipeline(&self.status().await?, &[]);
        Ok(metrics)
    }

    fn pipeline(&self, name: &str) -> Option<Pipeline> {
        self.pipeline.get().filter(|_| name == self.name).cloned()
    }

    async fn check_health(&self) -> Result<()> {
        anyhow::ensure!(
            self.status().await?.healthy,
            "a partition makes no progress, for no known cause"
        );
        Ok(())
    }

    async fn check_readiness(&self) -> Result<()> {
        anyhow::ensure!(
            self.status().await?.ready,
            "not a working member of the consumer group"
        );
        Ok(())
    }
}
