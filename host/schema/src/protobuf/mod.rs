//! Protobuf to JSON and back, in its own JSON mapping.

mod bounded;
mod decimals;
mod imports;
mod options;
mod size;

use anyhow::{Context, anyhow};
use prost_reflect::prost::Message;
use prost_reflect::{
    Cardinality, DynamicMessage, FileDescriptor, MessageDescriptor, ReflectMessage,
    SerializeOptions, Value,
};

use crate::misfit::{Misfit, Result};
use crate::wire::{read_long, write_long};
use crate::{Longs, Source, json};

#[derive(Clone)]
pub struct Schema {
    file: FileDescriptor,
    /// The compiler adds a message for each map. Indexes count only those that the schema spells out.
    counts_map_entries: bool,
    has_decimals: bool,
}

pub struct Decoder {
    writer: Schema,
    reader: Schema,
    options: SerializeOptions,
}

pub struct Encoder {
    message: MessageDescriptor,
    /// Where the message is in its file, as the wire format has it.
    indexes: Vec<u8>,
    has_decimals: bool,
    has_required_fields: bool,
}

impl Schema {
    pub fn new(source: &Source) -> anyhow::Result<Self> {
        let file = imports::compile(source)?;
        let text = &source.text;
        Ok(Self {
            counts_map_entries: imports::descriptor(text).is_some() || text.contains("map_entry"),
            has_decimals: (file.parent_pool().get_message_by_name(decimals::NAME)).is_some(),
            file,
        })
    }

    pub fn size(&self) -> usize {
        let files = self.file.parent_pool().files();
        files
            .map(|file| size::of_file(file.file_descriptor_proto()))
            .sum()
    }

    /// The messages within `parent`, or else at the top of the file.
    fn messages(&self, parent: Option<&MessageDescriptor>) -> Vec<MessageDescriptor> {
        let counts = |child: &MessageDescriptor| self.counts_map_entries || !child.is_map_entry();
        match parent {
            Some(parent) => parent.child_messages().filter(counts).collect(),
            None => self.file.messages().collect(),
        }
    }

    /// Reads the indexes that name a message. None at all stands for the first.
    fn read_message(&self, bytes: &mut &[u8]) -> Result<MessageDescriptor> {
        let unknown = || Misfit::new("its message indexes name no message of the schema");
        let count = read_long(bytes)?;
        let mut message = self.file.messages().next().filter(|_| count == 0);
        for _ in 0..count {
            let index = usize::try_from(read_long(bytes)?).map_err(|_| unknown())?;
            let mut messages = self.messages(message.as_ref()).into_iter();
            message = Some(messages.nth(index).ok_or_else(unknown)?);
        }
        message.ok_or_else(unknown)
    }

    fn indexes(&self, message: &MessageDescriptor) -> Option<Vec<usize>> {
        let parent = message.parent_message();
        let mut indexes = (parent.as_ref()).map_or(Some(Vec::new()), |own| self.indexes(own))?;
        indexes.push((self.messages(parent.as_ref()).iter()).position(|own| own == message)?);
        Some(indexes)
    }
}

impl Decoder {
    pub fn new(writer: &Schema, reader: &Schema, longs: Longs) -> Self {
        Self {
            writer: writer.clone(),
            reader: reader.clone(),
            options: SerializeOptions::new()
                .use_proto_field_name(true)
                .skip_default_fields(false)
                .stringify_64_bit_integers(longs == Longs::Strings),
        }
    }

    pub fn decode(&self, mut bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let written = self.writer.read_message(&mut bytes)?;
        let name = written.full_name();
        let read = (self.reader.file.parent_pool().get_message_by_name(name))
            .ok_or_else(|| Misfit::new(format!("the reader has no message `{name}`")))?;
        let message = DynamicMessage::decode(read.clone(), bytes).map_err(Misfit::new)?;
        let start = out.len();
        bounded::write(&message, bytes.len(), &self.options, out)?;
        if self.reader.has_decimals {
            let mut value = serde_json::from_slice(&out[start..]).map_err(Misfit::new)?;
            decimals::to_strings(&read, &mut value)?;
            out.truncate(start);
            json::write(&value, out);
        }
        Ok(())
    }
}

