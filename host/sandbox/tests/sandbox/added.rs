//! Capabilities that an embedding program adds.

use std::future::pending;
use std::time::Duration;

use wasmill_sandbox::FailureKind::Timeout;
use wasmill_sandbox::{Capability, Engine, EngineConfig, Settings};

use crate::support::{ask, engine_with, failed, run, settings, start};

/// An item costs as many cents as the instance has been asked for prices, from `first`. The price
/// of `never` does not come.
fn catalog(first: fn(&Settings) -> u32) -> Capability {
    Capability::new::<u32>(
        |linker, cents| {
            let mut catalog = linker.instance("example:shop/catalog")?;
            catalog.func_wrap_async("price", move |mut store, (item,): (String,)| {
                let cents = cents(store.data_mut());
                let price = std::mem::replace(cents, *cents + 1);
                Box::new(async move {
                    if item == "never" {
                        pending::<()>().await;
                    }
                    Ok((Some(price),))
                })
            })
        },
        first,
    )
}

#[tokio::test]
async fn each_instance_has_state_of_its_own_and_a_call_that_waits_times_out() {
    let first = |settings: &Settings| settings.config["first"].parse().unwrap();
    let engine = engine_with(|config| config.capabilities = vec![catalog(first)]);
    let mut settings = settings();
    settings.config.insert("first".into(), "100".into());
    settings.limits.timeout = Duration::from_secs(2);
    let handler = start(&engine, "price-orders", settings).await.unwrap();

    assert_eq!(ask(&handler, "tea,tea").await, "201");
    failed(&run(&handler, &["never"]).await, Timeout, "2s");
    assert_eq!(ask(&handler, "tea").await, "100");
}

#[test]
fn two_capabilities_cannot_have_one_type_of_state() {
    let engine = Engine::new(EngineConfig {
        capabilities: vec![catalog(|_| 1), catalog(|_| 2)],
        cache_dir: None,
        ..EngineConfig::default()
    });
    let error = engine.err().unwrap().to_string();
    assert!(
        error.contains("two capabilities have the type u32"),
        "{error}"
    );
}
