//! Masks the personal data in JSON orders. `wasmill demo` runs this handler.

use serde_json::Value;
use wasmill_sdk::{Failure, Record, Result, Verdict, map_json};

wasmill_sdk::handler!(handle);

fn handle(record: &Record) -> Result<Verdict> {
    map_json(record, |mut order: Value| {
        if order["payment"] == "pending" && record.attempt() == 1 {
            return Err(Failure::retry("the payment is still pending"));
        }
        // A bug, left in to show a trap: not every order has a first item.
        if let Some(items) = order["items"].as_array() {
            order["first_item"] = items[0].clone();
        }
        mask(&mut order);
        Ok(order)
    })
}

/// Masks each `email` and `card`, at any depth.
fn mask(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(mask),
        Value::Object(fields) => {
            for (name, field) in fields {
                match (name.as_str(), &*field) {
                    ("email", Value::String(email)) => *field = mask_email(email).into(),
                    ("card", Value::String(card)) => *field = mask_card(card).into(),
                    ("card", Value::Number(card)) => *field = mask_card(&card.to_string()).into(),
                    _ => mask(field),
                }
            }
        }
        _ => {}
    }
}

fn mask_email(email: &str) -> String {
    match email.rsplit_once('@') {
        Some((user, domain)) => format!("{user:.1}***@{domain}"),
        None => "***".to_owned(),
    }
}

fn mask_card(card: &str) -> String {
    let digits: String = card.chars().filter(char::is_ascii_digit).collect();
    format!("**** {}", &digits[digits.len().saturating_sub(4)..])
}
