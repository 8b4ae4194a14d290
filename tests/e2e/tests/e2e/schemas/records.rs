//! What handlers see of records, and what becomes of their outputs.

use std::fs;

use serde_json::json;
use wasmill_e2e::{Pipeline, Record, Signal, framed};

use super::{V1, V2, decoding, echo, sale, values};
use crate::operating::{assert_says, said};

fn with_order(key: &[u8], value: Option<Vec<u8>>, order: &str) -> Record {
    let record = Record::new(key, "").with_header("do", order);
    Record { value, ..record }
}

fn only_what_the_handler_sets_is_encoded(guest: &str) {
    let (mut pipeline, registry) = decoding();
    let (old_key, new_key) = (
        registry.add("old", r#""int""#),
        registry.add("new", r#""long""#),
    );
    let new = registry.add(&format!("{}-value", pipeline.output.name), V2);
    let raw = pipeline.add_topic("raw", 1, &[]);
    pipeline.set("output.topics", json!([pipeline.output.name, raw.name]));
    pipeline.use_guest(guest).set("retry.attempts", 1);
    pipeline.set("schemas.input", json!({"key": {}, "value": {}}));
    pipeline.set(
        "schemas.output",
        json!({"key": {"subject": "new"}, "value": {}}),
    );
    pipeline.set("schemas.topics", json!({&raw.name: {}}));
    // The number 1 in more bytes than it needs, which encoding it again would not keep.
    let (key, value) = (framed(old_key, b"\x82\0"), framed(1, b"\x82\0"));
    let record = |order| with_order(&key, Some(value.clone()), order);
    pipeline.input.send([
        record(""),
        record("echo"),
        record(r#"say={"n": 2, "note": ""}"#),
        record(r#"say={"n": "two"}"#),
        with_order(&key, None, "echo"),
        record(&format!("route={}", raw.name)),
    ]);
    pipeline.run_to_end();

    let (encoded_key, noted) = (framed(new_key, b"\x02"), framed(new, b"\x02\x0e${none}"));
    let outputs = pipeline.output.read().into_iter();
    assert_eq!(
        Vec::from_iter(outputs.map(|output| (output.record.key.unwrap(), output.record.value))),
        [
            (key.clone(), Some(value.clone())),
            (encoded_key.clone(), Some(noted)),
            (key.clone(), Some(framed(new, b"\x04\0"))),
            (encoded_key, None),
        ]
    );
    assert_eq!(values(&raw.read()), [&value]);
    let letters = pipeline.dead_letters.read();
    assert_eq!(values(&letters), [&value]);
    assert_eq!(letters[0].header("wasmill.cause"), Some("invalid-output"));
    let why = format!(
        "the schema for `{}`: schema {new}: at `n`, expected a number",
        pipeline.output.name
    );
    assert_says(letters[0].header("wasmill.error").unwrap(), &[&why]);
    assert_eq!(registry.requests("POST"), 0);
}

#[test]
fn only_what_a_handler_sets_is_encoded() {
    only_what_the_handler_sets_is_encoded("puppet");
}

#[test]
fn only_what_a_batch_handler_sets_is_encoded() {
    only_what_the_handler_sets_is_encoded("batch-puppet");
}

#[test]
fn what_cannot_be_decoded_is_a_dead_letter_at_once_in_every_world() {
    for guest in ["puppet", "batch-puppet", "plain"] {
        let (mut pipeline, registry) = decoding();
        let nulls = registry.add("nulls", r#"{"type": "array", "items": "null"}"#);
        let other = registry.add_as("other", json!({"schemaType": "JSON", "schema": "{}"}));
        let bad = [
            (b"plain text".to_vec(), "does not begin with a zero byte"),
            (Vec::new(), "does not begin with a zero byte"),
            (
                sale(99, 1),
                "schema 99: the registry says: Schema not found",
            ),
            (sale(99, 2), "schema 99"),
            (sale(u32::MAX, 1), "no id is that large"),
            (framed(1, b""), "schema 1: at `n`, a number is cut short"),
            (
                framed(nulls, b"\x80\xa8\xd6\xb9\x07\0"),
                "over the limit of 16 MiB",
            ),
            (framed(other, b"{}"), "the manifest asks for Avro"),
        ];
        let pair = |(n, (bytes, _)): (u8, &(Vec<u8>, _))| [bytes.clone(), sale(1, n)];
        let all = (0..).zip(&bad).flat_map(pair);
        pipeline.input.send(all.map(|value| echo("k", value)));
        pipeline.use_guest(guest).run_to_end();

        let expected = (0..bad.len()).map(|n| format!(r#"{{"n":{n}}}"#));
        assert_eq!(pipeline.output.texts(), Vec::from_iter(expected), "{guest}");
        let letters = pipeline.dead_letters.read();
        assert_eq!(letters.len(), bad.len(), "{guest}");
        for (letter, (bytes, why)) in letters.iter().zip(&bad) {
            assert_eq!(letter.value.as_ref(), Some(bytes));
            assert_eq!(letter.header("wasmill.cause"), Some("undecodable"));
            assert_eq!(letter.header("wasmill.attempts"), Some("1"));
            assert_says(letter.header("wasmill.error").unwrap(), &[why]);
        }
        assert_eq!(registry.requests("GET /schemas/ids/1"), 1);
    }
}

#[test]
fn state_belongs_to_the_keys_bytes_and_not_to_its_json() {
    let (mut pipeline, registry) = decoding();
    let same = registry.add("same", &V1.replace(' ', ""));
    let changelog = pipeline.use_counter();
    pipeline.set("schemas.input", json!({"key": {}}));
    let keys = [sale(1, 7), sale(same, 7), sale(1, 7)];
    (pipeline.input).send(keys.iter().map(|key| Record::new(&key[..], "v")));
    pipeline.run_to_end();

    let mut counts = pipeline.output.read();
    counts.retain(|output| output.key.as_ref() == Some(&keys[0]));
    assert_eq!(values(&counts), [b"1", b"2"]);
    let has_key = |key: &Vec<u8>| {
        (changelog.read().iter())
            .any(|entry| entry.key.as_ref().is_some_and(|own| own.ends_with(key)))
    };
    assert!(keys.iter().all(has_key));
}

#[test]
fn more_schemas_than_a_run_holds_keep_their_order() {
    let (pipeline, registry) = decoding();
    let ids =
        Vec::from_iter((0..50).map(|n| registry.add("many", &(V1.to_owned() + &" ".repeat(n)))));
    let sales = (0..2000).map(|n| echo("k", sale(ids[n % 50], (n % 60) as u8)));
    pipeline.input.send(sales);
    pipeline.run_to_end();
    let expected = (0..2000).map(|n| format!(r#"{{"n":{}}}"#, n % 60));
    assert_eq!(pipeline.output.texts(), Vec::from_iter(expected));
    assert_eq!(registry.requests("GET /schemas/ids/50"), 1);
}

#[test]
fn a_swap_brings_a_new_readers_schema_and_a_bad_one_is_refused() {
    let (mut pipeline, _registry) = decoding();
    let save = |pipeline: &Pipeline, text: &str| fs::write(pipeline.dir().join("sale.avsc"), text);
    save(&pipeline, V1).unwrap();
    pipeline.set("schemas.input", json!({"value": {"file": "sale.avsc"}}));
    let run = pipeline.start();
    let next = |n| {
        pipeline.input.send([echo("k", sale(1, n))]);
        run.wait_until("the output", || pipeline.output.written() == i64::from(n));
        pipeline.output.texts().pop().unwrap()
    };
    assert_eq!(next(1), r#"{"n":1}"#);

    save(&pipeline, "{").unwrap();
    run.signal(Signal::Hup);
    run.wait_until("the refusal", || {
        run.stderr().contains("the schema file sale.avsc")
    });
    assert_eq!(next(2), r#"{"n":2}"#);

    save(
        &pipeline,
        &format!("\u{feff}{}\r\n\r\n", V2.replace('\n', "\r\n")),
    )
    .unwrap();
    run.signal(Signal::Hup);
    run.wait_for_log("swapping");
    assert_eq!(next(3), r#"{"n":"3","note":"${none}"}"#);
}

#[test]
fn a_letter_is_replayed_once_its_schema_is_known() {
    let (mut pipeline, registry) = decoding();
    pipeline.input.send([echo("k", framed(2, b"\x02\x02a"))]);
    pipeline.run_to_end();
    assert_eq!(pipeline.dead_letters.written(), 1);

    assert_eq!(registry.add("sales", V2), 2);
    pipeline.set("schemas.longs", "numbers");
    assert_says(&said(&pipeline, "dead-letters replay"), &["1 replayed"]);
    assert_eq!(pipeline.output.texts(), [r#"{"n":1,"note":"a"}"#]);
}

#[test]
fn a_subjects_version_can_be_the_readers() {
    let (mut pipeline, registry) = decoding();
    let new = registry.add("sales", V2);
    pipeline.set(
        "schemas.input",
        json!({"value": {"subject": "sales", "version": 1}}),
    );
    (pipeline.input).send([echo("k", sale(1, 1)), echo("k", framed(new, b"\x02\0"))]);
    pipeline.run_to_end();
    assert_eq!(pipeline.output.texts(), [r#"{"n":1}"#]);
    let letter = pipeline.dead_letters.read().remove(0);
    assert_says(
        letter.header("wasmill.error").unwrap(),
        &["at `n`, the writer's `long`"],
    );
}
