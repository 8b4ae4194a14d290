//! Protobuf's JSON, and the indexes that name a message.

use wasmill_schema::Format::Protobuf;
use wasmill_schema::Schema;

use crate::{assert_refused, compile, decode, decode_as, encode, respelled};

const SHOP: &str = r#"syntax = "proto3"; package shop;
    import "money/tax.proto"; import "google/protobuf/timestamp.proto";
    message Order { int64 order_id = 1; repeated money.Tax taxes = 2; google.protobuf.Timestamp at = 3; }
    message Refund { map<string, int32> counts = 1; message Reason { string text = 1; } }"#;
const TAX: &str = r#"syntax = "proto3"; package money; message Tax { float rate = 1; }"#;

#[track_caller]
fn proto(text: &str) -> Schema {
    compile(Protobuf, text, &[("money/tax.proto", TAX)]).unwrap()
}

#[test]
fn fields_have_the_schemas_names_and_longs_are_strings() {
    let json =
        r#"{"order_id":"9007199254740993","taxes":[{"rate":0.1}],"at":"2027-01-04T12:00:00Z"}"#;
    assert_eq!(respelled(&proto(SHOP), json), json);
    assert_eq!(
        encode(&proto(SHOP), r#"{"orderId": 1}"#).unwrap(),
        b"\0\x08\x01"
    );
    assert_eq!(
        decode(&proto(SHOP), b"\0").unwrap(),
        r#"{"order_id":"0","taxes":[]}"#
    );
    assert_refused(
        encode(&proto(SHOP), r#"{"taxes": [{"rate": []}]}"#),
        "at `taxes[0].rate`, invalid type",
    );
    assert_refused(
        encode(&proto(SHOP), r#"{"colour": 1}"#),
        "unrecognized field name 'colour'",
    );
}

#[test]
fn indexes_name_a_nested_message_and_count_no_map() {
    let (shop, mut bytes) = (proto(SHOP), Vec::new());
    let encoder = shop.encoder(Some("shop.Refund.Reason")).unwrap();
    encoder.encode(br#"{"text": "t"}"#, &mut bytes).unwrap();
    assert_eq!(bytes, b"\x04\x02\0\x0a\x01t");
    assert_eq!(decode(&shop, &bytes).unwrap(), r#"{"text":"t"}"#);
    assert_eq!(
        decode(&shop, b"\x02\0").unwrap(),
        decode(&shop, b"\0").unwrap()
    );
    for indexes in [
        &b"\x02\x04"[..],
        b"\x01",
        b"\x02\x01",
        b"\xfe\xff\xff\x7f\0\0",
    ] {
        assert_refused(decode(&shop, indexes), "name no message");
    }
    assert_refused(
        shop.encoder(Some("Order")),
        "such as one of: shop.Order, shop.Refund",
    );
}

/// As Confluent's registry prints a file that it was given compiled.
#[test]
fn a_map_whose_entry_is_spelled_out_is_a_map_and_is_counted() {
    let schema = proto(
        r#"syntax = "proto3"; message A { repeated CountsEntry counts = 1;
           message CountsEntry { option map_entry = true; string key = 1; int32 value = 2; }
           message B { bool b = 1; } }"#,
    );
    assert_eq!(
        respelled(&schema, r#"{"counts":{"a":1}}"#),
        r#"{"counts":{"a":1}}"#
    );
    assert_eq!(decode(&schema, b"\x04\0\x02").unwrap(), r#"{"b":false}"#);
}

#[test]
fn a_reader_sees_its_own_fields_of_the_writers_message() {
    let reader = proto(
        r#"syntax = "proto3"; package shop; message Other {} message Order { int64 id = 1; string note = 9; }"#,
    );
    let bytes = encode(&proto(SHOP), r#"{"order_id": 4, "taxes": [{}]}"#).unwrap();
    assert_eq!(
        decode_as(&proto(SHOP), &reader, &bytes).unwrap(),
        r#"{"id":"4","note":""}"#
    );
    assert_refused(
        decode_as(&proto(SHOP), &reader, b"\x02\x02"),
        "no message `shop.Refund`",
    );
}

#[test]
fn confluents_decimals_are_strings_and_need_no_reference() {
    let schema = proto(
        r#"syntax = "proto3"; import "confluent/meta.proto"; import "confluent/type/decimal.proto";
           message A { confluent.type.Decimal a = 1 [(confluent.field_meta) = { params: [{key: "scale", value: "2"}] }];
                       map<string, confluent.type.Decimal> b = 2; repeated A c = 3; }"#,
    );
    let json = r#"{"a":"-1.50","b":{"k":"0"},"c":[{"a":"12345678901234567890.1","b":{},"c":[]}]}"#;
    assert_eq!(respelled(&schema, json), json);
    assert_refused(
        encode(&schema, r#"{"a": 1.5}"#),
        "at `a`, expected a decimal in quotes",
    );
}

#[test]
fn a_required_field_cannot_be_left_out() {
    let schema = proto("message A { optional A inner = 1; required int32 id = 2; }");
    assert_refused(
        encode(&schema, r#"{"id": 0, "inner": {}}"#),
        "at `inner.id`, the required field is missing",
    );
}

#[test]
fn nesting_and_expansion_are_bounded() {
    let wrap = |tag: u8, inner: &[u8]| {
        let length = integer_encoding::VarInt::encode_var_vec(inner.len());
        [&[tag], &length[..], inner].concat()
    };
    let schema = proto(
        r#"syntax = "proto3"; import "google/protobuf/any.proto"; message A { google.protobuf.Any any = 1; }"#,
    );
    let any = |inner: Vec<u8>, _| {
        [
            wrap(0x0a, b"type.googleapis.com/google.protobuf.Any"),
            wrap(0x12, &inner),
        ]
        .concat()
    };
    let nested = [&[0], &wrap(0x0a, &(0..2000).fold(Vec::new(), any))[..]].concat();
    assert_refused(decode(&schema, &nested), "100 levels");

    let name = "n".repeat(1000);
    let schema = proto(&format!(
        r#"syntax = "proto3"; message A {{ repeated A {name} = 1; }}"#
    ));
    let empties = [&[0], &b"\x0a\0".repeat(20_000)[..]].concat();
    assert_refused(decode(&schema, &empties), "16 MiB");
}

#[test]
fn no_option_or_package_can_exhaust_the_compiler() {
    let nested = |open: &str, close: &str| open.repeat(10_000) + &close.repeat(10_000);
    for option in [
        format!("(own) = {{ {} }}", nested("a{", "}")),
        format!("(own) = {{ {} }}", nested("a<", ">")),
        format!("(own){}.n = 1", ".a".repeat(10_000)),
    ] {
        let schema = proto(&format!(
            r#"import "google/protobuf/descriptor.proto";
               message A {{ optional A a = 1; repeated BEntry b = 2; optional int32 n = 3;
                   message BEntry {{ option map_entry = true; option {option};
                       optional string key = 1; optional int32 value = 2; }} }}
               extend google.protobuf.MessageOptions {{ optional A own = 5000; }}"#
        ));
        // The option beside it still counts.
        assert_eq!(respelled(&schema, r#"{"b":{"k":7}}"#), r#"{"b":{"k":7}}"#);
    }
    let package = format!("package a{};", ".a".repeat(600));
    assert_refused(compile(Protobuf, &package, &[]), "over 1024 bytes");
}

#[test]
fn a_mistake_in_the_text_has_its_line() {
    assert_refused(compile(Protobuf, "\nmessage A { nonsense }", &[]), ":2:");
    assert_refused(compile(Protobuf, SHOP, &[]), "money/tax.proto");
}

#[test]
fn a_field_is_packed_as_its_option_says() {
    let (packed, unpacked) = (&b"\0\x0a\x02\x01\x02"[..], &b"\0\x08\x01\x08\x02"[..]);
    for (syntax, option, bytes) in [
        ("proto2", "", unpacked),
        ("proto2", "[packed = true]", packed),
        ("proto3", "", packed),
        ("proto3", "[packed = false]", unpacked),
    ] {
        let schema = proto(&format!(
            "syntax = '{syntax}'; import 'confluent/meta.proto';
             message A {{ repeated int32 n = 1 {option};
                 map<string, A> m = 2 [(confluent.field_meta) = {{ doc: 'd' }}]; }}"
        ));
        assert_eq!(encode(&schema, r#"{"n": [1, 2]}"#).unwrap(), bytes);
    }
}
