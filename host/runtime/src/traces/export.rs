//! Sends spans to a collector, as the standard `OTEL_*` variables say.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use opentelemetry::trace::TracerProvider;
use opentelemetry::{InstrumentationScope, Key};
use opentelemetry_otlp::{OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, SpanData, SpanExporter};
use reqwest::blocking::{Client, ClientBuilder};
use tracing::{info, warn};

/// How long an exit waits for a collector to take the last spans.
const FLUSH_DEADLINE: Duration = Duration::from_secs(1);

/// A process's way to its collector. Spans wait in a bounded queue, which a thread of its own
/// empties, and those that find it full are dropped. Dropping this sends the last ones.
pub struct Traces {
    provider: SdkTracerProvider,
    is_away: Arc<AtomicBool>,
}

impl Traces {
    /// Gives nothing unless the environment asks for traces. `service` is the name to go by if it
    /// sets none.
    pub fn from_env(service: &str) -> Result<Option<Self>> {
        if !is_wanted()? {
            return Ok(None);
        }
        // A blocking client may not be made on an executor's thread.
        let client = thread::spawn(client).join().expect("it does not panic");
        let client = client.context("cannot make the client that exports traces")?;
        let otlp = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .with_http_client(client)
            .build()
            .context("cannot export traces; check the OTEL_EXPORTER_OTLP_* variables")?;
        let is_away = Arc::<AtomicBool>::default();
        let provider = SdkTracerProvider::builder()
            .with_resource(resource(service))
            .with_batch_exporter(Exporter {
                otlp,
                is_away: is_away.clone(),
            })
            .build();
        Ok(Some(Self { provider, is_away }))
    }

    pub(crate) fn tracer(&self) -> SdkTracer {
        let scope =
            InstrumentationScope::builder("wasmill").with_version(env!("CARGO_PKG_VERSION"));
        self.provider.tracer_with_scope(scope.build())
    }
}

impl Drop for Traces {
    fn drop(&mut self) {
        let patience = match self.is_away.load(Relaxed) {
            true => Duration::ZERO,
            false => FLUSH_DEADLINE,
        };
        _ = self.provider.shutdown_with_timeout(patience);
    }
}

/// Refuses what the exporter would pass over in silence, and then export nothing.
fn is_wanted() -> Result<bool> {
    let is = |value: &str, word| value.eq_ignore_ascii_case(word);
    if variable("OTEL_SDK_DISABLED").is_some_and(|value| is(&value, "true")) {
        return Ok(false);
    }
    let endpoint = otlp_variable("ENDPOINT");
    match variable("OTEL_TRACES_EXPORTER") {
        None if endpoint.is_none() => return Ok(false),
        Some(name) if is(&name, "none") => return Ok(false),
        Some(name) if !is(&name, "otlp") => {
            bail!("OTEL_TRACES_EXPORTER is {name:?}; set it to `otlp`, or to `none` for no traces")
        }
        _ => {}
    }
    if let Some((name, url)) = endpoint {
        let is_http = |url: reqwest::Url| matches!(url.scheme(), "http" | "https");
        // The URL is not repeated, as it may hold a password.
        ensure!(
            url.parse().is_ok_and(is_http) && url.parse::<http::Uri>().is_ok(),
            "{name} is not a URL; write it as http://host:4318 or https://host:4318"
        );
    }
    if let Some((name, protocol)) = otlp_variable("PROTOCOL") {
        ensure!(
            is(&protocol, "http/protobuf"),
            "{name} is {protocol:?}; set it to `http/protobuf`, which collectors take on port 4318"
        );
    }
    Ok(true)
}

/// The exporter's own client would not start on a system with no certificate authorities.
fn client() -> Result<Client> {
    let is_https = |(_, url): (String, String)| url.to_ascii_lowercase().starts_with("https:");
    let is_https = otlp_variable("ENDPOINT").is_some_and(is_https);
    let mut client = wasmill_io::http::client(is_https);
    if let Some((name, path)) = otlp_variable("CERTIFICATE").filter(|_| is_https) {
        let read = || wasmill_io::http::authorities(&fs::read(&path)?);
        let authorities = read().with_context(|| format!("cannot use {path}; check {name}"))?;
        client = client.tls_certs_only(authorities);
    }
    let millis = otlp_variable("TIMEOUT").and_then(|(_, millis)| millis.parse().ok());
    let timeout = millis.map_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, Duration::from_millis);
    Ok(ClientBuilder::from(client).timeout(timeout).build()?)
}

/// The name and value of the variable for traces, or else of the one for all signals.
fn otlp_variable(setting: &str) -> Option<(String, String)> {
    ["TRACES_", ""].into_iter().find_map(|signal| {
        let name = format!("OTEL_EXPORTER_OTLP_{signal}{setting}");
        variable(&name).map(|value| (name, value))
    })
}

/// To OpenTelemetry, an empty variable is an unset one.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn resource(service: &str) -> Resource {
    let listed = || {
        let name = Resource::builder().build().get(&Key::new("service.name"))?;
        Some(name.to_string()).filter(|name| !name.starts_with("unknown_service"))
    };
    let name = variable("OTEL_SERVICE_NAME").or_else(listed);
    Resource::builder()
        .with_service_name(name.unwrap_or_else(|| service.to_owned()))
        .build()
}

/// Logs when the collector goes and when it is back.
#[derive(Debug)]
struct Exporter {
    otlp: opentelemetry_otlp::SpanExporter,
    is_away: Arc<AtomicBool>,
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.otlp.export(batch).await;
        match (&result, self.is_away.swap(result.is_err(), Relaxed)) {
            (Err(error), false) => warn!(reason = %error, "the collector takes no spans"),
            (Ok(()), true) => info!("the collector takes spans again"),
            _ => {}
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}
