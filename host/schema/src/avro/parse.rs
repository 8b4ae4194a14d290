//! Reads an Avro schema's text.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::clock::Clock;
use super::defaults::{self, Written};
use super::types::{Enum, Field, Id, Kind, Logical, Node, Places, Record, Schema, Union};
use crate::limits::MAX_DIGITS;
use crate::{Source, json};

type Object = Map<String, Value>;

/// A short name in the text stands for a full name, of which each use can keep a copy.
const MAX_NAME_BYTES: usize = 16 << 20;

#[derive(Default)]
struct Parser {
    nodes: Vec<Node>,
    named: HashMap<String, Id>,
    defaults: Written,
    name_bytes: usize,
}

pub fn parse(source: &Source) -> Result<Schema> {
    let (mut parser, mut schema) = (Parser::default(), Schema::default());
    for (name, text) in source.referred() {
        (parser.text(text)).with_context(|| format!("in the reference `{name}`"))?;
    }
    schema.root = parser.text(&source.text)?;
    schema.nodes = parser.nodes;
    schema.name_bytes = parser.name_bytes;
    defaults::encode_all(&mut schema, &parser.defaults)?;
    Ok(schema)
}

impl Parser {
    fn text(&mut self, text: &str) -> Result<Id> {
        self.node(&serde_json::from_str(text).context("it is not JSON")?, "")
    }

    fn count_names(&mut self, bytes: usize) -> Result<()> {
        self.name_bytes = self.name_bytes.saturating_add(bytes);
        ensure!(
            self.name_bytes <= MAX_NAME_BYTES,
            "its full names are over the limit of {} MiB",
            MAX_NAME_BYTES >> 20
        );
        Ok(())
    }

    fn node(&mut self, schema: &Value, namespace: &str) -> Result<Id> {
        match schema {
            Value::String(name) => self.typed(name, &Object::new(), namespace),
            Value::Array(branches) => self.union(branches, namespace),
            Value::Object(object) => match member(object, "type")? {
                Value::String(name) => self.typed(name, object, namespace),
                inner => self.node(inner, namespace),
            },
            other => bail!("{other} is not a type"),
        }
    }

    fn typed(&mut self, name: &str, object: &Object, namespace: &str) -> Result<Id> {
        let kind = match name {
            "null" => Kind::Null,
            "boolean" => Kind::Boolean,
            "int" => Kind::Int,
            "long" => Kind::Long,
            "float" => Kind::Float,
            "double" => Kind::Double,
            "string" => Kind::String,
            "bytes" => Kind::Bytes,
            "array" => Kind::Array(self.node(member(object, "items")?, namespace)?),
            "map" => Kind::Map(self.node(member(object, "values")?, namespace)?),
            "record" | "error" | "enum" | "fixed" => return self.define(name, object, namespace),
            _ => {
                let known = self.named.get(&qualify(name, namespace));
                let known = known.or(self.named.get(name)).copied();
                return known.with_context(|| {
                    format!("the type `{name}` is not defined, here or in a reference")
                });
            }
        };
        Ok(self.add(name, kind, object))
    }

    fn add(&mut self, name: &str, kind: Kind, object: &Object) -> Id {
        self.nodes.push(Node {
            logical: logical(&kind, object),
            kind,
            name: name.into(),
            aliases: Vec::new(),
        });
        self.nodes.len() - 1
    }

    fn union(&mut self, branches: &[Value], namespace: &str) -> Result<Id> {
        let branches = branches.iter().map(|branch| self.node(branch, namespace));
        let branches = branches.collect::<Result<Vec<_>>>()?;
        let names = branches.iter().map(|&id| self.nodes[id].name.len()).sum();
        self.count_names(names)?;
        let nodes = || branches.iter().map(|&id| &self.nodes[id]);
        ensure!(
            !nodes().any(|node| matches!(node.kind, Kind::Union(_))),
            "a union holds a union"
        );
        let union = Union {
            places: places(nodes().map(|node| &node.name), "branch")?,
            null: nodes().position(|node| matches!(node.kind, Kind::Null)),
            branches,
        };
        Ok(self.add("union", Kind::Union(union), &Object::new()))
    }

