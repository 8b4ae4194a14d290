//! Avro: the writer's schema on one line, the reader's on the next or none, then data or JSON.

#![no_main]

#[path = "../../../host/schema/src/avro/mod.rs"]
mod avro;
#[path = "../../../host/schema/src/decimal.rs"]
mod decimal;
#[path = "../../../host/schema/src/json.rs"]
mod json;
#[path = "../../../host/schema/src/limits.rs"]
mod limits;
#[path = "../../../host/schema/src/misfit.rs"]
mod misfit;
#[path = "../../../host/schema/src/wire.rs"]
mod wire;

use avro::{Plan, Schema};
use misfit::Misfit;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Longs {
    Strings,
    Numbers,
}

pub struct Source {
    text: String,
}

impl Source {
    fn referred(&self) -> [(&str, &str); 0] {
        []
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [writer, reader, data] = Vec::from_iter(input.splitn(3, |&byte| byte == b'\n'))[..] else {
        return;
    };
    let Some(writer) = parse(writer) else {
        return;
    };
    if let Some(reader) = parse(reader) {
        let plan = Plan::new(&writer, &reader, Longs::Numbers);
        plan.ok().and_then(|plan| decode(&plan, data));
    }
    let Ok(plan) = Plan::new(&writer, &writer, Longs::Strings) else {
        return;
    };
    // What a handler is given, it can hand back, unless a decimal is longer than its schema allows.
    if let Some(json) = decode(&plan, data)
        && let Err(misfit) = avro::encode(&writer, &json, &mut Vec::new())
    {
        assert!(misfit.to_string().contains("does not fit"), "{misfit}");
    }
    // What is written can be read.
    let mut bytes = Vec::new();
    if avro::encode(&writer, data, &mut bytes).is_ok() {
        decode(&plan, &bytes).unwrap();
    }
});

fn parse(text: &[u8]) -> Option<Schema> {
    let text = str::from_utf8(text).ok()?.into();
    avro::parse(&Source { text }).ok()
}

fn decode(plan: &Plan, bytes: &[u8]) -> Option<Vec<u8>> {
    let mut json = Vec::new();
    avro::decode(plan, bytes, &mut json).ok()?;
    serde_json::from_slice::<serde::de::IgnoredAny>(&json).unwrap();
    Some(json)
}
