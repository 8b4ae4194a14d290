//! Asks a running host, at its `--listen` address.

use std::env;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;

const TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_ANSWER: usize = 256 << 20;

/// Asks all the hosts at once, and returns their answers in the same order. A body makes it a POST.
pub async fn ask_all<T: DeserializeOwned + Send + 'static>(
    hosts: &[String],
    path: &str,
    body: Option<Vec<u8>>,
) -> Vec<(String, Result<T>)> {
    let mut asking = JoinSet::new();
    for (index, host) in hosts.iter().cloned().enumerate() {
        let (path, body) = (path.to_owned(), body.clone());
        asking.spawn(async move {
            let answer = tokio::time::timeout(TIMEOUT, ask(&host, &path, body)).await;
            let answer = answer.unwrap_or_else(|_| Err(anyhow!("no answer within {TIMEOUT:?}")));
            (index, host, answer)
        });
    }
    let mut answers = asking.join_all().await;
    answers.sort_by_key(|(index, ..)| *index);
    let answers = answers.into_iter();
    answers.map(|(_, host, answer)| (host, answer)).collect()
}

async fn ask<T: DeserializeOwned>(host: &str, path: &str, body: Option<Vec<u8>>) -> Result<T> {
    let address = host.trim_start_matches("http://").trim_end_matches('/');
    let advice = "give the host's --listen address, such as 127.0.0.1:9464";
    ensure!(!address.contains('/'), "{advice}");
    let client = wasmill_io::http::client(false).no_proxy().build()?;
    let url = format!("http://{address}{path}");
    let mut request = match body {
        Some(body) => (client.post(url).body(body)).header("content-type", "application/json"),
        None => client.get(url),
    };
    if let Ok(token) = env::var("WASMILL_TOKEN") {
        request = request.bearer_auth(token.trim());
    }
    let request = request.build();
    let request = request.with_context(|| format!("{advice}, and a WASMILL_TOKEN of one line"))?;
    let (mut answer, mut body) = (client.execute(request).await?, Vec::new());
    while let Some(chunk) = answer.chunk().await? {
        body.extend_from_slice(&chunk);
        ensure!(
            body.len() <= LONGEST_ANSWER,
            "the answer is too long to be wasmill's"
        );
    }
    ensure!(
        answer.status().is_success(),
        "{}: {:.500}",
        answer.status(),
        String::from_utf8_lossy(&body).trim()
    );
    serde_json::from_slice(&body).context("the answer is not wasmill's")
}
