//! What a topic will take, and making the topics that a pipeline needs.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize};

use anyhow::{Context, Result, bail};
use rdkafka::ClientConfig;
use rdkafka::admin::{
    AdminClient, AdminOptions, ConfigResource, NewTopic, OwnedResourceSpecifier, ResourceSpecifier,
    TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use tracing::debug;
use wasmill_record::Message;

use crate::admin::TIMEOUT;
use crate::closing::Detached;
use crate::ffi::Code;
use crate::{Cluster, Denied, Refusal, Settings};

/// A batch's header and a record's framing, at their longest.
const FRAMING: usize = 61 + 36;

/// How far the broker's clock is allowed to be from ours.
const CLOCK_SKEW_MS: i64 = 60_000;
const DEAD_LETTER_RETENTION_MS: i64 = 30 * 24 * 60 * 60 * 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicLimits {
    /// Of a batch, compressed.
    pub max_bytes: usize,
    /// Whether the broker has told these. If not, no output may be refused on their word.
    pub are_known: bool,
    pub compacted: bool,
    pub min_in_sync: usize,
    /// How far a timestamp may be behind and ahead of the broker's clock.
    behind_ms: i64,
    ahead_ms: i64,
}

/// Kafka's own defaults.
impl Default for TopicLimits {
    fn default() -> Self {
        Self {
            max_bytes: 1_048_588,
            are_known: false,
            compacted: false,
            min_in_sync: 1,
            behind_ms: i64::MAX,
            ahead_ms: 60 * 60 * 1000,
        }
    }
}

/// What a topic's limits say of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    Fits,
    /// Its timestamp is near a limit or past it.
    Untimely,
    /// It is over the limit, or within its framing of it, unless it compresses.
    Large,
    NeedsKey,
}

impl TopicLimits {
    #[inline]
    pub fn judge(&self, message: &Message<'_>, size: usize, now_ms: i64) -> Fit {
        let untimely = |timestamp: i64| {
            let ahead = timestamp.saturating_sub(now_ms);
            ahead > self.ahead_ms - CLOCK_SKEW_MS || -ahead > self.behind_ms - CLOCK_SKEW_MS
        };
        if self.compacted && message.key.is_none() {
            Fit::NeedsKey
        } else if size + FRAMING > self.max_bytes {
            Fit::Large
        } else if message.timestamp.is_some_and(untimely) {
            Fit::Untimely
        } else {
            Fit::Fits
        }
    }

    fn read(config: &BTreeMap<String, String>) -> Self {
        fn get<T: FromStr>(config: &BTreeMap<String, String>, name: &str) -> Option<T> {
            config.get(name)?.parse().ok()
        }
        let is = |name, word| get(config, name).is_some_and(|value: String| value.contains(word));
        let defaults = Self::default();
        // The broker checks no timestamp that it is about to overwrite.
        let window = |name, default| match is("message.timestamp.type", "LogAppendTime") {
            true => i64::MAX,
            false => get(config, name).unwrap_or(default),
        };
        Self {
            max_bytes: get(config, "max.message.bytes").unwrap_or(defaults.max_bytes),
            are_known: config.contains_key("max.message.bytes"),
            compacted: is("cleanup.policy", "compact"),
            min_in_sync: get(config, "min.insync.replicas").unwrap_or(defaults.min_in_sync),
            behind_ms: window("message.timestamp.before.max.ms", defaults.behind_ms),
            ahead_ms: window("message.timestamp.after.max.ms", defaults.ahead_ms),
        }
    }
}

/// Limits that can be replaced while others read them, which costs them no more than plain ones.
/// A reader may see some of the old with some of the new.
#[derive(Default)]
pub struct SharedLimits {
    max_bytes: AtomicUsize,
    are_known: AtomicBool,
    compacted: AtomicBool,
    min_in_sync: AtomicUsize,
    behind_ms: AtomicI64,
    ahead_ms: AtomicI64,
}

impl SharedLimits {
    pub fn new(limits: TopicLimits) -> Self {
        let shared = Self::default();
        shared.set(limits);
        shared
    }

    #[inline]
    pub fn get(&self) -> TopicLimits {
        TopicLimits {
            max_bytes: self.max_bytes.load(Relaxed),
            are_known: self.are_known.load(Relaxed),
            compacted: self.compacted.load(Relaxed),
            min_in_sync: self.min_in_sync.load(Relaxed),
            behind_ms: self.behind_ms.load(Relaxed),
            ahead_ms: self.ahead_ms.load(Relaxed),
        }
    }

    pub fn set(&self, limits: TopicLimits) {
        self.max_bytes.store(limits.max_bytes, Relaxed);
        self.are_known.store(limits.are_known, Relaxed);
        self.compacted.store(limits.compacted, Relaxed);
        self.min_in_sync.store(limits.min_in_sync, Relaxed);
        self.behind_ms.store(limits.behind_ms, Relaxed);
        self.ahead_ms.store(limits.ahead_ms, Relaxed);
    }
}

