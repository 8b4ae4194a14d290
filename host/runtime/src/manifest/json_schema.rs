//! What editors are told of a manifest, or of a file like one. A key's doc comment is its help.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::transform::transform_subschemas;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::{Attempts, HoldAfter, Properties, Secret, Start};

/// The JSON Schema of a TOML file that [`parse`](super::parse) reads as `T`.
pub fn json_schema<T: JsonSchema>(title: &str) -> Value {
    // The newest draft that TOML editors know.
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    adapt(&mut schema);
    schema.insert("title".into(), title.into());
    schema.to_value()
}

fn adapt(schema: &mut Schema) {
    transform_subschemas(&mut adapt, schema);
    let Some(schema) = schema.as_object_mut() else {
        return;
    };
    // TOML has no null to offer, and no use for the names of Rust's integers.
    schema.retain(|key, value| !value.is_null() && key != "format");
    for key in ["type", "enum", "anyOf"] {
        if let Some(Value::Array(choices)) = schema.get_mut(key) {
            let is_null = |c: &Value| c.is_null() || c == "null" || c["type"] == "null";
            choices.retain(|choice| !is_null(choice));
        }
    }
    if let Some(Value::String(help)) = schema.get_mut("description") {
        *help = help.replace('\n', " ");
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(allow_variable);
    }
}

/// Where only some words will do, so will text with a `${VAR}` in it.
fn allow_variable(property: &mut Value) {
    let Some(property) = property.as_object_mut() else {
        return;
    };
    let mut choices = match (property.remove("anyOf")).or_else(|| property.remove("oneOf")) {
        Some(Value::Array(choices)) => choices,
        _ => match property.remove("enum") {
            Some(words) => vec![json!({ "enum": words })],
            None => return,
        },
    };
    choices.push(json!({ "type": "string", "pattern": r"\$\{\w+\}" }));
    property.insert("anyOf".into(), choices.into());
}

/// Stands for a `ByteSize`, in `#[schemars(with = "Size")]`.
pub struct Size;

/// For types that read themselves from any TOML value, so that nothing can be derived.
macro_rules! describe {
    ($($name:ident: $schema:tt)*) => {$(
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                schemars::json_schema!($schema)
            }
        }
    )*};
}

describe! {
    Size: { "type": ["string", "integer"], "minimum": 0 }
    Start: {
        "description": "Where a group with no commit begins: \"earliest\", \"latest\" or an RFC 3339 time.",
        "default": "earliest",
        "anyOf": [{ "enum": ["earliest", "latest"] }, { "type": "string", "pattern": r"^\d{4}" }]
    }
    Attempts: { "anyOf": [{ "type": "integer", "minimum": 1 }, { "enum": ["unlimited"] }] }
    HoldAfter: { "anyOf": [{ "type": "integer", "minimum": 1 }, { "enum": ["never"] }] }
    Properties: { "type": "object", "additionalProperties": { "not": { "type": "array" } } }
    Secret: {
        "type": "object",
        "properties": {
            "env": { "description": "The environment variable that holds it.", "type": "string" },
            "file": { "description": "The file that holds it.", "type": "string" }
        },
        "additionalProperties": false,
        "minProperties": 1,
        "maxProperties": 1
    }
}
