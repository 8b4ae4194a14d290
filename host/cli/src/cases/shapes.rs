//! The values in a case that take more than one form, or only some of a type's values.

use std::fmt;
use std::time::Duration;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};
use wasmill_sandbox::FailureKind;

use super::{Failure, Input};

/// Keeps `null` apart from an absent key, which a plain `Option` does not.
pub fn given<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    json: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(json).map(Some)
}

// Visitors, because an untagged enum would hide what is wrong inside the form that was meant.

pub(super) fn one_or_more<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<Input>, D::Error> {
    struct Inputs;

    impl<'de> Visitor<'de> for Inputs {
        type Value = Vec<Input>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(r#"a record, such as {"value": "text"}, or a list of records"#)
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
            Ok(vec![Input::deserialize(MapAccessDeserializer::new(map))?])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
            Vec::deserialize(SeqAccessDeserializer::new(list))
        }
    }

    json.deserialize_any(Inputs)
}

pub(super) fn cause_or_failure<'de, D: Deserializer<'de>>(
    json: D,
) -> Result<Option<Failure>, D::Error> {
    struct Fails;

    impl<'de> Visitor<'de> for Fails {
        type Value = Failure;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(r#"a cause, such as "reject", or an object with a `cause`"#)
        }

        fn visit_str<E: Error>(self, cause: &str) -> Result<Failure, E> {
            Ok(Failure {
                cause: Cause::deserialize(IntoDeserializer::<E>::into_deserializer(cause))?,
                message: None,
                after_ms: None,
                record: None,
            })
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Failure, A::Error> {
            Failure::deserialize(MapAccessDeserializer::new(map))
        }
    }

    json.deserialize_any(Fails).map(Some)
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "&str")]
pub struct Cause(pub FailureKind);

impl TryFrom<String> for Cause {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let kind = FailureKind::ALL
            .into_iter()
            .find(|kind| kind.name() == name);
        kind.map(Self).ok_or_else(|| {
            let known = FailureKind::ALL.map(FailureKind::name).join(", ");
            format!("unknown cause `{name}`, expected one of {known}")
        })
    }
}

impl From<Cause> for &str {
    fn from(cause: Cause) -> Self {
        cause.0.name()
    }
}

/// An expected timestamp.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "Value", into = "Value")]
pub enum Time {
    Exactly(Option<i64>),
    Any,
}

impl TryFrom<Value> for Time {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        if value == Value::from(Self::Any) {
            return Ok(Self::Any);
        }
        (serde_json::from_value(value).map(Self::Exactly))
            .map_err(|_| r#"a timestamp is milliseconds since 1970, null or {"any": true}"#)
    }
}

impl From<Time> for Value {
    fn from(time: Time) -> Self {
        match time {
            Time::Exactly(time) => time.into(),
            Time::Any => json!({"any": true}),
        }
    }
}

/// A length of time, spelled as in a manifest.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "Value", into = "String")]
pub struct Span(pub Duration);

impl TryFrom<Value> for Span {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let time = value.as_str().map(humantime::parse_duration);
        (time.and_then(Result::ok).map(Self))
            .ok_or_else(|| format!(r#"{value} is not a length of time, such as "90s" or "2h""#))
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        humantime::format_duration(span.0).to_string()
    }
}

/// An HTTP reply's.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "u16")]
pub struct Status(pub u16);

impl Default for Status {
    fn default() -> Self {
        Self(200)
    }
}

impl TryFrom<u16> for Status {
    type Error = &'static str;

    fn try_from(status: u16) -> Result<Self, Self::Error> {
        match status {
            200..600 => Ok(Self(status)),
            _ => Err("a reply's status is from 200 to 599"),
        }
    }
}
