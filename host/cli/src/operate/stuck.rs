//! `wasmill stuck`: orders for a running pipeline.

use anyhow::{Context, Result, bail, ensure};
use wasmill_runtime::Manifest;
use wasmill_runtime::orders::{Choice, Obeyed, Order};

use super::{Target, host};
use crate::logging::printable;
use crate::terminal::{self, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Calls stuck records now; one that has blocked its key gets all its attempts back
    #[command(after_help = "Example:\n  wasmill stuck retry --host 127.0.0.1:9464 --key c-17")]
    Retry(Records),
    /// Sends stuck records to the dead letters, so that their keys go on
    #[command(
        after_help = "Example:\n  wasmill stuck dead-letter --host 127.0.0.1:9464 --partition 3 --offset 1200"
    )]
    DeadLetter(Records),
    /// Ends a hold, so that the records which have failed spend their attempts
    #[command(after_help = "Example:\n  wasmill stuck end-hold --host 127.0.0.1:9464")]
    EndHold(Members),
}

#[derive(clap::Args)]
pub struct Members {
    #[command(flatten)]
    target: Target,
    /// A member's --listen address; may be repeated. If it has a WASMILL_TOKEN, set the same here
    #[arg(
        long = "host",
        value_name = "ADDR",
        value_delimiter = ',',
        required = true
    )]
    hosts: Vec<String>,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).args(["key", "offset", "all"]))]
pub struct Records {
    #[command(flatten)]
    members: Members,
    /// The record that holds up this key
    #[arg(long)]
    key: Option<String>,
    /// The record at this offset
    #[arg(long, requires = "partition")]
    offset: Option<i64>,
    /// The partition of --offset
    #[arg(long, requires = "offset", conflicts_with_all = ["key", "all"])]
    partition: Option<i32>,
    /// The topic of --offset, if the pipeline reads several
    #[arg(long, requires = "offset", conflicts_with_all = ["key", "all"])]
    topic: Option<String>,
    /// Every record that has failed and is unfinished
    #[arg(long)]
    all: bool,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let (Self::Retry(Records { members, .. })
        | Self::DeadLetter(Records { members, .. })
        | Self::EndHold(members)) = &self;
        let (manifest, _) = members.target.load().await?;
        let order = match &self {
            Self::Retry(records) => Order::Retry(records.choice(&manifest)?),
            Self::DeadLetter(records) => Order::DeadLetter(records.choice(&manifest)?),
            Self::EndHold(_) => Order::EndHold,
        };
        let path = format!("/pipelines/{}/orders", manifest.name);
        let body = serde_json::to_vec(&order)?;
        let (mut has_effect, mut unheard) = (false, 0);
        for (address, answer) in host::ask_all::<Obeyed>(&members.hosts, &path, Some(body)).await {
            match answer {
                Ok(obeyed) => has_effect |= show(&order, &obeyed, &address),
                Err(error) => {
                    unheard += 1;
                    terminal::report(&error.context(format!("the host {address}")));
                }
            }
        }
        ensure!(unheard == 0, "{unheard} host(s) did not confirm the order");
        match order {
            _ if has_effect => Ok(()),
            Order::EndHold => bail!("the pipeline is in no hold there"),
            _ => bail!(
                "no such record is stuck there: it has not failed, is finished, or is another member's. `wasmill status` shows each partition's owner"
            ),
        }
    }
}

impl Records {
    fn choice(&self, manifest: &Manifest) -> Result<Choice> {
        let Some((partition, offset)) = self.partition.zip(self.offset) else {
            return Ok(self.key.clone().map_or(Choice::All, Choice::Key));
        };
        let only = match &manifest.input.topics[..] {
            [only] if !only.starts_with('^') => Some(only.clone()),
            _ => None,
        };
        let topic = self.topic.clone().or(only);
        Ok(Choice::Record {
            topic: topic.context("the pipeline reads several topics: add --topic")?,
            partition,
            offset,
        })
    }
}

/// Returns whether the order had any effect.
fn show(order: &Order, obeyed: &Obeyed, address: &str) -> bool {
    for record in &obeyed.records {
        let effect = match (order, record.running) {
            (Order::DeadLetter(_), false) => "goes to the dead letters",
            (Order::DeadLetter(_), true) => "is running, and goes to the dead letters if it fails",
            (_, false) => "is retried",
            (_, true) => "is running already",
        };
        let topic = printable(&record.topic);
        say!(
            "{topic}[{}] offset {} {effect}",
            record.partition,
            record.offset
        );
    }
    if obeyed.hold_ended {
        say!("the hold on {address} has ended");
    }
    obeyed.hold_ended || !obeyed.records.is_empty()
}
