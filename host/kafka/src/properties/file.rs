//! A client properties file, which was written for another program.

use anyhow::{Result, anyhow};
use java_properties::{LineContent, PropertiesIter};
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN;

use super::{Map, is_for_registry, java, respell};
use crate::settings::objection;

#[derive(Default)]
pub struct File {
    pub properties: Map,
    /// Its `group.id`, which is the manifest's to decide.
    pub group: Option<String>,
    /// For each line that was left out though it may matter: which, and why.
    pub remarks: Vec<String>,
}

/// Leaves out what only the other program knows, and what would break a promise. A property about
/// security is never left out, so that a mistake in one is an error.
pub fn parse(text: &str) -> Result<File> {
    let mut file = File::default();
    // The parser drops a last line that ends in a backslash.
    let text = format!("{text}\n");
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
        let line = line.map_err(|error| {
            let number = error.line_number().unwrap_or_default();
            anyhow!(
                "line {number} has a \\u that is no character's escape: write \\\\ for a backslash"
            )
        })?;
        let number = line.line_number();
        let LineContent::KVPair(name, value) = line.consume_content() else {
            continue;
        };
        // As Java's client does.
        let value = value.trim().to_owned();
        if name == "group.id" {
            file.group = Some(value);
        } else if let Some(reason) = objection(&name, &value) {
            (file.remarks).push(format!("line {number}, `{name}`, is ignored: {reason}"));
        } else if is_known(&name) {
            file.properties.insert(name, value);
        } else {
            // Without its name: it may be a piece of a key or a password that lost its backslash.
            let remark = format!("line {number} is ignored: librdkafka has no such property");
            file.remarks.push(remark);
        }
    }
    file.properties = respell(file.properties)?;
    Ok(file)
}

fn is_known(name: &str) -> bool {
    let is_native = || {
        let made = ClientConfig::new().set(name, "0").create_native_config();
        !matches!(
            made,
            Err(KafkaError::ClientConfig(RD_KAFKA_CONF_UNKNOWN, ..) | KafkaError::Nul(_))
        )
    };
    let guarded = ["https.", "sasl.", "security.", "ssl."];
    guarded.iter().any(|start| name.starts_with(start))
        || is_for_registry(name)
        || java::knows(name)
        || is_native()
}
