//! Client properties as users have them: in Java's spelling or librdkafka's, and in layers.

mod file;
mod jaas;
mod java;

use std::collections::BTreeMap;
use std::path::Path;

pub use file::{File, parse};
pub use java::respell;

pub type Map = BTreeMap<String, String>;

pub(crate) const TOKEN_URL: &str = "sasl.oauthbearer.token.endpoint.url";
pub(crate) const CLIENT_ID: &str = "sasl.oauthbearer.client.id";
pub(crate) const CLIENT_SECRET: &str = "sasl.oauthbearer.client.secret";

const PATHS: [&str; 7] = [
    "https.ca.location",
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.crl.location",
    "ssl.key.location",
    "ssl.keystore.location",
    "ssl.truststore.location",
];

const AUTHORITIES: &[&str] = &["ssl.ca.location", "ssl.ca.pem", "ssl.truststore.location"];
const KEYS: &[&str] = &["ssl.key.location", "ssl.key.pem", "ssl.keystore.location"];

/// If a layer sets one of the first properties, the second ones go from the layers below. Otherwise
/// a tenant that is given a key of its own could still log in with the host's.
const RIVALS: [(&[&str], &[&str]); 5] = [
    (AUTHORITIES, AUTHORITIES),
    (KEYS, KEYS),
    (KEYS, &["ssl.certificate.location", "ssl.certificate.pem"]),
    (&["sasl.username"], &[TOKEN_URL, CLIENT_ID, CLIENT_SECRET]),
    (&[TOKEN_URL, CLIENT_ID], &["sasl.username", "sasl.password"]),
];

/// Whether the property is for a schema registry's client. Such ones often share a file with Kafka's.
pub fn is_for_registry(name: &str) -> bool {
    let starts = ["schema.registry.", "basic.auth.", "bearer.auth."];
    starts.iter().any(|start| name.starts_with(start))
}

/// Lays one set over another. Both must have been through [`respell`].
pub fn overlay(base: &mut Map, over: Map) {
    // A login goes only to the server that it was given for.
    let is_moved =
        |url: &str| (base.get(url).zip(over.get(url))).is_some_and(|(old, new)| old != new);
    let (registry, issuer) = (is_moved("schema.registry.url"), is_moved(TOKEN_URL));
    base.retain(|name, _| match name.as_str() {
        CLIENT_ID | CLIENT_SECRET => !issuer,
        other => !(registry && is_for_registry(other)),
    });
    for (chosen, displaced) in RIVALS {
        if chosen.iter().any(|name| over.contains_key(*name)) {
            base.retain(|name, _| !displaced.contains(&name.as_str()));
        }
    }
    base.extend(over);
}

/// Makes each relative path start at `folder`.
pub fn rebase(properties: &mut Map, folder: &Path) {
    let joined = |path: &str| folder.join(path).display().to_string();
    for (name, value) in properties {
        // `probe` is librdkafka's word for the system's authorities.
        if PATHS.contains(&name.as_str()) && !matches!(value.as_str(), "" | "probe") {
            *value = joined(value);
        } else if let Some(path) = value.strip_prefix("file:").filter(|_| name == TOKEN_URL) {
            *value = format!("file:{}", joined(path));
        }
    }
}
