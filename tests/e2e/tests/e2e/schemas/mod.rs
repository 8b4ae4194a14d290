//! Pipelines whose handlers see JSON, by a Schema Registry.

mod apicurio;
mod commands;
mod confluent;
mod records;
mod registry;
mod tenants;

use serde_json::json;
use wasmill_e2e::{Pipeline, Record, Registry, framed};

const V1: &str = r#"{"type": "record", "name": "Sale", "fields": [{"name": "n", "type": "int"}]}"#;
const V2: &str = r#"{"type": "record", "name": "Sale", "fields": [{"name": "n", "type": "long"},
    {"name": "note", "type": "string", "default": "${none}"}]}"#;

/// A pipeline that decodes values, and a registry in which [`V1`] has the id 1.
fn decoding() -> (Pipeline, Registry) {
    let (mut pipeline, registry) = (Pipeline::new(1), Registry::start());
    registry.add("sales", V1);
    pipeline.set("registry.url", registry.url.as_str());
    pipeline.set("schemas.input", json!({"value": {"format": "avro"}}));
    (pipeline, registry)
}

/// A value of [`V1`], for an `n` below 64.
fn sale(id: u32, n: u8) -> Vec<u8> {
    framed(id, &[2 * n])
}

/// Has the puppet write the key and the value as it sees them.
fn echo(key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Record {
    Record::new(key, value).with_header("do", "echo")
}

fn values(records: &[wasmill_e2e::Stored]) -> Vec<&[u8]> {
    Vec::from_iter(records.iter().filter_map(|record| record.value.as_deref()))
}
