//! Runs a pipeline inside a program of your own, whose data the handler can ask for.
//!
//! `shop MANIFEST` prices the orders that are in the input, and exits.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::RwLock;
use wasmill_runtime::wasmtime::component::{HasSelf, bindgen};
use wasmill_runtime::{Capability, EngineConfig, Host, Manifest, Until};

use crate::example::shop::catalog;

bindgen!({
    path: "../wit",
    imports: { default: async },
    wasmtime_crate: wasmill_runtime::wasmtime,
});

/// Each instance has a clone, so all see the prices that the rest of the program keeps up to date.
#[derive(Clone)]
struct Catalog(Arc<RwLock<HashMap<String, u32>>>);

impl catalog::Host for Catalog {
    async fn price(&mut self, item: String) -> Option<u32> {
        self.0.read().await.get(&item).copied()
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).context("usage: shop MANIFEST")?;
    let manifest = Manifest::load(path.as_ref())?;

    let prices = HashMap::from([("tea".into(), 450), ("kettle".into(), 2900)]);
    let prices = Catalog(Arc::new(RwLock::new(prices)));
    let link = catalog::add_to_linker::<_, HasSelf<Catalog>>;
    let host = Host::new(EngineConfig {
        capabilities: vec![Capability::new(link, move |_| prices.clone())],
        ..EngineConfig::default()
    })?;

    let handler = host.load(&manifest).await?;
    let pipeline = host.start(&manifest, handler, Until::End).await?;
    pipeline.wait().await?;
    let totals = pipeline.status().await?.totals.core;
    println!("{} priced, {} refused", totals.outputs, totals.dead_letters);
    Ok(())
}
