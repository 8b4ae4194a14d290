//! A tenant's side of the fleet. It needs the tenant's two topics, and nothing else of the cluster.

mod changes;
mod deployed;
mod hosts;
mod outcome;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tokio::task::spawn_blocking;
use wasmill_core::{Offset, Partition};
use wasmill_kafka::{Admin, Appender, Feed, Item, Settings};

use crate::records::{self, LogLine, Report, SILENCE};
use crate::{Catalog, TenantName, Timeline};
pub use deployed::Download;
use hosts::Hosts;
pub use outcome::{Outcome, Receipt};

/// How long a tenant's topics may take to appear, as when its first host is only just starting.
const TOPICS_DEADLINE: Duration = Duration::from_secs(3);

/// The time that Kafka answers with the log's end.
const END_OF_LOG: i64 = -1;

pub struct Client {
    tenant: TenantName,
    settings: Settings,
    admin: Arc<Admin>,
    appender: Appender,
    control: Feed,
    catalog: Catalog,
    hosts: Hosts,
}

impl Client {
    /// Reads what the tenant has deployed, and what its hosts have reported lately.
    pub async fn connect(settings: Settings, tenant: TenantName) -> Result<Self> {
        let admin = Arc::new(Admin::groupless(&settings)?);
        let (asker, name) = (admin.clone(), tenant.clone());
        spawn_blocking(move || find_topics(&asker, &name)).await??;
        let appender = Appender::new(&settings)?;
        let control = Feed::open(&settings, tenant.control(), 0)?;
        let reports = recent(&settings, &admin, tenant.reports(), SILENCE).await?;
        let mut client = Self {
            hosts: Hosts::read(reports).await?,
            catalog: Catalog::default(),
            tenant,
            settings,
            admin,
            appender,
            control,
        };
        while let Some(record) = client.control.next_stored().await? {
            // Hosts say in the tenant's log why they refuse a record.
            _ = client.catalog.apply(&record);
        }
        Ok(client)
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn hosts(&self) -> impl Iterator<Item = &Report> {
        self.hosts.live()
    }

    /// That of a pipeline which exists or has been deleted.
    pub fn timeline(&self, pipeline: &str) -> Result<Timeline> {
        let tenant = &self.tenant;
        self.catalog.pipelines().remove(pipeline).with_context(|| {
            format!("`{tenant}` has no pipeline `{pipeline}`; `wasmill list` shows those it has")
        })
    }

    /// Shows `each` the tenant's log from so long ago: up to now or, to follow it, for ever.
    pub async fn logs(
        self,
        age: Duration,
        follow: bool,
        mut each: impl FnMut(LogLine),
    ) -> Result<()> {
        let mut feed = recent(&self.settings, &self.admin, self.tenant.logs(), age).await?;
        drop(self);
        let mut show = |value: Option<&[u8]>| match records::decode(value.unwrap_or_default()) {
            Ok(line) => each(line),
            Err(error) => tracing::warn!("a log line is ignored: {error:#}"),
        };
        while let Some(record) = feed.next_stored().await? {
            show(record.value());
        }
        if !follow {
            return Ok(());
        }
        loop {
            match feed.next().await {
                Item::Record(record) => show(record.value()),
                Item::Trouble(text) => tracing::warn!("{text}"),
                Item::End | Item::Rewound => {}
            }
        }
    }

    /// Reads the control topic up to a record that is known to be in it.
    async fn read_through(&mut self, offset: Offset) -> Result<()> {
        while self.catalog.read_to() <= offset {
            if let Some(record) = self.control.next_stored().await? {
                let applied = self.catalog.apply(&record);
                if record.offset() == offset {
                    applied?;
                }
            }
        }
        Ok(())
    }
}

fn find_topics(admin: &Admin, tenant: &TenantName) -> Result<()> {
    let deadline = Instant::now() + TOPICS_DEADLINE;
    loop {
        let topics = admin.cluster()?.topics;
        let mut wanted = [tenant.control().topic, tenant.reports().topic].into_iter();
        match wanted.find(|topic| !topics.contains_key(&**topic)) {
            None => return Ok(()),
            Some(topic) if Instant::now() > deadline => bail!(
                "unknown tenant `{tenant}`: the topic `{topic}` does not exist, or this login may not see it. Check the name, or ask the operator to add it to host.toml"
            ),
            Some(_) => std::thread::sleep(Duration::from_millis(100)),
        }
    }
}

/// A feed of what has been written to the partition within `age`, and of all that follows.
async fn recent(
    settings: &Settings,
    admin: &Arc<Admin>,
    partition: Partition,
    age: Duration,
) -> Result<Feed> {
    let age = age.as_millis().try_into().unwrap_or(i64::MAX);
    let (admin, asked) = (admin.clone(), [partition.clone()]);
    let find = move || {
        let at = |time| admin.offsets(&asked, time).ok()?.remove(&asked[0]);
        // The end comes first, so that nothing is missed that is written meanwhile.
        let end = at(END_OF_LOG)?;
        at((wasmill_record::timestamp() - age).max(0))
            .map(|offset| if offset < 0 { end } else { offset })
    };
    // A new topic has no leader yet. If the trouble is worse, the feed will tell of it.
    let from = spawn_blocking(find).await?.unwrap_or(0);
    Feed::open(settings, partition, from)
}
