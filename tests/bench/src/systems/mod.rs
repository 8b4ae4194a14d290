//! The systems that are timed, each with a driver that starts it and the settings that suit it.

mod bento;
mod jvm;
mod relay;
mod wasmill;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::Value;
use wasmill_cluster::drivers;
use wasmill_e2e::Pipeline;

pub use self::bento::BENTO;
pub use self::jvm::{KAFKA_STREAMS, PARALLEL_CONSUMER};
pub use self::relay::RELAY;
pub use self::wasmill::{WASMILL, WASMILL_EXACTLY_ONCE};
use crate::job::Job;
use crate::workload::{Case, Settings};

pub struct System {
    pub name: &'static str,
    /// Builds what the case needs, unless that has been done.
    pub prepare: fn(&Case) -> Result<()>,
    pub tuning: fn(Job) -> Tuning,
    /// A process that does the job until it is killed.
    pub command: fn(Stage) -> Command,
    /// For how many windows it must work before it is timed.
    pub warm_up_windows: u32,
    pub keeps_order: bool,
}

type Tuning = Vec<(&'static str, &'static str)>;

/// What a system is started on.
pub struct Stage<'a> {
    pub case: &'a Case,
    pub settings: Settings,
    /// The topics, the group and a folder; for wasmill, the manifest too.
    pub pipeline: &'a mut Pipeline,
    /// The origin of the HTTP service, if the job calls one.
    pub service: Option<String>,
    pub java: &'a Path,
}

impl Stage<'_> {
    /// The settings, for a driver that takes them as text.
    fn texts(&self) -> impl Iterator<Item = (&str, String)> {
        self.settings.iter().map(|(name, value)| match value {
            Value::String(text) => (name.as_str(), text.clone()),
            other => (name.as_str(), other.to_string()),
        })
    }
}

pub fn names() -> [&'static str; 6] {
    let all = [
        &WASMILL,
        &WASMILL_EXACTLY_ONCE,
        &RELAY,
        &KAFKA_STREAMS,
        &PARALLEL_CONSUMER,
        &BENTO,
    ];
    all.map(|system| system.name)
}

/// The Java compiler's warnings are errors, so building those drivers lints them.
pub fn lint() -> Result<()> {
    bento::lint()?;
    jvm::build().map(drop)
}

fn sources(peer: &str) -> PathBuf {
    (Path::new(env!("CARGO_MANIFEST_DIR")).join("peers")).join(peer)
}

/// A folder in the user's cache with a copy of these sources, and what `make` made of them.
fn built(peer: &str, files: &[&str], make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let files = Vec::from_iter(files.iter().map(|file| sources(peer).join(file)));
    drivers::built(&format!("bench-{peer}"), &files, make)
}
