//! Serves metrics, health and status over HTTP, for one pipeline or for a host of many.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;
use tokio::net::TcpListener;
use tracing::info;

use crate::{Metrics, Pipeline, Status};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// What a server tells of. Each error is answered with a 503 that gives it.
pub trait Subject: Clone + Send + Sync + 'static {
    type Status: Serialize + Send;

    fn status(&self) -> impl Future<Output = Result<Self::Status>> + Send;
    fn metrics(&self) -> impl Future<Output = Result<Metrics>> + Send;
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
    let routes = Router::new()
        .route("/", get(async || Redirect::temporary("/status")))
        .route("/status", get(serve_status::<S>))
        .route("/metrics", get(serve_metrics::<S>))
        .route("/healthz", get(serve_health::<S>))
        .route("/readyz", get(serve_readiness::<S>));
    tokio::spawn(axum::serve(listener, routes.with_state(subject)).into_future());
    info!(%address, "listening");
    Ok(address)
}

async fn serve_status<S: Subject>(State(subject): State<S>) -> Reply<Json<S::Status>> {
    subject.status().await.map(Json).map_err(unavailable)
}

async fn serve_metrics<S: Subject>(State(subject): State<S>) -> Reply<impl IntoResponse> {
    let metrics = subject.metrics().await.map_err(unavailable)?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], metrics.to_string()))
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

    async fn metrics(&self) -> Result<Metrics> {
        let mut metrics = Metrics::default();
        metrics.add_pipeline(&self.status().await?, &[]);
        Ok(metrics)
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
