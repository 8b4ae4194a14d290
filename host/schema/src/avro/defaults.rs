//! Encodes fields' defaults, which a schema spells in a JSON of Avro's own.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::types::{Id, Kind, Schema};
use crate::limits::{MAX_SCHEMA_BYTES, descend};
use crate::wire::{write_bytes, write_long};

/// By record, and place among its fields.
pub type Written = HashMap<(Id, usize), Value>;

struct Defaults<'a> {
    schema: &'a Schema,
    written: &'a Written,
    out: Vec<u8>,
    /// Values tried and bytes copied. Defaults that hold defaults can double with each level.
    work: usize,
}

/// A default that does not suit its type counts as none. Registries have long let those in.
pub fn encode_all(schema: &mut Schema, written: &Written) -> Result<()> {
    let mut work = 0;
    for (&(record, place), value) in written {
        let Kind::Record(fields) = &schema.nodes[record].kind else {
            continue;
        };
        let mut defaults = Defaults {
            schema,
            written,
            out: Vec::new(),
            work,
        };
        let encoded = defaults.value(fields.fields[place].node, value, 0);
        work = defaults.work;
        ensure!(work <= MAX_SCHEMA_BYTES, "its defaults are too large");
        let default = encoded.map(|()| defaults.out.into());
        if let Kind::Record(record) = &mut schema.nodes[record].kind {
            record.fields[place].default = default;
        }
    }
    Ok(())
}

impl Defaults<'_> {
    fn value(&mut self, node: Id, value: &Value, depth: usize) -> Option<()> {
        self.work += 1 + value.as_str().map_or(0, str::len);
        let depth = (descend(depth).ok()).filter(|_| self.work <= MAX_SCHEMA_BYTES)?;
        let number = || value.as_f64().or_else(|| value.as_str()?.parse().ok());
        let bytes = || -> Option<Vec<u8>> {
            let chars = value.as_str()?.chars();
            chars.map(|char| u8::try_from(char).ok()).collect()
        };
        let (schema, out) = (self.schema, &mut self.out);
        match &schema.nodes[node].kind {
            Kind::Null => value.as_null()?,
            Kind::Boolean => out.push(value.as_bool()?.into()),
            Kind::Int => write_long(i32::try_from(value.as_i64()?).ok()?.into(), out),
            Kind::Long => write_long(value.as_i64()?, out),
            Kind::Float => out.extend((number()? as f32).to_le_bytes()),
            Kind::Double => out.extend(number()?.to_le_bytes()),
            Kind::String => write_bytes(value.as_str()?.as_bytes(), out),
            Kind::Bytes => write_bytes(&bytes()?, out),
            Kind::Fixed(size) => out.extend(bytes().filter(|bytes| bytes.len() == *size)?),
            Kind::Enum(of) => write_long(*of.places.get(value.as_str()?.as_bytes())? as i64, out),
            Kind::Array(items) => {
                let values = value.as_array()?.iter();
                self.block(*items, values.map(|value| (None, value)), depth)?;
            }
            Kind::Map(items) => {
                let values = value.as_object()?.iter();
                self.block(*items, values.map(|(key, value)| (Some(key), value)), depth)?;
            }
            Kind::Union(union) => {
                let start = out.len();
                return (0..).zip(&union.branches).find_map(|(place, &branch)| {
                    self.out.truncate(start);
                    write_long(place, &mut self.out);
                    self.value(branch, value, depth)
                });
            }
            Kind::Record(record) => {
                let object = value.as_object()?;
                for (place, field) in record.fields.iter().enumerate() {
                    let value = object.get(&field.name).or(self.written.get(&(node, place)));
                    self.value(field.node, value?, depth)?;
                }
            }
        }
        Some(())
    }

    fn block<'v>(
        &mut self,
        node: Id,
        items: impl ExactSizeIterator<Item = (Option<&'v String>, &'v Value)>,
        depth: usize,
    ) -> Option<()> {
        if items.len() > 0 {
            write_long(items.len() as i64, &mut self.out);
        }
        for (key, value) in items {
            if let Some(key) = key {
                self.work += key.len();
                write_bytes(key.as_bytes(), &mut self.out);
            }
            self.value(node, value, depth)?;
        }
        self.out.push(0);
        Some(())
    }
}
