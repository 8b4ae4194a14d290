//! The manifest's values that take more than one form.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::anyhow;
use serde::Deserialize;
use toml::{Table, Value};

/// Where a group with no commit begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub enum Start {
    #[default]
    Earliest,
    Latest,
    At(jiff::Timestamp),
}

impl TryFrom<Value> for Start {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value.as_str().map_or_else(|| value.to_string(), str::to_owned).as_str() {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            time => time.parse().map(Self::At).map_err(
                |_| "expected \"earliest\", \"latest\" or a time with its offset, such as \"2027-01-01T00:00:00Z\"",
            ),
        }
    }
}

/// `None` is "unlimited".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Attempts(pub Option<NonZeroU32>);

impl TryFrom<Value> for Attempts {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        count_or("unlimited", &value).map(Self)
    }
}

/// `None` is "never".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub struct HoldAfter(pub Option<NonZeroU32>);

impl TryFrom<Value> for HoldAfter {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        count_or("never", &value).map(Self)
    }
}

fn count_or(word: &str, value: &Value) -> Result<Option<NonZeroU32>, String> {
    if value.as_str() == Some(word) {
        return Ok(None);
    }
    let count = value
        .as_integer()
        .and_then(|count| NonZeroU32::new(count.try_into().ok()?));
    count
        .map(Some)
        .ok_or_else(|| format!("expected a number from 1, or \"{word}\""))
}

/// Names with values as text. Numbers and booleans need no quotes, and neither do dotted names.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Table")]
pub struct Properties(pub BTreeMap<String, String>);

/// Names only: values may be secrets.
impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl TryFrom<Table> for Properties {
    type Error = String;

    fn try_from(table: Table) -> Result<Self, String> {
        let mut properties = BTreeMap::new();
        let mut entries: Vec<(String, Value)> = table.into_iter().collect();
        while let Some((name, value)) = entries.pop() {
            let text = match value {
                Value::Table(table) => {
                    entries.extend(
                        table
                            .into_iter()
                            .map(|(key, value)| (format!("{name}.{key}"), value)),
                    );
                    continue;
                }
                Value::Array(_) => {
                    return Err(format!("`{name}` is a list: write it as one string"));
                }
                Value::String(text) => text,
                other => other.to_string(),
            };
            if properties.insert(name.clone(), text).is_some() {
                return Err(format!("`{name}` is set twice"));
            }
        }
        Ok(Self(properties))
    }
}

/// Where the host finds a secret.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub enum Secret {
    Env(String),
    File(PathBuf),
}

/// By hand, because serde's message would quote a secret that was written in place.
impl TryFrom<Value> for Secret {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let only = |key| {
            value
                .as_table()
                .filter(|table| table.len() == 1)?
                .get(key)?
                .as_str()
        };
        let env = only("env").map(|name| Self::Env(name.into()));
        env.or(only("file").map(|path| Self::File(path.into())))
            .ok_or("a secret is { env = \"NAME\" } or { file = \"PATH\" }, never its value")
    }
}

impl Secret {
    pub fn resolve(&self) -> anyhow::Result<String> {
        let text = match self {
            Self::Env(name) => std::env::var(name)
                .map_err(|_| anyhow!("the environment variable {name} is not set"))?,
            Self::File(path) => crate::read_text("the file", path, 1)?,
        };
        // What an editor or `echo` adds is not part of the secret.
        let text = wasmill_io::tidy(&text);
        Ok(text.trim_matches(['\r', '\n']).to_owned())
    }
}
