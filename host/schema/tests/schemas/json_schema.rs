//! JSON that is held against a schema, and passed on as it is.

use wasmill_schema::Format::JsonSchema;

use crate::{assert_refused, compile, decode, encode, respelled};

#[test]
fn text_that_fits_is_untouched_and_a_misfit_is_placed() {
    let item = r#"{"properties": {"count": {"type": "integer", "minimum": 1}}}"#;
    for id in ["", r#""$id": "https://example.com/a/order.json","#] {
        let root = format!(
            r#"{{{id} "required": ["items"], "properties": {{"items": {{"items": {{"$ref": "item.json"}}}}}}}}"#
        );
        let schema = compile(JsonSchema, &root, &[("item.json", item)]).unwrap();
        let json = r#"{"items": [{"count": 9007199254740993}], "price": 0.10000000000000000001}"#;
        assert_eq!(respelled(&schema, json), json);
        assert_refused(
            encode(&schema, r#"{"items": [{"count": 0}]}"#),
            "at `items[0].count`, must be",
        );
        assert_refused(decode(&schema, b"{}"), "missing properties 'items'");
        assert_refused(decode(&schema, b"{"), "not JSON");
    }
}

#[test]
fn a_schema_cannot_refer_to_the_hosts_files() {
    let file = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../docs/json-schema/manifest.json"
    );
    assert!(std::path::Path::new(file).exists());
    let schema = format!(r#"{{"$ref": "file://{file}"}}"#);
    assert_refused(
        compile(JsonSchema, &schema, &[]),
        "not among the schema's references",
    );
}

#[test]
fn long_chains_of_references_do_not_overflow_the_stack() {
    let chain = |links: usize| {
        let link = |n| {
            format!(
                r##""d{n}": {{"allOf": [{{"$ref": "#/definitions/d{}"}}]}}"##,
                n + 1
            )
        };
        let links_text = Vec::from_iter((0..links).map(link)).join(",");
        let last = format!(r##""d{links}": {{"type": "array", "items": {{"$ref": "#"}}}}"##);
        let text =
            format!(r##"{{"$ref": "#/definitions/d0", "definitions": {{{links_text},{last}}}}}"##);
        compile(JsonSchema, &text, &[]).unwrap()
    };
    let nested = |depth, core: &str| format!("{}{core}{}", "[".repeat(depth), "]".repeat(depth));
    for (links, depth) in [(1, 10), (1, 100), (50, 100)] {
        assert_eq!(
            respelled(&chain(links), &nested(depth, "")),
            nested(depth, "")
        );
        assert_refused(encode(&chain(links), &nested(depth, "1")), "want array");
    }
    assert_refused(encode(&chain(1), &nested(101, "")), "100 levels");
    assert_refused(
        encode(&chain(700), &nested(100, "")),
        "too deeply for its schema",
    );
}

/// A record that is refused for its stack shows what the check reckons with.
#[test]
fn only_references_that_can_follow_each_other_need_stack() {
    let deep = format!("{}{}", "[".repeat(100), "]".repeat(100));
    let check = |member: fn(usize) -> String| {
        let members = Vec::from_iter((0..1400).map(member)).join(",");
        let text = format!(r#"{{"properties": {{{members}}}}}"#);
        encode(&compile(JsonSchema, &text, &[]).unwrap(), &deep)
    };
    check(|n| format!(r##""p{n}": {{"$ref": "#"}}"##)).unwrap();
    let linked: [fn(usize) -> String; 3] = [
        |n| {
            format!(
                r##""p{n}": {{"$ref": "#/properties/p{}"}}"##,
                (n + 1) % 1400
            )
        },
        |n| {
            format!(
                r##""p{n}": {{"$ref": "#/properties/%70{}"}}"##,
                (n + 1) % 1400
            )
        },
        |n| {
            format!(
                r##""p{n}": {{"$id": "#a{n}", "not": {{"$ref": "#a{}"}}}}"##,
                (n + 1) % 1400
            )
        },
    ];
    for member in linked {
        assert_refused(check(member), "too deeply for its schema");
    }
}
