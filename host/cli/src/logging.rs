//! Where the log goes, and in what form.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

use crate::progress::Progress;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    /// One JSON object a line
    Json,
}

pub fn start(format: Format, default_level: &str, progress: Progress) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| default_level.into());
    let logger = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(move || progress.clone());
    match format {
        Format::Text => logger
            .with_target(false)
            .with_ansi(std::io::stderr().is_terminal())
            .init(),
        Format::Json => logger
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .init(),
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
