//! Each format between bytes and JSON. The end-to-end tests hold the bytes against Confluent's.

mod avro;
mod evolution;
mod json_schema;
mod protobuf;
mod random;
mod sizes;

use wasmill_schema::{Format, Longs, Schema, Source};

fn compile(format: Format, text: &str, references: &[(&str, &str)]) -> anyhow::Result<Schema> {
    let mut source = Source::new(format, text);
    let owned = |&(name, text): &(&str, &str)| (name.into(), text.into());
    source.references.extend(references.iter().map(owned));
    source.compile()
}

#[track_caller]
fn avro(text: &str) -> Schema {
    compile(Format::Avro, text, &[]).unwrap()
}

fn encode(schema: &Schema, json: &str) -> Result<Vec<u8>, String> {
    let (encoder, mut bytes) = (schema.encoder(None).unwrap(), Vec::new());
    let encoded = encoder.encode(json.as_bytes(), &mut bytes);
    encoded.map(|()| bytes).map_err(|misfit| misfit.to_string())
}

fn decode_as(writer: &Schema, reader: &Schema, bytes: &[u8]) -> Result<String, String> {
    let (decoder, mut json) = (writer.decoder(reader, Longs::Strings).unwrap(), Vec::new());
    let decoded = decoder.decode(bytes, &mut json);
    (decoded.map(|()| String::from_utf8(json).unwrap())).map_err(|misfit| misfit.to_string())
}

fn decode(schema: &Schema, bytes: &[u8]) -> Result<String, String> {
    decode_as(schema, schema, bytes)
}

/// What a reader of the topic sees of what a handler wrote.
#[track_caller]
fn respelled(schema: &Schema, json: &str) -> String {
    decode(schema, &encode(schema, json).unwrap()).unwrap()
}

#[track_caller]
fn assert_refused<T>(result: Result<T, impl std::fmt::Display>, why: &str) {
    let error = format!("{:#}", result.err().expect("it was accepted"));
    assert!(error.contains(why), "{why:?} is not in: {error}");
}
