//! Client properties: ours by default, the user's over those, and the ones that a promise fixes.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;

use crate::client::{Config, explain};
use crate::login::{self, Issuer};
use crate::properties::{self, Map};

const DEFAULTS: &[(&str, &str)] = &[
    ("client.id", "wasmill"),
    // A deleted topic is an outage, not a reason to make a new one with the broker's defaults.
    ("allow.auto.create.topics", "false"),
    ("topic.metadata.refresh.interval.ms", "30000"),
    ("socket.keepalive.enable", "true"),
];

const CONSUMER_DEFAULTS: &[(&str, &str)] = &[
    ("check.crcs", "true"),
    // The default of a second leaves a fast consumer idle for most of it.
    ("fetch.queue.backoff.ms", "5"),
    // A partition that resumes waits for the fetch that is under way.
    ("fetch.wait.max.ms", "100"),
    // An answer is decompressed whole, so its size bounds what prefetching can overshoot by.
    ("fetch.max.bytes", "1048576"),
    ("queued.max.messages.kbytes", "4096"),
    ("queued.min.messages", "20000"),
];

const PRODUCER_DEFAULTS: &[(&str, &str)] = &[
    // Java's, so that a key lands where other producers put it.
    ("partitioner", "murmur2_random"),
    // Or a burst of keyless outputs would all land on one partition.
    ("sticky.partitioning.linger.ms", "0"),
    // The broker judges a message's size, compressed, and the output budget bounds the queue.
    ("message.max.bytes", "1000000000"),
    ("queue.buffering.max.messages", "0"),
    ("queue.buffering.max.kbytes", "2147483647"),
];

/// A property that a promise depends on: its names, the values that keep the promise, ours first,
/// and what to tell a user who sets another.
struct Fixed(
    &'static [&'static str],
    &'static [&'static str],
    &'static str,
);

const CONSUMER_FIXED: &[Fixed] = &[
    Fixed(&["group.id"], &[], "set `group` under [input]"),
    Fixed(
        &["enable.auto.commit", "auto.commit.enable"],
        &["false"],
        "only finished records may be committed",
    ),
    Fixed(
        &["enable.auto.offset.store"],
        &["false"],
        "only finished records may be committed",
    ),
    Fixed(
        &["auto.offset.reset"],
        &["error"],
        "set `start` under [input]",
    ),
    Fixed(
        &["enable.partition.eof"],
        &["true"],
        "gaps at the end of a log would never close",
    ),
    Fixed(
        &["isolation.level"],
        &["read_committed"],
        "records of aborted transactions would run",
    ),
];

const PRODUCER_FIXED: &[Fixed] = &[
    Fixed(
        &["acks", "request.required.acks"],
        &["all", "-1"],
        "an acknowledged output could be lost",
    ),
    Fixed(
        &["enable.idempotence"],
        &["true"],
        "a retry could reorder a key's outputs",
    ),
    Fixed(
        &["message.timeout.ms", "delivery.timeout.ms"],
        &["0"],
        "an outage must delay outputs, not fail them",
    ),
    Fixed(
        &["retries", "message.send.max.retries"],
        &["2147483647"],
        "an outage must delay outputs, not fail them",
    ),
    Fixed(
        &["delivery.report.only.error"],
        &["false"],
        "no record would ever be done",
    ),
    Fixed(
        &["transactional.id"],
        &[],
        "set `guarantee` under [processing], and each member gets an id of its own",
    ),
];

/// librdkafka's own default for `batch.size`.
const BATCH_BYTES: u64 = 1_000_000;
/// How long a killed member's open transaction can keep readers waiting.
const TRANSACTION_TIMEOUT_MS: u64 = 10_000;

/// What only a member of the group may be given.
const MEMBERSHIP: &[&str] = &[
    "group.instance.id",
    "group.protocol",
    "group.remote.assignor",
];

/// A user's client properties, checked.
#[derive(Clone)]
pub struct Settings {
    user: Map,
    /// The same, as librdkafka takes them.
    native: Map,
    issuer: Option<Arc<Issuer>>,
}

/// Names only: values may be secrets.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.user.keys()).finish()
    }
}

impl Settings {
    pub fn new(properties: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        let user = properties::respell(properties)?;
        let mut native = user.clone();
        native.retain(|name, _| !properties::is_for_registry(name));
        let settings = Self {
            issuer: login::prepare(&mut native)?.map(Arc::new),
            user,
            native,
        };
        ensure!(
            !settings.brokers().is_empty(),
            "no broker is named: set \"bootstrap.servers\" under [kafka]"
        );
        let base = settings.base(&[]);
        base.native().create_native_config().map_err(explain)?;
        Ok(settings)
    }

    pub fn brokers(&self) -> &str {
        self.get("bootstrap.servers").unwrap_or_default()
    }

    /// Each under one name. Values may be secrets.
    pub fn properties(&self) -> &Map {
        &self.user
    }

    pub(crate) fn native(&self) -> &Map {
        &self.native
    }

    /// Whether a client with either would do for both.
    pub fn is_alike(&self, other: &Self) -> bool {
        let matters = |(name, _): &(&String, &String)| *name != "client.id";
        (self.user.iter().filter(matters)).eq(other.user.iter().filter(matters))
    }

