//! The bare loop of `bin/relay.rs`. Its settings are wasmill's `kafka.` keys.

use std::process::Command;

use wasmill_e2e::profile_dir;

use super::{Stage, System};

pub static RELAY: System = System {
    name: "relay",
    prepare: |_| Ok(()),
    tuning: |_| Vec::new(),
    command,
    warm_up_windows: 0,
    keeps_order: true,
};

fn command(stage: Stage) -> Command {
    let pipeline = &stage.pipeline;
    let mut relay = Command::new(profile_dir().join("relay"));
    relay.args([&pipeline.input.name, &pipeline.output.name]);
    relay.arg(stage.case.load.partitions.to_string());
    relay.arg(format!("bootstrap.servers={}", pipeline.kafka.bootstrap()));
    for (name, value) in stage.texts() {
        relay.arg(format!("{}={value}", name.trim_start_matches("kafka.")));
    }
    relay
}
