//! The pipeline's settings, log and metrics.

use crate::bindings::wasmill::handler as imports;

/// A value from the manifest's `[config]` table.
pub fn config(name: &str) -> Option<String> {
    imports::config::get(name)
}

/// A value from the manifest's `[secrets]` table.
pub fn secret(name: &str) -> Option<String> {
    imports::secrets::get(name)
}

/// The host's log, which adds the pipeline and the record to each line.
pub mod log {
    use std::fmt::Display;

    use super::imports::log::{Level, write};

    pub fn debug(message: impl Display) {
        write(Level::Debug, &message.to_string());
    }

    pub fn info(message: impl Display) {
        write(Level::Info, &message.to_string());
    }

    pub fn warn(message: impl Display) {
        write(Level::Warn, &message.to_string());
    }

    pub fn error(message: impl Display) {
        write(Level::Error, &message.to_string());
    }
}

/// Counters and histograms, served as `wasmill_handler_<name>`.
pub mod metrics {
    use super::imports::metrics;

    pub fn count(name: &str, amount: u64, labels: &[(&str, &str)]) {
        metrics::count(name, amount, &owned(labels));
    }

    pub fn observe(name: &str, value: f64, labels: &[(&str, &str)]) {
        metrics::observe(name, value, &owned(labels));
    }

    fn owned(labels: &[(&str, &str)]) -> Vec<metrics::Label> {
        let own = |&(name, value): &(&str, &str)| (name.to_owned(), value.to_owned());
        labels.iter().map(own).collect()
    }
}
