//! The one way in which a client is made, so that none goes without its tokens.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, KafkaResult};

use crate::ffi::{self, Client, Handle, Quiet};
use crate::login::{self, Issuer};

/// All that one client is made from.
#[derive(Clone)]
pub struct Config {
    native: ClientConfig,
    issuer: Option<Arc<Issuer>>,
}

impl Config {
    pub(crate) fn new(native: ClientConfig, issuer: Option<Arc<Issuer>>) -> Self {
        Self { native, issuer }
    }

    /// A client that is made from this alone gets no tokens.
    pub fn native(&self) -> &ClientConfig {
        &self.native
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.native.get(name)
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) -> &mut Self {
        self.native.set(name, value);
        self
    }

    /// A topic's limit is on compressed bytes, so a record that its producer got in by compressing
    /// it has to be compressed at least as well on its way out.
    pub(crate) fn compress_hard(&mut self) {
        (self.set("compression.type", "zstd")).set("compression.level", "12");
    }

    pub(crate) fn log_everything(&mut self) {
        self.native.set_log_level(RDKafkaLogLevel::Debug);
    }

    pub fn remove(&mut self, name: &str) -> &mut Self {
        self.native.remove(name);
        self
    }

    pub(crate) fn open<T: Handle + 'static>(
        &self,
        create: impl FnOnce(&ClientConfig) -> KafkaResult<T>,
    ) -> Result<Arc<T>> {
        let client = Arc::new(create(&self.native).map_err(explain)?);
        if let Some(issuer) = &self.issuer {
            login::supply(issuer, &(client.clone() as Arc<dyn Handle>))?;
        }
        Ok(client)
    }
}

pub fn consumer_client(config: &Config) -> Result<Client> {
    let mut config = config.clone();
    // It is meant for producers, and a consumer refuses one above its `fetch.max.bytes`.
    config.remove("message.max.bytes");
    let client = config.open(|config| config.create_with_context(Quiet))?;
    Ok(Client::Consumer(client))
}

pub fn producer_client(config: &Config) -> Result<Client> {
    let client = config.open(|config| config.create_with_context(Quiet))?;
    Ok(Client::Producer(client))
}

pub fn transactional_client(config: &Config) -> Result<Client> {
    config.open(ffi::transactional).map(Client::Transactional)
}

/// The crate's own message would show the property's value, which may be a secret.
pub fn explain(error: KafkaError) -> anyhow::Error {
    match error {
        KafkaError::ClientConfig(_, reason, name, _) => {
            anyhow!(
                "the Kafka property `{name}` is refused: {reason}. [kafka] takes librdkafka's properties"
            )
        }
        KafkaError::Nul(_) => anyhow!("a Kafka property holds a NUL character"),
        KafkaError::ClientCreation(reason) => anyhow!("cannot set up a Kafka client: {reason}"),
        other => anyhow!("the Kafka properties do not go together: {other}"),
    }
}
