//! Both ways against Confluent's own serializers, from the confluent-kafka Python package.

use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use wasmill_cluster::programs::confluent_serializers;
use wasmill_cluster::tools::output;
use wasmill_e2e::{Pipeline, Record, Registry};

use super::echo;

fn file(name: &str) -> PathBuf {
    (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/schemas/files")).join(name)
}

fn python(args: &[&str]) -> Result<String, String> {
    let mut python = Command::new("python3");
    python.env("PYTHONPATH", confluent_serializers().unwrap());
    python
        .env("NO_PROXY", "127.0.0.1")
        .arg(file("confluent.py"));
    output(python.args(args)).map_err(|error| error.to_string())
}

/// The handler must see Confluent's sample as `json`, and Confluent must read `json` as the sample.
/// `choice` is the output's schema, given the subject that Confluent's is under.
fn both_ways(format: &str, json: Value, choice: impl Fn(String) -> Value) {
    let (registry, mut reading, mut writing) =
        (Registry::start(), Pipeline::new(1), Pipeline::new(1));
    let (url, topic) = (registry.url.as_str(), reading.input.name.clone());
    let written = python(&[format, url, &topic]).unwrap();
    let bytes = |at| {
        BASE64_STANDARD
            .decode(written.split_whitespace().nth(at).unwrap())
            .unwrap()
    };
    reading.input.send([echo(bytes(0), bytes(1))]);
    reading.set("registry.url", url);
    reading.set(
        "schemas.input",
        json!({"key": {}, "value": {"format": format}}),
    );
    reading.run_to_end();
    assert_eq!(reading.dead_letters.read(), []);
    let seen = reading.output.read().remove(0).record;
    assert_eq!(seen.key.as_deref(), Some(&br#""k-1""#[..]));
    assert_eq!(
        serde_json::from_str::<Value>(seen.text().unwrap()).unwrap(),
        json
    );

    let altered = json
        .to_string()
        .replace("9007199254740993", "9007199254740992");
    let altered = altered.replace("-1.50", "-1.5");
    (writing.input).send([json.to_string(), altered].map(|text| echo(r#""k-1""#, text)));
    let (key, value) = (
        json!({"subject": format!("{topic}-key")}),
        choice(format!("{topic}-value")),
    );
    writing.set("registry.url", url).set("retry.attempts", 1);
    writing.set("schemas.output", json!({"key": key, "value": value}));
    writing.run_to_end();
    assert_eq!(writing.dead_letters.read(), []);
    let read = |Record { key, value, .. }: &Record| {
        let [key, value] =
            [key, value].map(|bytes| BASE64_STANDARD.encode(bytes.as_ref().unwrap()));
        python(&[format, url, &writing.output.name, &key, &value])
    };
    let outputs = writing.output.read();
    read(&outputs[0]).unwrap();
    assert!(
        read(&outputs[1])
            .unwrap_err()
            .contains("it is not the sample")
    );
}

/// A file that wasmill registers, with a reference under a subject that it registers too.
fn registered(name: &str, reference: &str, referred: &str) -> Value {
    let reference = json!({"name": reference, "file": file(referred), "subject": "own"});
    json!({"file": file(name), "references": [reference], "register": true})
}

#[test]
fn avro_with_logical_types_and_a_reference() {
    let payment = json!({
        "id": "9007199254740993",
        "amount": "-123456789012345678901234567890123456789012.30",
        "fee": "-0.005",
        "day": "1969-12-31",
        "paid": "2027-01-04T12:00:00.000001Z",
        "cutoff": "23:59:59.999",
        "rate": 0.1,
        "token": "AP8=",
        "state": "PAID",
        "tags": {"é\"\n😀": [null, -1]},
        "to": {"shop.Address": {"city": "Köln"}},
    });
    both_ways("avro", payment, |_| {
        registered("payment.avsc", "shop.Address", "address.avsc")
    });
}

#[test]
fn protobuf_with_a_nested_message_and_imports() {
    let line = json!({
        "line_id": "18446744073709551615",
        "taxes": [{"rate": 0.19}],
        "at": "1970-01-01T00:00:01.000000005Z",
        "price": "-1.50",
    });
    both_ways(
        "protobuf",
        line,
        |subject| json!({"subject": subject, "message": "shop.Order.Line"}),
    );
}

#[test]
fn json_schema_with_a_reference() {
    let order = json!({"items": [{"count": 9_007_199_254_740_993_u64}]});
    both_ways("json-schema", order, |_| {
        registered("order.json", "item.json", "item.json")
    });
}