    fn define(&mut self, kind: &str, object: &Object, namespace: &str) -> Result<Id> {
        let own = object.get("namespace").and_then(Value::as_str);
        let name = qualify(text(object, "name")?, own.unwrap_or(namespace));
        ensure!(name.len() <= 1024, "a type's name is over 1024 bytes long");
        let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
        self.count_names(2 * name.len() + aliases(object).count() * namespace.len())?;
        // Before its fields, which may refer to it.
        let id = self.add(&name, Kind::Record(Record::default()), object);
        self.named.insert(name.clone(), id);
        let kind = match kind {
            "fixed" => (object.get("size").and_then(Value::as_u64))
                .and_then(|size| u32::try_from(size).ok())
                .map(|size| Kind::Fixed(size as usize))
                .context("`size` must be a count of bytes"),
            "enum" => enumeration(object),
            _ => self.record(id, object, namespace),
        };
        let node = &mut self.nodes[id];
        node.kind = kind.with_context(|| format!("in `{name}`"))?;
        node.logical = logical(&node.kind, object);
        node.aliases = (aliases(object).map(|alias| qualify(alias, namespace))).collect();
        Ok(id)
    }

    fn record(&mut self, id: Id, object: &Object, namespace: &str) -> Result<Kind> {
        let mut fields = Vec::new();
        for field in list(object, "fields")? {
            let field = field.as_object().context("a field must be an object")?;
            let name = text(field, "name")?;
            let node = member(field, "type").and_then(|schema| self.node(schema, namespace));
            if let Some(default) = field.get("default") {
                self.defaults.insert((id, fields.len()), default.clone());
            }
            fields.push(Field {
                name: name.into(),
                key: json::key("", name),
                aliases: aliases(field).map(String::from).collect(),
                node: node.with_context(|| format!("in the field `{name}`"))?,
                default: None,
            });
        }
        let places = places(fields.iter().map(|field| &field.name), "field")?;
        Ok(Kind::Record(Record { fields, places }))
    }
}

fn enumeration(object: &Object) -> Result<Kind> {
    let symbol = |symbol: &Value| symbol.as_str().map(String::from);
    let symbols: Option<Vec<_>> = list(object, "symbols")?.iter().map(symbol).collect();
    let symbols = symbols.context("`symbols` must be strings")?;
    let places = places(symbols.iter(), "symbol")?;
    let default = object.get("default").and_then(Value::as_str);
    Ok(Kind::Enum(Enum {
        default: default.and_then(|default| places.get(default.as_bytes()).copied()),
        symbols,
        places,
    }))
}

/// As the specification asks, one that is unknown or does not suit its type is ignored.
fn logical(kind: &Kind, object: &Object) -> Option<Logical> {
    Some(match (object.get("logicalType")?.as_str()?, kind) {
        ("decimal", Kind::Bytes | Kind::Fixed(_)) => {
            let precision = object.get("precision")?.as_u64().filter(|p| *p > 0)?;
            let scale = object.get("scale").map_or(Some(0), Value::as_u64)?;
            let precision = precision.min(MAX_DIGITS as u64);
            (scale <= precision).then_some(Logical::Decimal {
                precision: precision as usize,
                scale: scale as i64,
            })?
        }
        ("big-decimal", Kind::Bytes) => Logical::BigDecimal,
        ("uuid", Kind::Fixed(16)) => Logical::Uuid,
        ("duration", Kind::Fixed(12)) => Logical::Duration,
        (name, Kind::Int) => Logical::Clock(Clock::of_int(name)?),
        (name, Kind::Long) => Logical::Clock(Clock::of_long(name)?),
        _ => return None,
    })
}

fn qualify(name: &str, namespace: &str) -> String {
    match name.contains('.') || namespace.is_empty() {
        true => name.trim_start_matches('.').into(),
        false => format!("{namespace}.{name}"),
    }
}

fn places<'a>(names: impl Iterator<Item = &'a String>, what: &str) -> Result<Places> {
    let mut places = Places::new();
    for (place, name) in names.enumerate() {
        let earlier = places.insert(name.as_bytes().into(), place);
        ensure!(earlier.is_none(), "the {what} `{name}` is there twice");
    }
    Ok(places)
}

fn aliases(object: &Object) -> impl Iterator<Item = &str> {
    let aliases = object.get("aliases").and_then(Value::as_array);
    aliases.into_iter().flatten().filter_map(Value::as_str)
}

fn member<'a>(object: &'a Object, key: &str) -> Result<&'a Value> {
    (object.get(key)).with_context(|| format!("`{key}` is missing"))
}

fn text<'a>(object: &'a Object, key: &str) -> Result<&'a str> {
    (member(object, key)?.as_str()).with_context(|| format!("`{key}` must be a string"))
}

fn list<'a>(object: &'a Object, key: &str) -> Result<&'a Vec<Value>> {
    (member(object, key)?.as_array()).with_context(|| format!("`{key}` must be an array"))
}
