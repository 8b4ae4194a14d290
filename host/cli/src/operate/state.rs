//! `wasmill state`: what a pipeline has stored.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use indicatif::HumanDuration;
use serde_json::json;
use wasmill_record::{Named, now_ms};
use wasmill_runtime::look_up_state;

use super::Target;
use crate::playground::show;
use crate::terminal::say;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Shows a key's committed values, read from the changelog
    Get(Get),
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  wasmill state get c-17 orders/wasmill.toml
  wasmill state get c-17 orders --tenant acme")]
pub struct Get {
    /// The key, as text
    key: String,
    #[command(flatten)]
    target: Target,
    /// KEY is in Base64
    #[arg(long)]
    base64: bool,
    /// The input topic, if the pipeline reads several
    #[arg(long)]
    topic: Option<String>,
    /// Read only this partition's changelog [default: all]
    #[arg(long)]
    partition: Option<i32>,
    /// Print a JSON object for each value
    #[arg(long)]
    json: bool,
}

pub async fn run(Command::Get(args): Command) -> Result<()> {
    let (manifest, _) = args.target.load().await?;
    let key = match args.base64 {
        true => (BASE64_STANDARD.decode(&args.key)).context("the key is not Base64")?,
        false => args.key.into_bytes(),
    };
    let found = look_up_state(&manifest, args.topic.as_deref(), args.partition, &key).await?;
    if found.is_empty() && !args.json {
        say!("The key has no state.");
    }
    for (partition, values) in found {
        if !args.json {
            say!("partition {partition}");
        }
        for named in values.iter() {
            match args.json {
                true => say!("{}", to_json(partition, named)),
                false => say!("  {}", describe(named)),
            }
        }
    }
    Ok(())
}

fn describe(named: Named) -> String {
    let left = |at: u64| HumanDuration(Duration::from_millis(at.saturating_sub(now_ms())));
    let expiry = (named.expires_ms).map(|at| format!("  (expires in {})", left(at)));
    let (name, value) = (show(Some(named.name.as_bytes())), show(Some(named.value)));
    format!("{name}  {value}{}", expiry.unwrap_or_default())
}

/// A value is spelt as in a test case.
fn to_json(partition: i32, named: Named) -> serde_json::Value {
    let value = match str::from_utf8(named.value) {
        Ok(text) => json!(text),
        Err(_) => json!({"base64": BASE64_STANDARD.encode(named.value)}),
    };
    let (name, expires_ms) = (named.name, named.expires_ms);
    json!({"partition": partition, "name": name, "value": value, "expires_ms": expires_ms})
}
