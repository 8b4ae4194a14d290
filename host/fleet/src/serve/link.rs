//! A host's connection to one tenant's topics.

use anyhow::{Result, ensure};
use tokio::task::spawn_blocking;
use wasmill_kafka::{Admin, Appended, Appender, Settings, TopicAdmin};

use crate::TenantName;
use crate::records::{self, Control};

const PARTITIONS: i32 = 2;

const CONTROL: [(&str, &str); 5] = [
    ("cleanup.policy", "compact"),
    ("max.message.bytes", "1048588"),
    ("message.timestamp.type", "LogAppendTime"),
    // The newest segment is never compacted.
    ("segment.bytes", "67108864"),
    ("segment.ms", "3600000"),
];

const STATUS: [(&str, &str); 5] = [
    ("cleanup.policy", "delete"),
    ("message.timestamp.type", "LogAppendTime"),
    ("retention.bytes", "67108864"),
    ("retention.ms", "86400000"),
    ("segment.bytes", "16777216"),
];

pub struct Link {
    pub tenant: TenantName,
    /// This host's name.
    pub host: String,
    /// The host's own login, not the tenant's.
    pub settings: Settings,
    pub appender: Appender,
}

impl Link {
    /// Creates the tenant's topics if they are absent.
    pub async fn open(tenant: &TenantName, host: &str, settings: &Settings) -> Result<Self> {
        let asking = settings.clone();
        let cluster = spawn_blocking(move || Admin::groupless(&asking)?.cluster()).await??;
        let admin = TopicAdmin::new(settings, &cluster)?;
        let (control, status) = (tenant.control().topic, tenant.reports().topic);
        for (topic, topic_settings) in [(&*control, CONTROL), (&*status, STATUS)] {
            match cluster.topics.get(topic) {
                None => admin.create(topic, PARTITIONS, &topic_settings).await?,
                Some(partitions) => ensure!(
                    partitions.len() >= PARTITIONS as usize,
                    "the topic `{topic}` needs {PARTITIONS} partitions: add one"
                ),
            }
        }
        if cluster.topics.contains_key(&*control) {
            let found = admin.settings(&control).await?;
            // With `compact,delete` too, a version would go once it was old.
            ensure!(
                found
                    .get("cleanup.policy")
                    .is_some_and(|policy| policy == "compact"),
                "the topic `{control}` could lose versions, or this login may not see its settings: set its cleanup.policy to compact alone, and allow DescribeConfigs"
            );
        }
        Ok(Self {
            tenant: tenant.clone(),
            host: host.into(),
            settings: settings.clone(),
            appender: Appender::new(settings)?,
        })
    }

    pub fn write(&self, record: &Control) -> Appended {
        let value = records::encode(record);
        (self.appender).append(&self.tenant.control(), &record.key(), Some(&value))
    }
}
