//! How Avro's types are spelled, and what is refused.

use wasmill_schema::{Format, Longs};

use crate::{assert_refused, avro, compile, decode, decode_as, encode, respelled};

const ORDER: &str = r#"{"type": "record", "name": "Order", "namespace": "shop", "fields": [
    {"name": "id", "type": "long"},
    {"name": "items", "default": [], "type": {"type": "array", "items":
        {"type": "record", "name": "Item", "fields": [{"name": "count", "type": "int"}]}}},
    {"name": "mark", "type": "bytes", "default": "\u00ff"},
    {"name": "note", "type": ["string", "null"]}]}"#;
const CENTS: &str = r#"{"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}"#;
const LIST: &str =
    r#"{"type": "record", "name": "L", "fields": [{"name": "next", "type": ["null", "L"]}]}"#;

fn logical(base: &str, name: &str) -> String {
    format!(r#"{{"type": "{base}", "logicalType": "{name}"}}"#)
}

fn fixed(size: usize, rest: &str) -> String {
    format!(r#"{{"type": "fixed", "name": "F", "size": {size}, {rest}}}"#)
}

#[test]
fn each_type_has_one_spelling_both_ways() {
    let most = b"\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01";
    let least = b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
    let suits = r#"{"type": "enum", "name": "E", "symbols": ["A", "B"]}"#;
    let price = fixed(3, r#""logicalType": "decimal", "precision": 6, "scale": 1"#);
    #[rustfmt::skip]
    let table: &[(&str, &[u8], &str)] = &[
        (r#""null""#, b"", "null"),
        (r#""boolean""#, b"\x01", "true"),
        (r#""int""#, b"\x7f", "-64"),
        (r#""long""#, most, r#""9223372036854775807""#),
        (r#""long""#, least, r#""-9223372036854775808""#),
        (r#""float""#, b"\xcd\xcc\xcc\x3d", "0.1"),
        (r#""double""#, b"\0\0\0\0\0\0\0\x80", "-0.0"),
        (r#""double""#, b"\0\0\0\0\0\0\xf8\x7f", r#""NaN""#),
        (r#""float""#, b"\0\0\x80\xff", r#""-Infinity""#),
        (r#""string""#, b"\x0a\"\n\0\xc3\xa9", r#""\"\n\u0000é""#),
        (r#"["bytes", "null"]"#, b"\0\x04\xff\0", r#""/wA=""#),
        (suits, b"\x02", r#""B""#),
        (r#"{"type": "array", "items": "int"}"#, b"\x04\x06\x36\0", "[3,27]"),
        (r#"{"type": "map", "values": "null"}"#, b"\x02\x02k\0", r#"{"k":null}"#),
        (r#"["null", "string"]"#, b"\x02\x02a", r#""a""#),
        (r#"["long", "string", "null"]"#, b"\0\x02", r#"{"long":"1"}"#),
        (r#"["long", "string", "null"]"#, b"\x04", "null"),
        (CENTS, b"\xfb", r#""-0.05""#),
        (CENTS, b"\0\x80", r#""1.28""#),
        (CENTS, b"\0", r#""0.00""#),
        (&price, b"\xff\xff\x80", r#""-12.8""#),
        (&logical("bytes", "big-decimal"), b"\x02\x0c\x05", r#""12E+3""#),
        (&logical("int", "date"), b"\x01", r#""1969-12-31""#),
        (&logical("int", "time-millis"), b"\x02", r#""00:00:00.001""#),
        (&logical("long", "time-micros"), b"\x02", r#""00:00:00.000001""#),
        (&logical("long", "timestamp-millis"), b"\x01", r#""1969-12-31T23:59:59.999Z""#),
        (&logical("long", "timestamp-millis"), most, r#""9223372036854775807""#),
        (&logical("long", "timestamp-nanos"), least, r#""1677-09-21T00:12:43.145224192Z""#),
        (&logical("long", "local-timestamp-micros"), b"\0", r#""1970-01-01T00:00:00.000000""#),
        (&logical("int", "timestamp-millis"), b"\x02", "1"),
        (&fixed(16, r#""logicalType": "uuid""#), &[0xab; 16], r#""abababab-abab-abab-abab-abababababab""#),
        (&fixed(12, r#""logicalType": "duration""#), b"\x01\0\0\0\x02\0\0\0\x03\0\0\0", r#"{"months":1,"days":2,"milliseconds":3}"#),
    ];
    for &(schema, bytes, json) in table {
        assert_eq!(
            decode(&avro(schema), bytes).as_deref(),
            Ok(json),
            "{schema}"
        );
        assert_eq!(
            encode(&avro(schema), json).as_deref(),
            Ok(bytes),
            "{schema}"
        );
    }
}

#[test]
fn a_schema_of_just_bytes_has_no_length_on_the_wire() {
    let bytes = avro(r#""bytes""#);
    let long = format!("\"{}\"", "AAAA".repeat(100));
    for (wire, json) in [
        (&b"\x02a"[..], r#""AmE=""#),
        (b"", r#""""#),
        (&[0; 300], &long),
    ] {
        assert_eq!(decode(&bytes, wire).as_deref(), Ok(json));
        assert_eq!(encode(&bytes, json).as_deref(), Ok(wire));
    }
    let text = decode_as(&bytes, &avro(r#""string""#), b"abc");
    assert_eq!(text.unwrap(), r#""abc""#);
}

#[test]
fn the_last_day_of_the_year_9999_is_spelled_like_any_other() {
    #[rustfmt::skip]
    let table = [
        ("int", "date", "2932896", "9999-12-31"),
        ("int", "date", "2932897", "2932897"),
        ("long", "timestamp-millis", "253402300799999", "9999-12-31T23:59:59.999Z"),
        ("long", "timestamp-millis", r#""9999-12-31T23:00:00+02:00""#, "9999-12-31T21:00:00.000Z"),
        ("long", "local-timestamp-micros", "253402214400000000", "9999-12-31T00:00:00.000000"),
    ];
    for (base, name, written, read) in table {
        let (schema, read) = (avro(&logical(base, name)), format!("\"{read}\""));
        assert_eq!(respelled(&schema, written), read);
        assert_eq!(encode(&schema, &read), encode(&schema, written));
    }
}

#[test]
fn longs_can_be_numbers() {
    let (schema, mut json) = (avro(r#""long""#), Vec::new());
    let bytes = encode(&schema, "9007199254740993").unwrap();
    let decoder = schema.decoder(&schema, Longs::Numbers).unwrap();
    decoder.decode(&bytes, &mut json).unwrap();
    assert_eq!(json, b"9007199254740993");
}

#[test]
fn an_output_may_have_any_order_and_spacing_and_leave_out_what_has_a_default() {
    let whole = r#"{"id":"7","items":[{"count":2}],"mark":"/w==","note":null}"#;
    for json in [
        r#"{"id":7,"items":[{"count":2}]}"#,
        "\r\n{ \"note\" : null , \"items\": [ {\"count\": 2.0} ],\t\"\\u0069d\": 0.7e1 } ",
        r#"{"id":"7","mark":"/w==","items":[{"count":"2"}]}"#,
    ] {
        assert_eq!(respelled(&avro(ORDER), json), whole);
    }
    let time = avro(&logical("long", "timestamp-millis"));
    for json in [r#""1970-01-01T01:00:01+01:00""#, "1000"] {
        assert_eq!(respelled(&time, json), r#""1970-01-01T00:00:01.000Z""#);
    }
}

#[test]
fn decimals_of_any_length_stay_exact() {
    let wide = avro(r#"{"type": "bytes", "logicalType": "decimal", "precision": 900, "scale": 9}"#);
    for digits in (1..60).chain([891]) {
        for sign in ["", "-"] {
            let text = format!("{sign}{}.000000001", "9".repeat(digits));
            assert_eq!(respelled(&wide, &text), format!("\"{text}\""));
        }
    }
    for (written, read) in [("1.5", "1.50"), ("1.2300", "1.23"), ("12e2", "1200.00")] {
        assert_eq!(respelled(&avro(CENTS), written), format!("\"{read}\""));
    }
}

#[test]
fn an_output_that_does_not_fit_is_told_where_and_why() {
    #[rustfmt::skip]
    let table = [
        (ORDER, r#"{"id":1,"items":[{"count":1},{"count":true}]}"#, "at `items[1].count`, expected an integer, but found a boolean"),
        (ORDER, r#"{"note":"n"}"#, "at `id`, the field is missing"),
        (ORDER, r#"{"id":1,"nate":"n"}"#, "the schema has no field `nate`"),
        (ORDER, r#"{"id":1,"id":2}"#, "at `id`, the field is given twice"),
        (ORDER, r#"{"id":1,}"#, "expected a name"),
        (ORDER, r#"{"id":1} {}"#, "expected the end"),
        (ORDER, "", "expected an object, but found the end"),
        (ORDER, r#"{"id":1.5}"#, "a fraction"),
        (ORDER, r#"{"id":9223372036854775808}"#, "longer than 64 bits"),
        (r#""int""#, "2147483648", "outside an int's range"),
        (r#""float""#, "1e39", "within its type's range"),
        (r#""string""#, r#""\ud800""#, "not valid JSON"),
        (r#""bytes""#, r#""*""#, "Base64"),
        (r#"["int", "string"]"#, "1", "named for a branch (int, string)"),
        (CENTS, "0.001", "6 digits with 2 after the point"),
        (CENTS, "10000", "6 digits with 2 after the point"),
        (CENTS, "1e999999999", "1000 digits"),
        (&fixed(2, r#""doc": """#), r#""AA==""#, "expected 2 bytes, but found 1"),
        (&logical("long", "timestamp-millis"), r#""2027-01-01T00:00:00.0001Z""#, "only 3 digits"),
        (&logical("long", "timestamp-millis"), r#""2027-01-01T00:00:00""#, "expected a time"),
        (&logical("long", "local-timestamp-millis"), r#""2027-01-01T00:00:00+02:00""#, "no offset"),
        (&logical("int", "date"), r#""2027-01-01T23:00:00""#, "expected a date"),
    ];
    for (schema, json, why) in table {
        assert_refused(encode(&avro(schema), json), why);
    }
}

#[test]
fn damaged_data_is_told_where_and_why() {
    let order = avro(ORDER);
    assert_refused(
        decode(&order, b"\x02\x02"),
        "at `items[0].count`, a number is cut short",
    );
    assert_refused(
        decode(&order, b"\x02\0\x01"),
        "at `mark`, a length is negative",
    );
    assert_refused(
        decode(&order, b"\x02\0\0\x04"),
        "number 2, which the schema lacks",
    );
    assert_refused(decode(&order, b"\x02\0\0\0\x02\xff"), "not UTF-8");
    assert_refused(decode(&order, b"\x02\0\0\x02\0"), "1 byte(s) follow");
}

#[test]
fn blocks_of_any_kind_are_read_and_long_ones_written() {
    let ints = avro(r#"{"type": "array", "items": "int"}"#);
    assert_eq!(
        decode(&ints, b"\x03\x04\x02\x04\x02\x06\0").unwrap(),
        "[1,2,3]"
    );
    for count in [0, 63, 64, 10_000] {
        let json = serde_json::to_string(&Vec::from_iter(0..count)).unwrap();
        assert_eq!(respelled(&ints, &json), json);
    }
}

#[test]
fn a_few_bytes_cannot_stand_for_more_than_the_limit() {
    let billion = b"\x80\xa8\xd6\xb9\x07\0";
    let nulls = r#"{"type": "array", "items": "null"}"#;
    assert_refused(decode(&avro(nulls), billion), "over the limit of 16 MiB");

    // Each record holds two of the last, and none takes a byte.
    let step = |n: usize, default: &str| {
        let field = |name| format!(r#"{{"name":"{name}","type":"R{}"{default}}}"#, n - 1);
        format!(
            r#"{{"type":"record","name":"R{n}","fields":[{},{}]}}"#,
            field("a"),
            field("b")
        )
    };
    let chain = |default: &str| {
        let all = Vec::from_iter((1..60).map(|n| step(n, default))).join(",");
        format!(r#"[{{"type":"record","name":"R0","fields":[]}},{all}]"#)
    };
    assert_refused(
        decode(&avro(&chain("")), b"\x76"),
        "over the limit of 16 MiB",
    );
    let with_defaults = compile(Format::Avro, &chain(r#","default":{}"#), &[]);
    assert_refused(with_defaults, "its defaults are too large");

    let padded = format!(
        r#"{{"type":"array","items":{{"type":"record","name":"R","fields":[{{"name":"a","type":"string","default":"{}"}}]}}}}"#,
        "x".repeat(100_000)
    );
    let many = format!("[{}{{}}]", "{},".repeat(100_000));
    assert_refused(encode(&avro(&padded), &many), "over the limit of 16 MiB");
}

#[test]
fn encoding_stops_at_the_limit() {
    let schema = avro(r#"{"type": "array", "items": "double"}"#);
    let (json, mut bytes) = (format!("[{}0]", "0,".repeat(3 << 20)), Vec::new());
    let encoded = (schema.encoder(None).unwrap()).encode(json.as_bytes(), &mut bytes);
    assert_refused(encoded, "over the limit of 16 MiB");
    assert!(bytes.len() < 17 << 20);
}

#[test]
fn nesting_is_taken_to_100_levels() {
    let json = |depth| format!("{}null{}", r#"{"next":"#.repeat(depth), "}".repeat(depth));
    assert_eq!(respelled(&avro(LIST), &json(100)), json(100));
    assert_refused(encode(&avro(LIST), &json(101)), "100 levels");
    assert_refused(decode(&avro(LIST), &[2; 100_000]), "100 levels");
}

#[test]
fn types_come_from_references_and_namespaces() {
    let root = r#"{"type": "record", "name": "shop.Sale", "fields": [{"name": "of", "type": ["Item", "Order"]}]}"#;
    let schema = compile(Format::Avro, root, &[("shop.Order", ORDER)]).unwrap();
    let json = r#"{"of":{"shop.Item":{"count":1}}}"#;
    assert_eq!(respelled(&schema, json), json);
    assert_refused(
        compile(Format::Avro, root, &[]),
        "in `shop.Sale`: in the field `of`: the type `Item` is not defined",
    );
    let large = " ".repeat(3 << 20);
    assert_refused(
        compile(Format::Avro, &large, &[]),
        "over the limit of 2 MiB",
    );
}
