//! Where the log goes, and in what form.

use std::io::IsTerminal;

use tracing::{Level, Metadata};
use tracing_subscriber::filter::{LevelFilter, Targets, filter_fn};
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, Layer, Registry};
use wasmill_fleet::Logs;

use crate::progress::Progress;

/// Libraries that log as errors what wasmill reports in its own words.
const MUTED: [&str; 2] = ["rdkafka::client", "rustls_platform_verifier"];

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    /// One JSON object a line
    Json,
}

pub fn start(format: Format, default_level: &str, progress: Progress) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| default_level.into());
    let filter = MUTED.iter().fold(filter, |filter, target| {
        filter.add_directive(format!("{target}=off").parse().expect("it is a directive"))
    });
    let logger = logger(format, move || progress.clone());
    tracing_subscriber::registry()
        .with(logger)
        .with(filter)
        .init();
}

/// Also copies tenants' lines to the returned logs, in which `RUST_LOG` has no say.
pub fn start_for_tenants(format: Format) -> Logs {
    let chosen = std::env::var("RUST_LOG")
        .ok()
        .and_then(|text| text.parse().ok());
    let chosen: Targets = chosen.unwrap_or(Targets::new().with_default(Level::INFO));
    let chosen = chosen.with_targets(MUTED.map(|target| (target, LevelFilter::OFF)));
    let shown = move |line: &Metadata<'_>| chosen.would_enable(line.target(), line.level());
    // The writer filters, not the layer: with a filter for each layer, a library's `enabled!`
    // makes one of them miss the thread's next line or span.
    let logger = logger(format, std::io::stderr.with_filter(shown.clone()));
    let wanted = filter_fn(move |line| Logs::takes(line) || shown(line));
    let tenants = Logs::default();
    let registry = tracing_subscriber::registry().with(logger);
    registry.with(tenants.clone()).with(wanted).init();
    tenants
}

fn logger(
    format: Format,
    writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
) -> Box<dyn Layer<Registry> + Send + Sync> {
    let logger = tracing_subscriber::fmt::layer().with_writer(writer);
    match format {
        Format::Text => logger
            .with_target(false)
            .with_ansi(std::io::stderr().is_terminal())
            .boxed(),
        Format::Json => logger
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .boxed(),
    }
}

/// Escapes what a terminal would obey, and keeps the lines.
pub fn printable(text: &str) -> String {
    let show = |c: char| match c.is_control() && c != '\n' {
        true => c.escape_default().to_string(),
        false => c.to_string(),
    };
    text.chars().map(show).collect()
}
