//! Avro on seeded schemas, values and damage.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::{avro, decode, encode};

/// A schema, and a value of it as a handler would see it.
fn sample(rng: &mut Rng, depth: u32) -> (Value, Value) {
    let text = |rng: &mut Rng| -> String {
        let letter = |rng: &mut Rng| match rng.u8(..12) {
            0 => rng.char(..),
            1 => rng.char(..'\u{80}'),
            _ => rng.alphanumeric(),
        };
        (0..rng.usize(..30)).map(|_| letter(rng)).collect()
    };
    match rng.u8(..if depth == 0 { 6 } else { 11 }) {
        0 => (json!("boolean"), json!(rng.bool())),
        1 => (json!("int"), json!(rng.i32(..) >> rng.u8(..32))),
        2 => (
            json!("long"),
            json!((rng.i64(..) >> rng.u8(..64)).to_string()),
        ),
        3 => (
            json!("double"),
            json!(f64::from_bits(rng.u64(..) & !(1 << 62))),
        ),
        4 => (json!("string"), json!(text(rng))),
        5 => {
            let schema =
                json!({"type": "bytes", "logicalType": "decimal", "precision": 50, "scale": 3});
            let whole = (rng.i128(..) >> rng.u8(..128)) | 1;
            (schema, json!(format!("{whole}.{:03}", rng.u16(..1000))))
        }
        6 => {
            let (items, item) = sample(rng, depth - 1);
            (
                json!({"type": "array", "items": items}),
                json!(vec![item; rng.usize(..4)]),
            )
        }
        7 => {
            let (values, value) = sample(rng, depth - 1);
            let members = (0..rng.u8(..3)).map(|_| (text(rng), value.clone()));
            (
                json!({"type": "map", "values": values}),
                Map::from_iter(members).into(),
            )
        }
        8 => match sample(rng, depth - 1) {
            (schema, value) if schema.is_array() => (schema, value),
            (schema, value) => (
                json!([schema, "null"]),
                if rng.bool() { value } else { Value::Null },
            ),
        },
        _ => {
            let (mut fields, mut object) = (Vec::new(), Map::new());
            for place in 0..rng.u8(..5) {
                // An object's members are sorted, so some come in the schema's order and some do not.
                let name = format!("{}{place}", rng.char('a'..='b'));
                let (schema, value) = sample(rng, depth - 1);
                fields.push(json!({"name": name, "type": schema}));
                object.insert(name, value);
            }
            let name = format!("R{}", rng.u64(..));
            (
                json!({"type": "record", "name": name, "fields": fields}),
                object.into(),
            )
        }
    }
}

#[test]
fn any_value_comes_back_as_it_was() {
    for seed in 0..3000 {
        let (schema, value) = sample(&mut Rng::with_seed(seed), 4);
        let schema = avro(&schema.to_string());
        let bytes = encode(&schema, &value.to_string()).unwrap();
        assert_eq!(
            encode(&schema, &format!("{value:#}")).unwrap(),
            bytes,
            "seed {seed}"
        );
        let json = decode(&schema, &bytes).unwrap();
        assert_eq!(
            serde_json::from_str::<Value>(&json).unwrap(),
            value,
            "seed {seed}"
        );
        assert_eq!(encode(&schema, &json).unwrap(), bytes, "seed {seed}");
    }
}

#[test]
fn damage_is_refused_or_gives_what_the_other_way_takes() {
    let mut refused = [0, 0];
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let (schema, value) = sample(&mut rng, 4);
        let (schema, json) = (avro(&schema.to_string()), value.to_string());
        let mut damage = |mut bytes: Vec<u8>| {
            let at = rng.usize(..=bytes.len());
            let end = bytes.len().min(at + rng.usize(..2));
            bytes.splice(at..end, [rng.u8(..)]);
            bytes
        };
        match decode(&schema, &damage(encode(&schema, &json).unwrap())) {
            Ok(json) => drop(serde_json::from_str::<Value>(&json).unwrap()),
            Err(_) => refused[0] += 1,
        }
        match encode(&schema, &String::from_utf8_lossy(&damage(json.into()))) {
            Ok(bytes) => drop(decode(&schema, &bytes).unwrap()),
            Err(_) => refused[1] += 1,
        }
    }
    assert!(
        refused.iter().all(|count| (100..2900).contains(count)),
        "{refused:?}"
    );
}
