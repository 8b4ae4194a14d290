//! A tenant's name, and the names that follow from it.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;
use wasmill_core::Partition;

/// Starts the name of every control and status topic. No pipeline may read or write such a topic.
pub const FLEET_PREFIX: &str = "wasmill.";

/// It has no dot, so `TENANT.` starts no other tenant's names, and no underscore, which Kafka
/// takes for a dot when it compares topics.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct TenantName(String);

impl TenantName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A pipeline's or a group's name as hosts and brokers know it.
    pub fn qualify(&self, name: &str) -> String {
        format!("{self}.{name}")
    }

    pub(crate) fn control(&self) -> Partition {
        self.partition("control", 0)
    }

    /// Apart from the other control records, so that only who needs a component fetches it.
    pub(crate) fn chunks(&self) -> Partition {
        self.partition("control", 1)
    }

    pub(crate) fn reports(&self) -> Partition {
        self.partition("status", 0)
    }

    pub(crate) fn logs(&self) -> Partition {
        self.partition("status", 1)
    }

    fn partition(&self, topic: &str, index: i32) -> Partition {
        Partition::new(format!("{FLEET_PREFIX}{self}.{topic}"), index)
    }
}

impl FromStr for TenantName {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let legal = |c: char| c.is_ascii_alphanumeric() || c == '-';
        if !(1..=48).contains(&name.len()) || !name.chars().all(legal) {
            return Err(format!(
                "{name:?} cannot name a tenant: use up to 48 letters, digits and '-'"
            ));
        }
        if FLEET_PREFIX.strip_suffix('.') == Some(name) {
            return Err(format!("{name:?} cannot name a tenant: it is reserved"));
        }
        Ok(Self(name.into()))
    }
}

impl TryFrom<String> for TenantName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl fmt::Display for TenantName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