/// A client for setting a pipeline's topics up.
pub struct TopicAdmin {
    client: Detached<Arc<AdminClient<DefaultClientContext>>>,
    contact: i32,
}

impl TopicAdmin {
    pub fn new(settings: &Settings, cluster: &Cluster) -> Result<Self> {
        Ok(Self {
            client: Detached::new(settings.plain().open(ClientConfig::create)?),
            contact: cluster.contact,
        })
    }

    /// Each topic's limits. Where the broker will not tell, they are Kafka's defaults: the broker
    /// has the last word on each message in any case.
    pub async fn limits(&self, topics: &[String]) -> BTreeMap<String, TopicLimits> {
        let all = self.settings_of(topics).await;
        let all = all.inspect_err(|error| debug!(%error, "cannot read the topics' limits"));
        let all = all.unwrap_or_default();
        let limits = |topic: &String| {
            let limits = all.get(topic).map(TopicLimits::read);
            (topic.clone(), limits.unwrap_or_default())
        };
        topics.iter().map(limits).collect()
    }

    /// A topic's settings, as far as the broker shows them to this login.
    pub async fn settings(&self, topic: &str) -> Result<BTreeMap<String, String>> {
        let all = self.settings_of(&[topic.to_owned()]).await;
        let mut all = all.with_context(|| format!("cannot read the settings of `{topic}`"))?;
        Ok(all.remove(topic).unwrap_or_default())
    }

    /// The settings of those of the topics for which the broker shows any to this login.
    pub async fn settings_of(
        &self,
        topics: &[String],
    ) -> Result<BTreeMap<String, BTreeMap<String, String>>> {
        let topics = Vec::from_iter(topics.iter().map(|topic| ResourceSpecifier::Topic(topic)));
        let options = options().broker_id(self.contact);
        let configs = self.client.describe_configs(&topics, &options).await?;
        let read = |config: ConfigResource| match config.specifier {
            OwnedResourceSpecifier::Topic(topic) if !config.entries.is_empty() => {
                let entries = config.entries.into_iter();
                let set = entries.filter_map(|entry| Some((entry.name, entry.value?)));
                Some((topic, set.collect()))
            }
            _ => None,
        };
        Ok(configs.into_iter().flatten().filter_map(read).collect())
    }

    /// Fails if creating the topic would, and creates nothing.
    pub async fn try_create(&self, name: &str) -> Result<()> {
        self.request_topic(name, 1, &[], options().validate_only(true))
            .await
    }

    /// Creates a dead-letter topic that takes batches of `max_bytes`, unless it exists by now.
    pub async fn create_dead_letters(&self, name: &str, max_bytes: usize) -> Result<()> {
        let retention = DEAD_LETTER_RETENTION_MS.to_string();
        let max_bytes = max_bytes.min(i32::MAX as usize).to_string();
        let settings = [
            ("cleanup.policy", "delete"),
            ("retention.ms", &retention),
            ("retention.bytes", "-1"),
            ("max.message.bytes", &max_bytes),
        ];
        self.create(name, 1, &settings)
            .await
            .context("the dead-letter topic is absent; create it, or name another under [output]")
    }

    /// Creates a topic with up to three replicas, unless it exists by now.
    pub async fn create(
        &self,
        name: &str,
        partitions: i32,
        settings: &[(&str, &str)],
    ) -> Result<()> {
        self.request_topic(name, partitions, settings, options())
            .await
    }

    async fn request_topic(
        &self,
        name: &str,
        partitions: i32,
        settings: &[(&str, &str)],
        options: AdminOptions,
    ) -> Result<()> {
        let failure = || format!("cannot create the topic `{name}`");
        // Metadata lists only live brokers, and one that is down for now must cost no replica.
        let mut replicas = 3;
        loop {
            let mut topic = NewTopic::new(name, partitions, TopicReplication::Fixed(replicas))
                .set("min.insync.replicas", if replicas == 3 { "2" } else { "1" });
            topic.config.extend(settings);
            let results = self.client.create_topics([&topic], &options).await;
            match results.with_context(failure)?.pop() {
                Some(Err((_, Code::InvalidReplicationFactor))) if replicas > 1 => replicas -= 1,
                Some(Err((_, Code::TopicAuthorizationFailed))) => {
                    bail!(Denied::Create(name.into()))
                }
                Some(Err((
                    _,
                    code @ (Code::PolicyViolation
                    | Code::InvalidConfig
                    | Code::InvalidPartitions
                    | Code::InvalidTopic),
                ))) => bail!(Refusal(format!("{}: {code}", failure()))),
                Some(Err((_, code))) if code != Code::TopicAlreadyExists => {
                    bail!("{}: {code}", failure())
                }
                _ => return Ok(()),
            }
        }
    }
}

fn options() -> AdminOptions {
    AdminOptions::new()
        .request_timeout(Some(2 * TIMEOUT))
        .operation_timeout(Some(TIMEOUT))
}
