//! Spells Confluent's decimal message as a string, as Avro's decimals are.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::{Kind, MessageDescriptor};
use serde_json::{Value, json};

use crate::decimal::{self, Decimal};
use crate::misfit::{Misfit, Result};

pub const NAME: &str = "confluent.type.Decimal";

pub fn to_strings(message: &MessageDescriptor, value: &mut Value) -> Result<()> {
    convert(message, value, |value| {
        let unscaled = BASE64_STANDARD.decode(value["value"].as_str().unwrap_or_default());
        let (mut text, scale) = (Vec::new(), value["scale"].as_i64().unwrap_or_default());
        decimal::write(&unscaled.map_err(Misfit::new)?, scale, &mut text)?;
        serde_json::from_slice(&text).map_err(Misfit::new)
    })
}

pub fn to_messages(message: &MessageDescriptor, value: &mut Value) -> Result<()> {
    convert(message, value, |value| {
        let text = (value.as_str()).ok_or_else(|| Misfit::new("expected a decimal in quotes"))?;
        let number = Decimal::parse(text.as_bytes())?;
        Ok(json!({
            "value": number.with_bytes(|unscaled| BASE64_STANDARD.encode(unscaled)),
            "precision": number.precision().max(1),
            "scale": number.scale,
        }))
    })
}

fn convert(
    message: &MessageDescriptor,
    value: &mut Value,
    each: fn(&Value) -> Result<Value>,
) -> Result<()> {
    if message.full_name() == NAME && !value.is_null() {
        *value = each(value)?;
        return Ok(());
    }
    for (name, member) in value.as_object_mut().into_iter().flatten() {
        let field = (message.get_field_by_name(name)).or(message.get_field_by_json_name(name));
        let Some(Kind::Message(inner)) = field.map(|field| field.kind()) else {
            continue;
        };
        let result = match member {
            Value::Array(items) => items.iter_mut().try_for_each(|v| convert(&inner, v, each)),
            Value::Object(items) if inner.is_map_entry() => {
                match inner.map_entry_value_field().kind() {
                    Kind::Message(of) => items.values_mut().try_for_each(|v| convert(&of, v, each)),
                    _ => Ok(()),
                }
            }
            single => convert(&inner, single, each),
        };
        result.map_err(|misfit| misfit.in_field(name))?;
    }
    Ok(())
}
