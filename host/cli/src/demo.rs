//! `wasmill demo`: a real pipeline, on the embedded broker, with a bundled handler.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use wasmill_record::{Record, RecordBuilder};
use wasmill_runtime::{Host, Manifest, Until};
use wasmill_sandbox::{EngineConfig, Handler};

use crate::playground::{self, Playground};
use crate::summary;
use crate::terminal::say;

/// Built from `examples/mask-orders` by `cargo xtask guests --demo`.
const COMPONENT: &[u8] = include_bytes!("../demo/mask-orders.wasm");
const ORDERS: &str = include_str!("../demo/orders.jsonl");

const INPUT: &str = "orders";
const OUTPUT: &str = "orders.clean";

pub async fn run() -> Result<()> {
    let began = Instant::now();
    let mut playground = Playground::start()?;
    let mut manifest = Manifest {
        name: "mask-orders".into(),
        ..Manifest::default()
    };
    manifest.input.topics = vec![INPUT.into()];
    manifest.output.topics = vec![OUTPUT.into()];
    playground.adopt(&mut manifest)?;
    let dead_letters = manifest.dead_letter_topic();
    let orders = orders()?;
    playground.write(INPUT, &orders)?;

    say!("A sandboxed handler masks personal data in JSON orders, keyed by customer.");
    say!(
        "It asks to retry an order whose payment is pending, and has a bug: it panics on one with no items."
    );
    show(INPUT, &orders);

    let host = Host::new(EngineConfig {
        cache_dir: None,
        ..EngineConfig::default()
    })?;
    let handler = Handler::new(
        host.engine().compile(COMPONENT)?,
        manifest.handler_settings()?,
    )
    .await?;
    let pipeline = host.start(&manifest, handler, Until::End).await?;
    pipeline.wait().await?;
    let status = pipeline.status().await?;

    let (outputs, letters) = read(
        &mut playground,
        status.totals.core.outputs + status.totals.core.dead_letters,
    )?;
    show(OUTPUT, &outputs);
    say!(
        "\nOther customers' orders passed the ones that were retried. Each customer's own stayed in order."
    );
    show(&dead_letters, &letters);
    say!("\n{}", summary::describe(&status, began.elapsed()));
    Ok(())
}

fn orders() -> Result<Vec<Record>> {
    let mut builder = RecordBuilder::default();
    let record = |line: &str| {
        let order: serde_json::Value = serde_json::from_str(line)?;
        let key = order["customer"].as_str().map(str::as_bytes);
        Ok(builder.build(0, None, key, Some(line.as_bytes()), []))
    };
    ORDERS.lines().map(record).collect()
}

/// The outputs and the dead letters, `count` in all.
fn read(playground: &mut Playground, count: u64) -> Result<(Vec<Record>, Vec<Record>)> {
    let (mut outputs, mut letters) = (Vec::new(), Vec::new());
    let deadline = Instant::now() + Duration::from_secs(10);
    while outputs.len() + letters.len() < count as usize {
        ensure!(
            Instant::now() < deadline,
            "the embedded broker does not return the results"
        );
        for (topic, record) in playground.results(Duration::from_millis(100)) {
            if &*topic == OUTPUT {
                &mut outputs
            } else {
                &mut letters
            }
            .push(record);
        }
    }
    Ok((outputs, letters))
}

fn show(topic: &str, records: &[Record]) {
    say!("\n{topic}");
    for record in records {
        say!("  {}", playground::describe(record));
    }
}
