//! A schema of any format, and what it makes of bytes and of JSON.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::limits::{MAX_BYTES, MAX_REFERENCES, MAX_SCHEMA_BYTES, too_large};
use crate::{Longs, Misfit, avro, json_schema, protobuf};

/// Roughly the bytes that a schema in JSON takes for each of its text.
const GROWTH: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Avro,
    Protobuf,
    JsonSchema,
}

/// A schema's text, with all that it refers to.
#[derive(Clone, Debug)]
pub struct Source {
    pub format: Format,
    pub text: String,
    /// Names and texts. Each comes after those that it refers to itself.
    pub references: Vec<(String, String)>,
}

#[derive(Clone)]
pub struct Schema {
    compiled: Compiled,
    /// Roughly the bytes that it takes.
    pub(crate) size: usize,
}

#[derive(Clone)]
enum Compiled {
    Avro(Arc<avro::Schema>),
    Protobuf(protobuf::Schema),
    Json(Arc<json_schema::Schema>),
}

/// Turns what follows a schema's id into JSON.
pub struct Decoder {
    decoding: Decoding,
    /// Roughly the bytes that it takes, beside the reader's schema.
    pub(crate) size: usize,
}

enum Decoding {
    Avro(avro::Plan),
    Protobuf(protobuf::Decoder),
    Json(Arc<json_schema::Schema>),
}

/// Turns JSON into what follows a schema's id.
pub struct Encoder(Encoding);

enum Encoding {
    Avro(Arc<avro::Schema>),
    Protobuf(protobuf::Encoder),
    Json(Arc<json_schema::Schema>),
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Avro => "Avro",
            Self::Protobuf => "Protobuf",
            Self::JsonSchema => "JSON Schema",
        })
    }
}

impl Source {
    pub fn new(format: Format, text: impl Into<String>) -> Self {
        Self {
            format,
            text: text.into(),
            references: Vec::new(),
        }
    }

    pub(crate) fn referred(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.references.iter()).map(|(name, text)| (name.as_str(), text.as_str()))
    }

    pub(crate) fn size(&self) -> usize {
        self.text.len() + self.referred().map(|(_, text)| text.len()).sum::<usize>()
    }

    pub(crate) fn check_size(&self) -> Result<()> {
        ensure!(
            self.size() <= MAX_SCHEMA_BYTES && self.references.len() <= MAX_REFERENCES,
            "it is over the limit of {} MiB and {MAX_REFERENCES} references",
            MAX_SCHEMA_BYTES >> 20
        );
        Ok(())
    }

    pub fn compile(&self) -> Result<Schema> {
        let compile = || {
            self.check_size()?;
            let compiled = match self.format {
                Format::Avro => Compiled::Avro(Arc::new(avro::parse(self)?)),
                Format::Protobuf => Compiled::Protobuf(protobuf::Schema::new(self)?),
                Format::JsonSchema => Compiled::Json(Arc::new(json_schema::Schema::new(self)?)),
            };
            let size = match &compiled {
                Compiled::Avro(schema) => GROWTH * self.size() + schema.name_bytes,
                Compiled::Protobuf(schema) => self.size() + schema.size(),
                Compiled::Json(_) => GROWTH * self.size(),
            };
            anyhow::Ok(Schema { compiled, size })
        };
        compile().with_context(|| format!("it cannot be used as {}", self.format))
    }
}

impl Schema {
    pub fn format(&self) -> Format {
        match self.compiled {
            Compiled::Avro(_) => Format::Avro,
            Compiled::Protobuf(_) => Format::Protobuf,
            Compiled::Json(_) => Format::JsonSchema,
        }
    }

    /// Reads what was written with this schema, as `reader`, which may be itself, would have it.
    pub fn decoder(&self, reader: &Schema, longs: Longs) -> Result<Decoder> {
        let decoding = match (&self.compiled, &reader.compiled) {
            (Compiled::Avro(writer), Compiled::Avro(reader)) => {
                Decoding::Avro(avro::Plan::new(writer, reader, longs)?)
            }
            (Compiled::Protobuf(writer), Compiled::Protobuf(reader)) => {
                Decoding::Protobuf(protobuf::Decoder::new(writer, reader, longs))
            }
            (Compiled::Json(_), Compiled::Json(reader)) => Decoding::Json(reader.clone()),
            _ => bail!(
                "it is {}, and the reader's is {}",
                self.format(),
                reader.format()
            ),
        };
        let size = match &decoding {
            Decoding::Avro(plan) => plan.size,
            _ => self.size,
        };
        Ok(Decoder { decoding, size })
    }

    /// `message` is the full name of a Protobuf message. The default is the file's first.
    pub fn encoder(&self, message: Option<&str>) -> Result<Encoder> {
        Ok(Encoder(match (&self.compiled, message) {
            (Compiled::Protobuf(schema), _) => {
                Encoding::Protobuf(protobuf::Encoder::new(schema, message)?)
            }
            (_, Some(_)) => bail!("`message` is for Protobuf, and this is {}", self.format()),
            (Compiled::Avro(schema), None) => Encoding::Avro(schema.clone()),
            (Compiled::Json(schema), None) => Encoding::Json(schema.clone()),
        }))
    }
}

impl Decoder {
    /// Appends to `json`, of which a failure leaves a part.
    pub fn decode(&self, bytes: &[u8], json: &mut Vec<u8>) -> Result<(), Misfit> {
        match &self.decoding {
            _ if bytes.len() > MAX_BYTES => Err(too_large()),
            Decoding::Avro(plan) => avro::decode(plan, bytes, json),
            Decoding::Protobuf(decoder) => decoder.decode(bytes, json),
            Decoding::Json(schema) => schema.copy(bytes, json),
        }
    }
}

impl Encoder {
    /// Appends to `bytes`, of which a failure leaves a part.
    pub fn encode(&self, json: &[u8], bytes: &mut Vec<u8>) -> Result<(), Misfit> {
        let limit = bytes.len() + MAX_BYTES;
        match &self.0 {
            _ if json.len() > MAX_BYTES => Err(too_large()),
            Encoding::Avro(schema) => avro::encode(schema, json, bytes),
            Encoding::Protobuf(encoder) => encoder.encode(json, bytes),
            Encoding::Json(schema) => schema.copy(json, bytes),
        }?;
        (bytes.len() <= limit).then_some(()).ok_or_else(too_large)
    }
}
