//! Looks at a pipeline and puts it right, through the broker alone.

mod letter;
mod letters;
mod overtaken;
mod progress;
mod receipts;
mod replay;
mod requeue;
mod reset;

use std::ops::{ControlFlow, Range};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime::Handle;
use wasmill_core::{Offset, OnFailure, Partition};
use wasmill_kafka::{Admin, Cluster, Member, Reader, Settings, TopicAdmin, Writer, WriterOptions};
use wasmill_record::Record;

use crate::cluster::audit::audit;
use crate::cluster::{check_topics, input_partitions};
use crate::{Finding, Login, Manifest, Severity};
pub use letter::{Letter, LetterId};
pub use letters::Filter;
pub use overtaken::Overtaken;
pub use progress::{Overview, Owner, Progress};
pub use replay::{Chosen, Outcome, Replay};
pub use reset::{Destination, Move, Reset};

/// How long a read may bring nothing.
const PATIENCE: Duration = Duration::from_secs(20);

/// Its methods block. They must be called on a blocking thread of a tokio runtime.
pub struct Operator {
    manifest: Manifest,
    settings: Settings,
    admin: Admin,
    cluster: Cluster,
}

impl Operator {
    pub fn connect(manifest: Manifest) -> Result<Self> {
        let settings = Settings::new(manifest.kafka.0.clone())?;
        let admin = Admin::onlooker(&settings, manifest.group())?;
        Ok(Self {
            cluster: admin.cluster()?,
            manifest,
            settings,
            admin,
        })
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// What a start would find. It also tries what a start would learn only by doing it.
    pub fn check(&self, login: Login) -> Result<Vec<Finding>> {
        let asking = (&self.admin, &self.cluster);
        let mut findings = audit(&self.manifest, &self.settings, asking, login)?;
        if login == Login::Pipelines {
            let tries = [
                ("topics", self.inputs().map(drop)),
                ("permissions", self.try_creating()),
                ("transactions", self.try_transactions()),
            ];
            for (check, result) in tries {
                let finding = |error| Finding::new(Severity::Error, check, format!("{error:#}"));
                findings.extend(result.err().map(finding));
            }
        }
        Ok(findings)
    }

    fn try_creating(&self) -> Result<()> {
        let topic = self.manifest.dead_letter_topic();
        if self.manifest.retry.on_failure != OnFailure::DeadLetter
            || self.cluster.topics.contains_key(&topic)
        {
            return Ok(());
        }
        let admin = TopicAdmin::new(&self.settings, &self.cluster)?;
        (Handle::current().block_on(admin.try_create(&topic))).with_context(|| {
            format!("the dead-letter topic `{topic}` is absent, and cannot be created")
        })
    }

    fn try_transactions(&self) -> Result<()> {
        if !self.manifest.uses_transactions() {
            return Ok(());
        }
        self.manifest.check_transaction_timeout(&self.settings)?;
        let options = WriterOptions {
            transactional_id: Some(format!("{}-check", self.manifest.group())),
            batch_limit: usize::MAX,
            compress: false,
        };
        Writer::open(&self.settings, &[], options).map(drop)
    }

    fn inputs(&self) -> Result<Vec<Partition>> {
        let subscription = self.manifest.subscription()?;
        check_topics(&self.manifest, &subscription, &self.cluster)?;
        Ok(input_partitions(&subscription, &self.cluster))
    }

    fn members(&self) -> Result<Vec<Member>> {
        let name = self.manifest.group();
        let denied = || format!("this login may not describe the group `{name}`");
        Ok(self.admin.group(name)?.with_context(denied)?.members)
    }

    /// Shows `each` the committed records in these ranges, with the index of their range.
    fn read(
        &self,
        ranges: Vec<(Partition, Range<Offset>)>,
        each: impl FnMut(usize, &Record) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        Reader::open(&self.settings, self.manifest.group(), ranges)?.read_all(PATIENCE, each)
    }
}
