//! `wasmill status`: the broker's view of a pipeline, and what its hosts can add.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Value, json};
use wasmill_runtime::operate::{Overview, Progress};

use super::{Target, age, count, host, operate, or_dash};
use crate::logging::printable;
use crate::terminal::{self, print_table, say};

/// Enough of a member's id to tell it from others.
const SHORT_ID: usize = 8;

#[derive(clap::Args)]
#[command(after_help = "\
The backlog is the lag less what the offset map says is done. Holes are the unfinished records below
the highest finished one. A host that has a WASMILL_TOKEN needs the same variable here.

Examples:
  wasmill status orders/wasmill.toml
  wasmill status --host 127.0.0.1:9464
  wasmill status orders --tenant acme --json")]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// A member's --listen address, to ask what is stuck and why; may be repeated
    #[arg(long = "host", value_name = "ADDR", value_delimiter = ',')]
    hosts: Vec<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// What one host says of the pipeline.
#[derive(Serialize)]
struct Hearsay {
    address: String,
    /// Why it says nothing.
    error: Option<String>,
    /// Whether it has shown keys and error messages.
    contents: bool,
    stalls: Value,
    #[serde(skip)]
    partitions: BTreeMap<(String, i64), Value>,
}

pub async fn run(args: Args) -> Result<()> {
    let (manifest, _) = args.target.load().await?;
    let name = manifest.name.clone();
    let broker = operate(manifest, |operator| {
        let mut overview = operator.overview()?;
        let undated = operator.date(&mut overview.partitions).err();
        Ok((overview, undated))
    });
    let (broker, answers) = tokio::join!(broker, host::ask_all(&args.hosts, "/status", None));
    let hear = |(address, answer)| Hearsay::new(address, answer, &name);
    let hosts: Vec<_> = answers.into_iter().map(hear).collect();
    let (overview, undated) = broker.inspect_err(|_| {
        // With the broker away, only the hosts can tell what waits for what.
        if !args.json {
            explain(&hosts);
        }
    })?;
    if let Some(error) = undated {
        terminal::report(&error.context("some ages are unknown"));
    }
    if args.json {
        say!("{}", to_json(&overview, &hosts));
        return Ok(());
    }
    show(&overview);
    explain(&hosts);
    let is_unused =
        overview.members == 0 && overview.partitions.iter().all(|p| p.committed.is_none());
    if is_unused && args.target.tenant.is_none() {
        say!("\nThis group has no member and no commit. For a pipeline on a fleet, add --tenant.");
    }
    if hosts.is_empty() && overview.members > 0 && total(&overview, |p| p.holes) > 0 {
        say!(
            "\nTo learn why a record is unfinished, add --host with its owner's --listen address."
        );
    }
    Ok(())
}

impl Hearsay {
    fn new(address: String, answer: Result<Value>, name: &str) -> Self {
        let contents = answer.as_ref().is_ok_and(|all| all["contents"] == true);
        let (mut status, error) = match answer.and_then(|all| part(all, name)) {
            Ok(status) => (status, None),
            Err(error) => (json!({}), Some(format!("{error:#}"))),
        };
        let place = |p: &Value| Some((p["topic"].as_str()?.to_owned(), p["partition"].as_i64()?));
        let partitions = items(&status["partitions"]).iter();
        Self {
            partitions: (partitions.filter_map(|p| Some((place(p)?, p.clone())))).collect(),
            stalls: status["stalls"].take(),
            address,
            error,
            contents,
        }
    }
}

/// The pipeline's own part of a host's status.
fn part(all: Value, name: &str) -> Result<Value> {
    let (tenant, own) = name.split_once('.').unwrap_or_default();
    let hosted = &all["tenants"][tenant]["pipelines"][own];
    if let Some(reason) = hosted["failure"]["reason"].as_str()
        && hosted["status"].is_null()
    {
        anyhow::bail!("`{name}` has failed there: {reason}");
    }
    let found = [&all, &hosted["status"]]
        .into_iter()
        .find(|status| status["name"] == name);
    found
        .cloned()
        .with_context(|| format!("it does not run `{name}`"))
}

fn to_json(overview: &Overview, hosts: &[Hearsay]) -> Value {
    let mut all = json!(overview);
    let now_ms = wasmill_record::timestamp();
    for (index, progress) in overview.partitions.iter().enumerate() {
        let place = (progress.topic.clone(), i64::from(progress.partition));
        let told = hosts.iter().find_map(|host| {
            let told = host.partitions.get(&place)?;
            Some(json!({"address": host.address, "oldest": told["oldest"], "stalls": told["stalls"]}))
        });
        let partition = &mut all["partitions"][index];
        partition["host"] = json!(told);
        let age_ms = (progress.oldest_timestamp_ms).map(|then| now_ms.saturating_sub(then).max(0));
        partition["oldest_age_ms"] = json!(age_ms);
    }
    all["lag"] = total(overview, |p| p.lag).into();
    all["backlog"] = total(overview, |p| p.backlog).into();
    all["hosts"] = json!(hosts);
    all
}

