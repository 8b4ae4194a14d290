//! Shapes of load that the comparison with the peers leaves out. Each differs from `forward-100`
//! in one thing.

use crate::job::Job;
use crate::load::{Keys, Load, Values};
use crate::results::CPU;
use crate::systems::{RELAY, WASMILL};
use crate::workload::{Bound, Case, Workload};

const CODECS: [&str; 4] = ["gzip", "snappy", "lz4", "zstd"];
const LANGUAGES: [&str; 6] = ["rust", "c", "go", "js", "ts", "python"];

pub fn workloads() -> Vec<Workload> {
    let plain = Load::default();
    let forward = |change: &dyn Fn(&mut Load)| {
        let mut load = plain;
        change(&mut load);
        Case::new(&WASMILL, Job::Forward, load)
    };
    let sized = |bytes| forward(&|load| load.values = Values::Text(bytes));
    let keyed = |keys| forward(&|load| load.keys = keys);
    let doing = |job| Case::new(&WASMILL, job, plain);
    let mut all = vec![
        alone("headers-20", forward(&|load| load.headers = 20)),
        beside_relay("values-10", sized(10)),
        beside_relay("values-1m", sized(1_000_000)),
        beside_relay("keys-1", keyed(Keys::Even(1))),
        beside_relay("keys-none", keyed(Keys::None)),
        alone("keys-1m", keyed(Keys::Even(1_000_000)).share(1_000_000)),
        beside_relay("partitions-1", forward(&|load| load.partitions = 1)),
        beside_relay("partitions-500", forward(&|load| load.partitions = 500)),
        alone("fan-out-100", doing(Job::FanOut)),
        alone("filter-99", doing(Job::Filter)),
        alone("batches", doing(Job::Batches)),
        alone("failures-1", doing(Job::Reject)),
    ];
    all.extend(CODECS.map(|codec| {
        let case = forward(&|load| load.codec = codec).set("kafka.compression.type", codec);
        beside_relay(codec, case)
    }));
    all.extend(LANGUAGES.map(|language| alone(language, doing(Job::Shout(language)))));
    all
}

fn alone(name: &str, case: Case) -> Workload {
    Workload::sprint(name, [case])
}

fn beside_relay(name: &str, case: Case) -> Workload {
    let mut relay = case.clone();
    (relay.system, relay.name) = (&RELAY, RELAY.name.into());
    let what = "CPU per record, times the relay's";
    Workload::sprint(name, [case, relay]).ratio(what, CPU, ["wasmill", "relay"], Bound::None)
}
