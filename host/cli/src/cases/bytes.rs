//! How a case spells bytes, and what each spelling matches.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_json::Value;
use serde_json::value::RawValue;

const FORMS: &str = r#"a string, null, {"json": ...} or {"base64": "..."}, or in an expectation {"contains": "..."} or {"any": true}"#;

#[derive(Clone, Default, PartialEq)]
pub enum Pattern {
    #[default]
    Null,
    Text(String),
    /// As it was written, so that a handler sees its keys' order and its numbers' digits.
    Json(String),
    Binary(Vec<u8>),
    Contains(String),
    Any,
}

/// A pattern that spells out its bytes, as an input must.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "Pattern")]
pub struct Bytes(Pattern);

impl Bytes {
    /// Never as JSON, which would lose its line breaks.
    pub fn exactly(bytes: Option<&[u8]>) -> Self {
        Self(Pattern::spell(bytes, false))
    }

    pub fn of(bytes: &[u8]) -> Self {
        Self(Pattern::spell(Some(bytes), false))
    }

    pub fn get(&self) -> Option<&[u8]> {
        self.0.literal()
    }

    pub fn is_null(&self) -> bool {
        self.0 == Pattern::Null
    }
}

impl TryFrom<Pattern> for Bytes {
    type Error = &'static str;

    fn try_from(pattern: Pattern) -> Result<Self, Self::Error> {
        match pattern {
            Pattern::Contains(_) | Pattern::Any => {
                Err("`contains` and `any` are only for expectations")
            }
            _ => Ok(Self(pattern)),
        }
    }
}

impl Pattern {
    /// The most readable pattern for these bytes.
    pub fn of(bytes: Option<&[u8]>) -> Self {
        Self::spell(
            bytes,
            bytes.is_some_and(|bytes| matches!(bytes, [b'{' | b'[', ..])),
        )
    }

    pub fn matches(&self, bytes: Option<&[u8]>) -> bool {
        match self {
            Self::Any => true,
            Self::Contains(part) => {
                bytes.is_some_and(|bytes| String::from_utf8_lossy(bytes).contains(part))
            }
            Self::Json(json) => bytes
                .and_then(parse)
                .is_some_and(|found| Some(found) == parse(json.as_bytes())),
            _ => self.literal() == bytes,
        }
    }

    /// Itself if it matches, or else a pattern that does, of the same form if possible.
    pub fn revised(&self, bytes: Option<&[u8]>) -> Self {
        match (self, bytes) {
            _ if self.matches(bytes) => self.clone(),
            (Self::Binary(_), Some(bytes)) => Self::Binary(bytes.to_vec()),
            (Self::Text(_), _) => Self::spell(bytes, false),
            (Self::Json(_), _) => Self::spell(bytes, true),
            _ => Self::of(bytes),
        }
    }

    fn spell(bytes: Option<&[u8]>, prefer_json: bool) -> Self {
        let Some(bytes) = bytes else {
            return Self::Null;
        };
        match str::from_utf8(bytes) {
            // A case is one line, and JSON has raw line breaks only between its tokens.
            Ok(text) if prefer_json && parse(bytes).is_some() => Self::Json(
                text.lines()
                    .map(|line| line.trim_ascii().replace('\r', ""))
                    .collect(),
            ),
            Ok(text) => Self::Text(text.to_owned()),
            Err(_) => Self::Binary(bytes.to_vec()),
        }
    }

    fn literal(&self) -> Option<&[u8]> {
        match self {
            Self::Text(text) | Self::Json(text) => Some(text.as_bytes()),
            Self::Binary(bytes) => Some(bytes),
            Self::Null | Self::Contains(_) | Self::Any => None,
        }
    }
}

/// Parses JSON so that equal data compares equal: languages differ on whether to write 1 or 1.0.
pub fn parse(json: &[u8]) -> Option<Value> {
    fn unify(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(unify),
            Value::Object(fields) => fields.values_mut().for_each(unify),
            Value::Number(number) if number.is_f64() => {
                let is_whole = |float: &f64| float.fract() == 0.0 && float.abs() < i64::MAX as f64;
                if let Some(whole) = number.as_f64().filter(is_whole) {
                    *value = (whole as i64).into();
                }
            }
            _ => {}
        }
    }
    let mut value = serde_json::from_slice(json).ok()?;
    unify(&mut value);
    Some(value)
}

/// The spellings that are objects.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Tagged<'a> {
    Json(&'a RawValue),
    Base64(String),
    Contains(&'a str),
    Any(bool),
}

impl Serialize for Pattern {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let tagged = match self {
            Self::Null => return out.serialize_none(),
            Self::Text(text) => return out.serialize_str(text),
            Self::Json(json) => {
                Tagged::Json(serde_json::from_str(json).map_err(ser::Error::custom)?)
            }
            Self::Binary(bytes) => Tagged::Base64(BASE64_STANDARD.encode(bytes)),
            Self::Contains(part) => Tagged::Contains(part),
            Self::Any => Tagged::Any(true),
        };
        tagged.serialize(out)
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(Spelling)
    }
}

struct Spelling;

impl<'de> Visitor<'de> for Spelling {
    type Value = Pattern;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(FORMS)
    }

    fn visit_unit<E: Error>(self) -> Result<Pattern, E> {
        Ok(Pattern::Null)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Pattern, E> {
        Ok(Pattern::Text(text.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Pattern, A::Error> {
        let unknown = || {
            Error::custom(format_args!(
                "this object is no spelling of bytes, expected {FORMS}"
            ))
        };
        let pattern = match map.next_key::<String>()?.as_deref() {
            Some("json") => Pattern::Json(map.next_value::<Box<RawValue>>()?.get().to_owned()),
            Some("base64") => {
                let bytes = BASE64_STANDARD.decode(map.next_value::<String>()?);
                Pattern::Binary(bytes.map_err(|e| Error::custom(format_args!("bad base64: {e}")))?)
            }
            Some("contains") => Pattern::Contains(map.next_value()?),
            Some("any") if map.next_value()? => Pattern::Any,
            _ => return Err(unknown()),
        };
        match map.next_key::<String>()? {
            Some(_) => Err(unknown()),
            None => Ok(pattern),
        }
    }
}