    /// For one of many pipelines in a process, most of them idle: has the broker hold an empty
    /// fetch for longer. It still answers as soon as it has a record.
    pub fn quieten(&mut self) {
        let wait = self.native.entry("fetch.wait.max.ms".into());
        wait.or_insert_with(|| "1000".into());
    }

    /// How long the group waits for a member that is answering a revoke.
    pub fn rebalance_timeout(&self) -> Duration {
        Duration::from_millis(self.number("max.poll.interval.ms").unwrap_or(300_000))
    }

    /// How long the broker lets a transaction stay open.
    pub fn transaction_timeout(&self) -> Duration {
        let set = self.number("transaction.timeout.ms");
        Duration::from_millis(set.unwrap_or(TRANSACTION_TIMEOUT_MS))
    }

    pub fn consumer(&self, group: &str) -> Config {
        let mut config = self.base(CONSUMER_DEFAULTS);
        fix(&mut config, CONSUMER_FIXED).set("group.id", group);
        if !self.uses_consumer_protocol() && config.get("partition.assignment.strategy").is_none() {
            config.set("partition.assignment.strategy", "cooperative-sticky");
        }
        config
    }

    /// For the group's member, whose log tells of recreated topics.
    pub(crate) fn member(&self, group: &str, is_transactional: bool) -> Config {
        let mut config = self.consumer(group);
        // The group's log names generations and a missing protocol, but also every heartbeat.
        let of_group = (is_transactional || self.uses_consumer_protocol()).then_some("cgrp");
        let contexts = self
            .get("debug")
            .into_iter()
            .chain(of_group)
            .chain(["metadata"]);
        config
            .set("debug", contexts.collect::<Vec<_>>().join(","))
            .log_everything();
        config
    }

    /// `batch_limit` is the largest batch that all of its topics take.
    pub fn producer(&self, batch_limit: usize, transactional_id: Option<&str>) -> Config {
        let mut config = self.outsider(self.base(PRODUCER_DEFAULTS));
        fix(&mut config, PRODUCER_FIXED).set("batch.size", self.batch_size(batch_limit));
        if let Some(id) = transactional_id {
            let timeout = self.transaction_timeout().as_millis();
            (config.set("transactional.id", id)).set("transaction.timeout.ms", timeout.to_string());
        }
        config
    }

    pub(crate) fn batch_size(&self, batch_limit: usize) -> String {
        let bytes = self.number("batch.size").unwrap_or(BATCH_BYTES);
        bytes.min(batch_limit as u64).max(1).to_string()
    }

    /// For a client that reads the group's commits without joining it.
    pub(crate) fn admin(&self, group: &str) -> Config {
        self.outsider(self.consumer(group))
    }

    pub(crate) fn plain(&self) -> Config {
        self.outsider(self.base(&[]))
    }

    /// Whether the group runs on KIP-848.
    pub(crate) fn uses_consumer_protocol(&self) -> bool {
        self.get("group.protocol") == Some("consumer")
    }

    pub(crate) fn number(&self, name: &str) -> Option<u64> {
        self.get(name)?.parse().ok()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.user.get(name).map(String::as_str)
    }

    fn base(&self, defaults: &[(&str, &str)]) -> Config {
        let mut config = ClientConfig::new();
        for (name, value) in DEFAULTS.iter().chain(defaults) {
            config.set(*name, *value);
        }
        config.extend(self.native.clone());
        let debug = self.get("debug").is_some();
        config.set_log_level(if debug {
            RDKafkaLogLevel::Debug
        } else {
            RDKafkaLogLevel::Info
        });
        Config::new(config, self.issuer.clone())
    }

    fn outsider(&self, mut config: Config) -> Config {
        for name in MEMBERSHIP {
            config.remove(name);
        }
        config
    }
}

fn fix<'a>(config: &'a mut Config, fixed: &[Fixed]) -> &'a mut Config {
    for Fixed(names, allowed, _) in fixed {
        if let Some(ours) = allowed.first() {
            config.set(names[0], *ours);
        }
    }
    config
}

/// Why the property may not have this value, if it may not.
pub(crate) fn objection(name: &str, value: &str) -> Option<&'static str> {
    // librdkafka takes a topic's properties with this prefix too.
    let bare = name.strip_prefix("topic.").unwrap_or(name);
    if bare == "partitioner" && value == "random" {
        return Some("a key's outputs would lose their order");
    }
    let mut fixed = CONSUMER_FIXED.iter().chain(PRODUCER_FIXED);
    let broken =
        |Fixed(names, allowed, _): &&Fixed| names.contains(&bare) && !allowed.contains(&value);
    fixed.find(broken).map(|Fixed(.., reason)| *reason)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<Settings> {
        let properties = [("bootstrap.servers", "127.0.0.1:1"), (name, value)];
        Settings::new(properties.map(|(name, value)| (name.into(), value.into())))
    }

    #[test]
    fn a_property_that_would_break_a_promise_is_refused_under_each_of_its_names() {
        for name in ["acks", "request.required.acks", "topic.acks"] {
            assert!(
                with(name, "1")
                    .unwrap_err()
                    .to_string()
                    .contains("could be lost")
            );
            assert!(with(name, "all").is_ok());
        }
    }

    #[test]
    fn a_misspelt_property_is_named_without_its_value() {
        let error = with("sasl.pasword", "hunter2").unwrap_err().to_string();
        assert!(error.contains("sasl.pasword") && !error.contains("hunter2"));
    }
}
