//! The commands that show a tenant's pipelines. All that they print may be a tenant's own text.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use indicatif::HumanCount;
use serde::Serialize;
use wasmill_fleet::{Client, Entry, LogLine, Standing, Timeline};

use super::{Common, Target};
use crate::logging::printable;
use crate::terminal::{self, print_table, say};

/// Enough of a digest to tell it from others.
const SHORT_DIGEST: usize = "sha256:".len() + 12;

#[derive(clap::Args)]
pub struct List {
    /// A file whose [kafka] table says how to reach the cluster [default: wasmill.toml]
    #[arg(value_name = "MANIFEST")]
    file: Option<PathBuf>,
    /// The same, as the other commands take it
    #[arg(long, value_name = "FILE", conflicts_with = "file")]
    manifest: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

#[derive(Serialize)]
struct Listed<'a> {
    pipeline: &'a str,
    version: Option<u64>,
    /// The worst on any host.
    state: String,
    /// Why the newest version does not run.
    reason: Option<String>,
    hosts: BTreeMap<&'a str, &'a Standing>,
}

impl List {
    pub async fn run(self) -> Result<()> {
        let manifest = self.file.or(self.manifest);
        let (client, _) = self.common.connect(manifest.as_deref()).await?;
        let pipelines = client.catalog().pipelines();
        let listed: Vec<_> = (pipelines.iter())
            .filter(|(_, timeline)| !timeline.is_deleted())
            .map(|(name, timeline)| Listed::new(name, timeline, &client))
            .collect();
        if self.common.json {
            say!("{}", serde_json::to_string(&listed)?);
        } else if listed.is_empty() {
            say!("{} has no pipelines", self.common.tenant);
        } else {
            let header = "PIPELINE,VERSION,STATE,HOSTS,DONE,DEAD LETTERS,NOTE";
            print_table(header, listed.iter().map(Listed::row));
        }
        Ok(())
    }
}

impl<'a> Listed<'a> {
    fn new(pipeline: &'a str, timeline: &Timeline, client: &'a Client) -> Self {
        let hosts: BTreeMap<_, _> = (client.hosts())
            .filter_map(|report| Some((&*report.host, report.pipelines.get(pipeline)?)))
            .collect();
        let failure = hosts.values().find_map(|s| s.failure.as_ref());
        let marked = timeline.versions.last().and_then(|e| e.bad.as_ref());
        let marked = marked.map(|bad| format!("version {} is bad: {}", bad.number, bad.reason));
        let version = timeline.current().map(|entry| entry.version.number);
        let state = match (hosts.values().map(|s| s.state).max(), version) {
            (Some(worst), _) => worst.to_string(),
            (None, Some(_)) => "unserved".into(),
            (None, None) => timeline.state().into(),
        };
        Self {
            pipeline,
            version,
            state,
            reason: failure.map(|failure| failure.reason.clone()).or(marked),
            hosts,
        }
    }

    fn row(&self) -> Vec<String> {
        let standings = || self.hosts.values();
        let sum = |count: fn(&Standing) -> u64| HumanCount(standings().map(|s| count(s)).sum());
        let has_it = standings().filter(|s| s.version.is_some() && s.version == self.version);
        let cause = || standings().find_map(|s| s.causes.first().cloned());
        vec![
            self.pipeline.into(),
            self.version.map_or("-".into(), |n| n.to_string()),
            self.state.clone(),
            format!("{}/{}", has_it.count(), self.hosts.len()),
            sum(|standing| standing.done).to_string(),
            sum(|standing| standing.dead_letters).to_string(),
            self.reason.clone().or_else(cause).unwrap_or_default(),
        ]
    }
}

#[derive(Serialize)]
struct Past<'a> {
    version: u64,
    time: String,
    /// `current`, `bad`, `replaced` or `deleted`.
    state: &'static str,
    component: Option<&'a str>,
    rollback_to: Option<u64>,
    /// Why it is bad, and which host found it so.
    reason: Option<&'a str>,
    host: Option<&'a str>,
    manifest: Option<&'a str>,
}

pub async fn history(target: Target) -> Result<()> {
    let (client, name) = target.connect().await?;
    let timeline = client.timeline(&name)?;
    let current = timeline.current().map(|entry| entry.version.number);
    let versions = timeline.versions.iter();
    let past: Vec<_> = versions.map(|entry| Past::new(entry, current)).collect();
    match target.common.json {
        true => say!("{}", serde_json::to_string(&past)?),
        false => print_table(
            "VERSION,TIME,STATE,COMPONENT,NOTE",
            past.iter().map(Past::row),
        ),
    }
    Ok(())
}

impl<'a> Past<'a> {
    fn new(entry: &'a Entry, current: Option<u64>) -> Self {
        let (release, bad) = (entry.release(), entry.bad.as_ref());
        let latest_ms = 253_402_300_799_000;
        let time = UNIX_EPOCH + Duration::from_millis(entry.time_ms.clamp(0, latest_ms) as u64);
        Self {
            version: entry.version.number,
            time: humantime::format_rfc3339_seconds(time).to_string(),
            state: match (release, bad) {
                (None, _) => "deleted",
                (_, Some(_)) => "bad",
                _ if current == Some(entry.version.number) => "current",
                _ => "replaced",
            },
            component: release.map(|release| &*release.component.digest),
            rollback_to: entry.version.copy_of,
            reason: bad.map(|bad| &*bad.reason),
            host: bad.map(|bad| &*bad.host),
            manifest: release.map(|release| &*release.manifest),
        }
    }

    fn row(&self) -> Vec<String> {
        let rollback = self.rollback_to.map(|to| format!("rollback to {to}"));
        let failure = (self.host.zip(self.reason)).map(|(host, why)| format!("on {host}: {why}"));
        vec![
            self.version.to_string(),
            self.time.clone(),
            self.state.into(),
            self.component.map_or("-", |d| &d[..SHORT_DIGEST]).into(),
            Vec::from_iter(rollback.into_iter().chain(failure)).join("; "),
        ]
    }
}

#[derive(clap::Args)]
#[command(mut_arg("pipeline", |arg| arg.help(
    "A pipeline's name, or the path of its manifest or folder [default: all of the tenant's]"
)))]
pub struct Logs {
    #[command(flatten)]
    target: Target,
    /// Go on showing lines as they come
    #[arg(long, short)]
    follow: bool,
    /// How far back to begin
    #[arg(long, default_value = "1h", value_parser = humantime::parse_duration)]
    since: Duration,
}

impl Logs {
    pub async fn run(self) -> Result<()> {
        let (client, name) = self.target.connect_loosely().await?;
        let only = name.filter(|_| self.target.pipeline.is_some());
        if let Some(name) = &only {
            client.timeline(name)?;
        }
        // A line about the tenant as a whole concerns each of its pipelines.
        let show = |line: LogLine| match (&only, &line.pipeline) {
            (Some(only), Some(other)) if only != other => {}
            _ if self.target.common.json => say!("{}", serde_json::json!(line)),
            _ => say!("{}", describe(&line)),
        };
        tokio::select! {
            result = client.logs(self.since, self.follow, show) => result,
            () = terminal::lost() => Ok(()),
        }
    }
}

fn describe(line: &LogLine) -> String {
    let LogLine {
        time,
        host,
        level,
        message,
        ..
    } = line;
    let pipeline = line.pipeline.as_deref().unwrap_or("-");
    let mut text = format!("{time} {level:>5} {host} {pipeline}: {message}");
    for (name, value) in &line.fields {
        text += &format!(" {name}={value}");
    }
    // Indented, so that no message can pass for another line.
    printable(&text).replace('\n', "\n    ")
}
