//! The one route that changes something.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;

use super::{Access, Reply, Subject};
use crate::orders::{Obeyed, Order};

pub const PATH: &str = "/pipelines/{name}/orders";

/// Besides being trusted, a request must say that it is JSON, which no web page of another origin
/// can do without a preflight, and that is never allowed.
pub async fn serve<S: Subject>(
    State(subject): State<S>,
    Path(name): Path<String>,
    access: Access,
    Json(order): Json<Order>,
) -> Reply<Json<Obeyed>> {
    access.require()?;
    let unknown = || (StatusCode::NOT_FOUND, format!("it does not run {name:?}\n"));
    let obeyed = subject
        .pipeline(&name)
        .ok_or_else(unknown)?
        .order(order)
        .await;
    obeyed
        .map(Json)
        .map_err(|error| (StatusCode::CONFLICT, format!("{error}\n")))
}
