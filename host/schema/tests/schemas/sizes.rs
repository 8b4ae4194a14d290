//! Schemas and records that are small as they are written, and would be huge in memory.

use serde_json::{Value, json};
use wasmill_schema::Format::{Avro, Protobuf};
use wasmill_schema::{Choice, Longs, Rehearsal, Schemas};

use crate::{assert_refused, avro, compile, decode};

fn record(name: &str, types: impl IntoIterator<Item = Value>) -> Value {
    let field = |(n, of): (usize, Value)| json!({"name": format!("f{n}"), "type": of});
    let fields = Vec::from_iter(types.into_iter().enumerate().map(field));
    json!({"type": "record", "name": name, "fields": fields})
}

/// Its compiled size is about 4 KB for each field.
fn wide_message(fields: usize) -> String {
    let fields = String::from_iter((1..=fields).map(|n| format!("optional bool f{n} = {n};")));
    format!("message {} {{ {fields} }}", "M".repeat(900))
}

#[test]
fn a_resolution_is_refused_past_its_limit() {
    let resolve = |writer: Value, reader: Value| {
        avro(&writer.to_string()).decoder(&avro(&reader.to_string()), Longs::Strings)
    };
    // Each of the writer's symbols becomes the reader's long default.
    let (symbols, long) = (
        Vec::from_iter((0..1000).map(|n| format!("s{n}"))),
        "L".repeat(100_000),
    );
    let writer = json!({"type": "enum", "name": "E", "symbols": symbols});
    let reader = json!({"type": "enum", "name": "E", "symbols": [long], "default": long});
    assert_refused(resolve(writer, reader), "limit of 16 MiB");

    // Each of a union's branches fails against each of the reader's types, and names both.
    let fixed = |n| json!({"type": "fixed", "name": format!("{}{n}", &long[..1000]), "size": 1});
    let union = record("U", [Value::from_iter((0..200).map(fixed))]);
    let writer = record("R", [union].into_iter().chain(vec![json!("U"); 199]));
    let reader = record(
        "R",
        (0..200).map(|n| record(&format!("n{n}.U"), [json!("int")])),
    );
    assert_refused(resolve(writer, reader), "limit of 16 MiB");
}

#[test]
fn full_names_are_refused_past_their_limit() {
    let name = format!("{}.R", "n".repeat(1000));
    let aliased = json!({"type": "fixed", "name": name, "size": 1, "aliases": vec!["a"; 20_000]});
    for schema in [aliased, record(&name, vec![json!(["R"]); 20_000])] {
        assert_refused(compile(Avro, &schema.to_string(), &[]), "limit of 16 MiB");
    }
    assert_refused(
        compile(Protobuf, &wide_message(5000), &[]),
        "limit of 16 MiB",
    );
}

#[test]
fn a_file_counts_once_for_all_its_topics_and_the_total_is_bounded() {
    let topics = Vec::from_iter((0..9).map(|n| format!("t{n}")));
    let open = |file_of: fn(&str) -> String| {
        let mut schemas = Schemas::default();
        for topic in &topics {
            schemas.files.insert(file_of(topic), wide_message(2000));
            schemas.topics.entry(topic.clone()).or_default().value = Some(Choice {
                file: Some(file_of(topic)),
                ..Choice::default()
            });
        }
        Rehearsal::new(&schemas, &topics)
    };
    open(|_| "all.proto".into()).unwrap();
    assert_refused(open(|topic| format!("{topic}.proto")), "64 MiB in all");
}

#[test]
fn a_large_record_may_have_few_levels_of_any() {
    let text = "syntax = 'proto3'; import 'google/protobuf/any.proto';
        message A { repeated google.protobuf.Any any = 1; }";
    let schema = compile(Protobuf, text, &[]).unwrap();
    let wrap = |tag: u8, inner: &[u8]| {
        let length = integer_encoding::VarInt::encode_var_vec(inner.len());
        [&[tag], &length[..], inner].concat()
    };
    let any = |inner: Vec<u8>, _| {
        wrap(
            0x0a,
            &[wrap(0x0a, b"type.googleapis.com/A"), wrap(0x12, &inner)].concat(),
        )
    };
    // At the core is a field that the schema does not know.
    let nested = |levels, bytes| (0..levels).fold(wrap(0x7a, &vec![0; bytes]), any);
    let read = |message: Vec<u8>| decode(&schema, &[&[0], &message[..]].concat());
    assert_refused(read(nested(20, 4 << 20)), "levels of `Any`");
    read(nested(20, 1000)).unwrap();
    read(nested(2, 200_000).repeat(20)).unwrap();
}
