//! Avro that was written with one schema, and is read with another.

use crate::{assert_refused, avro, decode_as, encode};

fn record(name: &str, fields: &str) -> String {
    format!(r#"{{"type": "record", "name": "{name}", "fields": [{fields}]}}"#)
}

fn read(writer: &str, json: &str, reader: &str) -> Result<String, String> {
    decode_as(
        &avro(writer),
        &avro(reader),
        &encode(&avro(writer), json).unwrap(),
    )
}

#[test]
fn fields_are_dropped_added_and_renamed() {
    let writer = record(
        "old.Order",
        r#"{"name": "gone", "type": {"type": "map", "values": "string"}},
           {"name": "qty", "type": "int"}"#,
    );
    let reader = record(
        "new.Order",
        r#"{"name": "day", "type": {"type": "int", "logicalType": "date"}, "default": 1},
           {"name": "quantity", "aliases": ["qty"], "type": "long"},
           {"name": "tags", "type": [{"type": "array", "items": "string"}, "null"], "default": ["a"]}"#,
    );
    assert_eq!(
        read(&writer, r#"{"gone": {"k": "v"}, "qty": 3}"#, &reader).unwrap(),
        r#"{"quantity":"3","day":"1970-01-02","tags":["a"]}"#
    );
    let json = r#"{"quantity": 3}"#;
    assert_refused(
        read(&reader, json, &writer),
        "at `gone`, the writer has no such field",
    );
    assert_refused(
        read(&reader, json, &record("Refund", "")),
        "cannot be read as",
    );
    let aliased = r#"{"type": "record", "name": "Sale", "aliases": ["new.Order"], "fields": []}"#;
    assert_eq!(read(&reader, json, aliased).unwrap(), "{}");
}

#[test]
fn types_are_promoted_and_unions_and_enums_resolved() {
    let symbols = |rest: &str| format!(r#"{{"type": "enum", "name": "E", "symbols": {rest}}}"#);
    let time = |name: &str| format!(r#"{{"type": "long", "logicalType": "{name}"}}"#);
    let decimal = |scale: u8| {
        format!(
            r#"{{"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": {scale}}}"#
        )
    };
    #[rustfmt::skip]
    let table: &[(&str, &str, &str, Result<&str, &str>)] = &[
        (r#""int""#, "3", r#""double""#, Ok("3.0")),
        (r#""float""#, "0.5", r#""double""#, Ok("0.5")),
        (r#""string""#, r#""a""#, r#""bytes""#, Ok(r#""YQ==""#)),
        (r#""long""#, "3", r#""int""#, Err("`long` cannot be read as the reader's `int`")),
        (r#""int""#, "3", r#"["null", "long"]"#, Ok(r#""3""#)),
        (r#""int""#, "3", r#"["double", "int"]"#, Ok(r#"{"int":3}"#)),
        (r#"["int", "string"]"#, r#"{"int": 3}"#, r#""int""#, Ok("3")),
        (r#"["null", "int"]"#, "null", r#"["int", "string"]"#, Err("no branch for `null`")),
        (&symbols(r#"["A", "B"]"#), r#""B""#, &symbols(r#"["B"]"#), Ok(r#""B""#)),
        (&symbols(r#"["A", "B"]"#), r#""A""#, &symbols(r#"["B"]"#), Err("lacks the symbol `A`")),
        (&symbols(r#"["A"]"#), r#""A""#, &symbols(r#"["B"], "default": "B""#), Ok(r#""B""#)),
        (&decimal(2), "1.25", &decimal(4), Ok(r#""1.25""#)),
        (&time("timestamp-millis"), "1", &time("timestamp-micros"), Ok(r#""1970-01-01T00:00:00.001Z""#)),
        (&time("time-micros"), "1", &time("timestamp-micros"), Err("another logical type")),
    ];
    for &(writer, json, reader, expected) in table {
        match expected {
            Ok(expected) => assert_eq!(read(writer, json, reader).as_deref(), Ok(expected)),
            Err(why) => assert_refused(read(writer, json, reader), why),
        }
    }
}

#[test]
fn what_is_dropped_counts_against_the_limit() {
    let nulls = record(
        "R",
        r#"{"name": "a", "type": {"type": "array", "items": "null"}}"#,
    );
    let [writer, reader] =
        [nulls, record("R", "")].map(|items| format!(r#"{{"type": "array", "items": {items}}}"#));
    // 50 records, each with a million nulls.
    let bytes = [&b"\x64"[..], &b"\x80\x89\x7a\0".repeat(50), b"\0"].concat();
    assert_refused(decode_as(&avro(&writer), &avro(&reader), &bytes), "16 MiB");
}
