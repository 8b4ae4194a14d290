//! Serves metrics, health and status over HTTP.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;
use axum::{Json, Router};
use tokio::net::TcpListener;

use crate::{Pipeline, Status, metrics};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Answers from the moment it is bound: alive, but not ready, until it is shown a pipeline.
#[derive(Clone)]
pub struct Server {
    address: SocketAddr,
    name: String,
    pipeline: Arc<OnceLock<Pipeline>>,
}

type Reply<T> = Result<T, (StatusCode, String)>;

impl Server {
    /// `name` is that of the pipeline to come.
    pub async fn bind(address: &str, name: &str) -> Result<Self> {
        let context =
            || format!("cannot listen on {address}; give a free address such as 127.0.0.1:9464");
        let listener = TcpListener::bind(address).await.with_context(context)?;
        let server = Self {
            address: listener.local_addr()?,
            name: name.to_owned(),
            pipeline: Arc::default(),
        };
        let routes = Router::new()
            .route("/", get(async || Redirect::temporary("/status")))
            .route(
                "/status",
                get(async |State(server): State<Self>| server.status().await.map(Json)),
            )
            .route("/metrics", get(serve_metrics))
            .route("/healthz", get(serve_health))
            .route("/readyz", get(serve_readiness));
        tokio::spawn(axum::serve(listener, routes.with_state(server.clone())).into_future());
        Ok(server)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn show(&self, pipeline: &Pipeline) {
        self.pipeline.get_or_init(|| pipeline.clone());
    }

    async fn status(&self) -> Reply<Status> {
        match self.pipeline.get() {
            Some(pipeline) => pipeline.status().await.map_err(unavailable),
            None => Ok(Status {
                name: self.name.clone(),
                healthy: true,
                ..Status::default()
            }),
        }
    }
}

async fn serve_metrics(State(server): State<Server>) -> Reply<impl IntoResponse> {
    Ok((
        [(CONTENT_TYPE, OPEN_METRICS)],
        metrics::encode(&server.status().await?),
    ))
}

async fn serve_health(State(server): State<Server>) -> Reply<&'static str> {
    if !server.status().await?.healthy {
        return Err(unavailable(
            "a partition makes no progress, for no known cause",
        ));
    }
    Ok("ok\n")
}

async fn serve_readiness(State(server): State<Server>) -> Reply<&'static str> {
    match server.status().await?.ready {
        true => Ok("ok\n"),
        false => Err(unavailable("not a working member of the consumer group")),
    }
}

fn unavailable(reason: impl std::fmt::Display) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n"))
}