fn total(overview: &Overview, figure: fn(&Progress) -> i64) -> i64 {
    overview.partitions.iter().map(figure).sum()
}

fn show(overview: &Overview) {
    let Overview { name, members, .. } = overview;
    let [backlog, lag] =
        [|p: &Progress| p.backlog, |p: &Progress| p.lag].map(|f| total(overview, f));
    let (backlog, lag) = (count(backlog), count(lag));
    say!("{name}: {members} member(s), backlog {backlog}, lag {lag}\n");
    let row = |p: &Progress| {
        let owner = p.owner.as_ref().map(|owner| {
            let tail = owner.member.len().saturating_sub(SHORT_ID);
            format!(
                "{} {}",
                owner.host,
                owner.member.get(tail..).unwrap_or_default()
            )
        });
        let oldest = match (p.oldest_offset, p.oldest_timestamp_ms) {
            (None, _) => "-".into(),
            (Some(offset), None) => format!("offset {offset}"),
            (Some(offset), Some(time)) => format!("offset {offset}, {} old", age(time)),
        };
        vec![
            p.name().to_string(),
            or_dash(owner),
            or_dash(p.committed),
            p.log_end.to_string(),
            count(p.lag),
            count(p.backlog),
            count(p.holes),
            oldest,
        ]
    };
    let header = "PARTITION,OWNER,COMMITTED,LOG END,LAG,BACKLOG,HOLES,OLDEST UNFINISHED";
    print_table(header, overview.partitions.iter().map(row));
    super::offsets::show_notes(overview);
}

fn explain(hosts: &[Hearsay]) {
    for host in hosts {
        let mut lines = Vec::new();
        let mut stalls = Vec::from_iter(items(&host.stalls));
        for ((topic, index), told) in &host.partitions {
            stalls.extend(items(&told["stalls"]));
            let oldest = &told["oldest"];
            if oldest["attempts"].as_u64() > Some(0) || oldest["error"].is_object() {
                lines.push(format!("{topic}[{index}] {}", describe(oldest)));
            } else if let Some(phase @ ("running" | "writing")) = oldest["phase"].as_str() {
                let (offset, key) = (&oldest["offset"], key(oldest));
                lines.push(format!("{topic}[{index}] offset {offset}{key}: {phase}"));
            }
        }
        let (mut seen, mut hints) = (BTreeSet::new(), BTreeSet::new());
        for stall in stalls {
            let line = format!("{}: {}", text(&stall["reason"]), text(&stall["detail"]));
            lines.extend(seen.insert(line.clone()).then_some(line));
            hints.extend(hint(text(&stall["reason"])));
        }
        match &host.error {
            Some(error) => lines.push(format!("cannot be asked: {error}")),
            None if lines.is_empty() => lines.push("nothing is stuck".into()),
            None if !host.contents => lines.push(
                "keys and errors are withheld: set WASMILL_TOKEN, or ask over loopback".into(),
            ),
            None => {}
        }
        say!("\nhost {}", printable(&host.address));
        for line in lines.iter().map(String::as_str).chain(hints) {
            // Indented, so that no record's text can pass for another line.
            say!("  {}", printable(line).replace('\n', "\n      "));
        }
    }
}

fn describe(oldest: &Value) -> String {
    let (offset, attempts, error) = (&oldest["offset"], &oldest["attempts"], &oldest["error"]);
    let (key, phase) = (key(oldest), text(&oldest["phase"]));
    let mut line = format!("offset {offset}{key}: {phase}, {attempts} attempt(s) spent");
    if error.is_object() {
        line += &format!("\n{}: {}", text(&error["cause"]), text(&error["message"]));
    }
    line.trim_end_matches([':', ' ', '\n']).to_owned()
}

fn key(oldest: &Value) -> String {
    (oldest["key"].as_str()).map_or(String::new(), |key| format!(", key \"{key}\""))
}

fn hint(reason: &str) -> Option<&'static str> {
    match reason {
        "blocked-key" | "retrying" | "full-map" => Some(
            "-> once the cause is mended, `wasmill stuck retry`; to give a record up, `wasmill stuck dead-letter`",
        ),
        "hold" => Some(
            "-> a hold ends with the first success; if the records are to blame, `wasmill stuck end-hold`",
        ),
        _ => None,
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