impl Encoder {
    pub fn new(schema: &Schema, name: Option<&str>) -> anyhow::Result<Self> {
        let pool = schema.file.parent_pool();
        let message = match name {
            Some(name) => pool.get_message_by_name(name),
            None => Some(schema.file.messages().next().context("it has no message")?),
        };
        let placed = message.and_then(|message| Some((schema.indexes(&message)?, message)));
        let (path, message) = placed.ok_or_else(|| {
            let all = schema.file.messages().map(|own| own.full_name().to_owned());
            let (name, all) = (name.unwrap_or_default(), all.collect::<Vec<_>>().join(", "));
            anyhow!("it has no message `{name}`; give a full name, such as one of: {all:.300}")
        })?;
        let path = if path == [0] { Vec::new() } else { path };
        let mut indexes = Vec::new();
        for number in [path.len()].into_iter().chain(path) {
            write_long(number as i64, &mut indexes);
        }
        let has_required_fields = (pool.all_messages())
            .filter(|message| message.package_name() != "google.protobuf")
            .any(|message| (message.fields()).any(|f| f.cardinality() == Cardinality::Required));
        Ok(Self {
            message,
            indexes,
            has_decimals: schema.has_decimals,
            has_required_fields,
        })
    }

    pub fn encode(&self, text: &[u8], out: &mut Vec<u8>) -> Result<()> {
        json::measure(text)?;
        let message = if self.has_decimals {
            let mut value = serde_json::from_slice(text).map_err(Misfit::new)?;
            decimals::to_messages(&self.message, &mut value)?;
            self.parse(&serde_json::to_vec(&value).map_err(Misfit::new)?)?
        } else {
            self.parse(text)?
        };
        if self.has_required_fields {
            check_required(&message)?;
        }
        out.extend_from_slice(&self.indexes);
        message.encode(out).map_err(Misfit::new)
    }

    fn parse(&self, text: &[u8]) -> Result<DynamicMessage> {
        let mut json = serde_json::Deserializer::from_slice(text);
        let message = DynamicMessage::deserialize(self.message.clone(), &mut json);
        (message.and_then(|message| json.end().map(|()| message)))
            .map_err(|error| self.locate(&error, text))
    }

    /// Parses again, as only a failure should pay for keeping the path.
    #[cold]
    fn locate(&self, error: &serde_json::Error, text: &[u8]) -> Misfit {
        use serde_path_to_error::{Deserializer, Segment, Track};
        let (mut json, mut track) = (serde_json::Deserializer::from_slice(text), Track::new());
        let tracked = Deserializer::new(&mut json, &mut track);
        _ = DynamicMessage::deserialize(self.message.clone(), tracked);
        let why = Misfit::new(format!("{:.300}", error.to_string()));
        let path = track.path();
        path.iter().rev().fold(why, |misfit, step| match step {
            Segment::Seq { index } => misfit.in_item(*index),
            Segment::Map { key } => misfit.in_field(key),
            _ => misfit,
        })
    }
}

/// prost would write a proto2 message without them, which other readers refuse.
fn check_required(message: &DynamicMessage) -> Result<()> {
    fn check_value(value: &Value) -> Result<()> {
        match value {
            Value::Message(message) => check_required(message),
            Value::List(items) => items.iter().try_for_each(check_value),
            Value::Map(items) => items.values().try_for_each(check_value),
            _ => Ok(()),
        }
    }
    for field in message.descriptor().fields() {
        let result = match (message.has_field(&field), field.cardinality()) {
            (true, _) => check_value(&message.get_field(&field)),
            (false, Cardinality::Required) => Err(Misfit::new("the required field is missing")),
            (false, _) => Ok(()),
        };
        result.map_err(|misfit| misfit.in_field(field.name()))?;
    }
    Ok(())
}
