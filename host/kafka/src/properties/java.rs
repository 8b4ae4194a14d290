//! Gives each property one name and one form: librdkafka's, where it has one.

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use super::{CLIENT_ID, CLIENT_SECRET, Map, jaas};
use crate::settings::objection;

/// librdkafka is handed properties in no order, so of two names for one, either could win.
const RENAMED: [(&str, &str); 13] = [
    ("compression.codec", "compression.type"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("max.in.flight.requests.per.connection", "max.in.flight"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("fetch.max.wait.ms", "fetch.wait.max.ms"),
    ("metadata.broker.list", "bootstrap.servers"),
    ("sasl.mechanisms", "sasl.mechanism"),
    ("sasl.oauthbearer.client.credentials.client.id", CLIENT_ID),
    (
        "sasl.oauthbearer.client.credentials.client.secret",
        CLIENT_SECRET,
    ),
    ("ssl.keystore.certificate.chain", "ssl.certificate.pem"),
    ("ssl.keystore.key", "ssl.key.pem"),
    ("ssl.truststore.certificates", "ssl.ca.pem"),
];

/// How the names start of the properties that concern only the workings of Java's client.
const IDLE: [&str; 27] = [
    "buffer.memory",
    "default.api.timeout.ms",
    "key.deserializer",
    "key.serializer",
    "max.block.ms",
    "max.poll.records",
    "max.request.size",
    "metric.reporters",
    "metrics.",
    "receive.buffer.bytes",
    "sasl.client.callback.handler.class",
    "sasl.login.",
    "sasl.oauthbearer.jwt.retriever.class",
    "sasl.oauthbearer.jwt.validator.class",
    "sasl.oauthbearer.scope.claim.name",
    "sasl.oauthbearer.sub.claim.name",
    "send.buffer.bytes",
    "socket.connection.setup.timeout.max.ms",
    "ssl.enabled.protocols",
    "ssl.keymanager.algorithm",
    // A store's type is told by its first bytes.
    "ssl.keystore.type",
    "ssl.protocol",
    "ssl.secure.random.implementation",
    "ssl.trustmanager.algorithm",
    "ssl.truststore.type",
    "value.deserializer",
    "value.serializer",
];

const ASSIGNORS: [(&str, &str); 3] = [
    ("CooperativeStickyAssignor", "cooperative-sticky"),
    ("RangeAssignor", "range"),
    ("RoundRobinAssignor", "roundrobin"),
];

pub fn is_idle(name: &str) -> bool {
    IDLE.iter().any(|start| name.starts_with(start))
}

pub fn knows(name: &str) -> bool {
    is_idle(name) || RENAMED.iter().any(|(old, _)| *old == name)
}

/// Refuses what would break a promise. It reads no file, so Java's stores keep their names.
pub fn respell(properties: impl IntoIterator<Item = (String, String)>) -> Result<Map> {
    let mut respelt = Map::new();
    let mut set = |name: &str, value: String| {
        let earlier = respelt.insert(name.into(), value.clone());
        ensure!(
            earlier.is_none_or(|earlier| earlier == value),
            "the Kafka property `{name}` is set under two spellings, to different values: keep one"
        );
        Ok(())
    };
    for (name, value) in properties {
        if let Some(reason) = objection(&name, &value) {
            bail!("the Kafka property `{name}` cannot be set to {value:?}: {reason}");
        } else if name == "sasl.jaas.config" {
            let login = jaas::read(&value).context("`sasl.jaas.config` is refused")?;
            for (name, value) in login {
                set(name, value)?;
            }
        } else if !is_idle(&name) {
            set(rename(&name), reform(&name, value))?;
        }
    }
    Ok(respelt)
}

fn rename(name: &str) -> &str {
    // librdkafka takes a topic's properties with this prefix too, and has some others that start so.
    let is_topics = |bare: &&str| !bare.starts_with("metadata.") && *bare != "blacklist";
    let name = name
        .strip_prefix("topic.")
        .filter(is_topics)
        .unwrap_or(name);
    let renamed = RENAMED.iter().find(|(old, _)| *old == name);
    renamed.map_or(name, |(_, new)| *new)
}

fn reform(name: &str, value: String) -> String {
    match name {
        "group.protocol" | "security.protocol" => value.to_lowercase(),
        "sasl.mechanism" | "sasl.mechanisms" => value.to_uppercase(),
        "ssl.endpoint.identification.algorithm" if value.is_empty() => "none".into(),
        "partition.assignment.strategy" => (ASSIGNORS.iter()).fold(value, |list, (class, name)| {
            list.replace(&format!("org.apache.kafka.clients.consumer.{class}"), name)
        }),
        "ssl.keystore.certificate.chain" | "ssl.keystore.key" | "ssl.truststore.certificates" => {
            break_lines(&value)
        }
        _ => value,
    }
}

/// Java takes PEM with no line breaks, which is what a properties file leaves of it. OpenSSL does not.
fn break_lines(pem: &str) -> String {
    let block = Regex::new(r"-----BEGIN ([A-Z0-9 ]+)-----([^-]*)-----END");
    let block = block.expect("the pattern is valid");
    let mut broken = String::new();
    for (_, [label, body]) in block.captures_iter(pem).map(|found| found.extract()) {
        let digits = Vec::from_iter(body.chars().filter(|c| !c.is_whitespace()));
        let lines = Vec::from_iter(digits.chunks(64).map(String::from_iter));
        let body = lines.join("\n");
        broken += &format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n");
    }
    broken
}
