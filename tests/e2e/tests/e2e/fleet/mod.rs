//! `wasmill serve`, and the commands with which tenants use it.

mod commands;
mod endurance;
mod grants;
mod quotas;
mod recovery;
mod refusals;

use std::fs;

use serde_json::{Value, json};
use wasmill_e2e::{Deployed, Fleet, Record, Run, guest, numbered};

/// One host and one tenant, whose pipeline `p` has yet to be deployed.
fn one_host(partitions: i32) -> (Fleet, Deployed, Run) {
    let mut fleet = Fleet::new();
    let tenant = fleet.add_tenant();
    let (pipeline, host) = (fleet.pipeline(&tenant, "p", partitions), fleet.serve());
    (fleet, pipeline, host)
}

/// Sends ten more records, and waits until they are committed.
#[track_caller]
pub fn assert_flows(pipeline: &Deployed, host: &Run) {
    let first = pipeline.input.written() as u64;
    pipeline.input.send(numbered(first..first + 10, 5));
    host.wait_until("the new records", || pipeline.caught_up());
}

/// What the probe answers to a command.
fn probe(pipeline: &Deployed, host: &Run, command: &str) -> String {
    let written = || pipeline.output.written() + pipeline.dead_letters.written();
    let (outputs, before) = (pipeline.output.written(), written());
    pipeline.input.send([Record::new("k", command)]);
    host.wait_until("the probe's answer", || written() > before);
    match pipeline.output.written() > outputs {
        true => pipeline.output.texts().pop().unwrap(),
        false => "dead letter".into(),
    }
}

/// Has the pipeline use a component that works as the guest does, but has a digest of its own.
fn use_variant(pipeline: &mut Deployed, name: &str, variant: u8) {
    let custom_section = [0, 2, 1, b'a' + variant];
    let bytes = [fs::read(guest(name)).unwrap(), custom_section.into()].concat();
    let file = pipeline.dir().join(format!("variant-{variant}.wasm"));
    fs::write(&file, bytes).unwrap();
    pipeline.set("component", file.to_str());
}

/// The keys in a partition of the control topic that no tombstone has followed, with their values.
fn stored(fleet: &Fleet, tenant: &str, partition: i32) -> Vec<(String, Vec<u8>)> {
    let mut live: Vec<(String, Vec<u8>)> = Vec::new();
    for stored in fleet.control(tenant).read() {
        if stored.partition == partition {
            let key = String::from_utf8(stored.record.key.unwrap_or_default()).unwrap();
            live.retain(|(other, _)| *other != key);
            live.extend(stored.record.value.map(|value| (key, value)));
        }
    }
    live
}

pub fn version_records(fleet: &Fleet, tenant: &str) -> Vec<Value> {
    let records = stored(fleet, tenant, 0).into_iter();
    let versions = records.filter(|(key, _)| key.starts_with("version/"));
    let parsed = versions.map(|(_, value)| serde_json::from_slice(&value));
    parsed.filter_map(Result::ok).collect()
}

/// A version as any Kafka client could write it, with none of the checks of `deploy`.
pub fn forged(mut like: Value, number: u64) -> Record {
    (like["number"], like["id"]) = (json!(number), json!("forged"));
    let pipeline = like["pipeline"].as_str().unwrap();
    Record::new(
        format!("version/{pipeline}/{number}/forged"),
        like.to_string(),
    )
}

fn states(history: &Value) -> Vec<&str> {
    let versions = history.as_array().unwrap().iter();
    versions
        .map(|past| past["state"].as_str().unwrap())
        .collect()
}
