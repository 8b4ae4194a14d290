//! TLS and SASL: what librdkafka must be told for them, and what it cannot do by itself.

mod diagnosis;
mod oauth;
mod stores;
mod tokens;

use anyhow::{Result, bail};

use crate::properties::Map;
pub use diagnosis::{diagnose, is_refusal};
pub use oauth::Issuer;
pub use tokens::supply;

/// Leaves the properties as librdkafka takes them, and returns where tokens are to come from.
pub fn prepare(properties: &mut Map) -> Result<Option<Issuer>> {
    let get = |name| properties.get(name).cloned().unwrap_or_default();
    let (protocol, mechanism) = (get("security.protocol"), get("sasl.mechanism"));
    if protocol.ends_with("ssl") {
        stores::prepare(properties)?;
    }
    properties.retain(|name, _| !name.starts_with("ssl.truststore."));
    // Without curl, librdkafka refuses these.
    let is_ours = |name: &String, _: &mut String| {
        name.starts_with("https.")
            || (name.starts_with("sasl.oauthbearer.") && name != "sasl.oauthbearer.config")
    };
    let oauth: Map = properties.extract_if(.., is_ours).collect();
    let makes_own_tokens = properties
        .get("enable.sasl.oauthbearer.unsecure.jwt")
        .is_some_and(|enabled| enabled == "true");
    match mechanism.as_str() {
        _ if !protocol.starts_with("sasl") => Ok(None),
        "PLAIN" | "SCRAM-SHA-256" | "SCRAM-SHA-512" => Ok(None),
        "OAUTHBEARER" if makes_own_tokens => Ok(None),
        "OAUTHBEARER" => Issuer::new(oauth).map(Some),
        other => bail!(
            "\"sasl.mechanism\" is {other:?}: set it to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"
        ),
    }
}
