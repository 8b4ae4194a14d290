//! A language's handler in the real sandbox, for what a case cannot express.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use wasmill_record::{Outputs, RecordBuilder, Value};
use wasmill_sandbox::{
    Call, End, Engine, EngineConfig, Failure, Handler, MemoryState, Run, Settings, Stop,
    StubRequest, StubResponse,
};
use wasmill_toolchain::Language;

use crate::{cache_dir, component};

/// Answered by a stub that echoes the body, or refuses the connection if there is none.
const ORIGIN: &str = "http://api.test";

pub struct Subject {
    /// Its own, so that the memory in use is this handler's.
    pub engine: Engine,
    pub handler: Handler,
}

impl Subject {
    pub async fn start(
        language: Language,
        handler: &str,
        adjust: impl FnOnce(&mut Settings),
    ) -> Result<Self> {
        let engine = Engine::new(EngineConfig {
            cache_dir: Some(cache_dir()),
            ..EngineConfig::default()
        })?;
        let component = (engine.load(&component(language, handler)))
            .context("run `cargo xtask languages build` first")?;
        let mut settings = Settings {
            pipeline: "conformance".into(),
            output_topics: vec!["out".into(), "other".into()],
            http_stub: Some(Arc::new(echo)),
            ..Settings::default()
        };
        settings
            .grants
            .http
            .push(ORIGIN.parse().map_err(anyhow::Error::msg)?);
        settings.grants.state = true;
        adjust(&mut settings);
        let handler = Handler::new(component, settings).await?;
        Ok(Self { engine, handler })
    }

    /// Runs all of `run`, or up to its first failure.
    pub async fn run(&self, mut run: Run) -> Result<Vec<Outputs>> {
        let (mut done, stop) = (Vec::new(), Stop::default());
        while !run.calls.is_empty() {
            let before = done.len();
            let finish = (self.handler)
                .run(run.clone(), &stop, |early| done.extend(early.done))
                .await;
            done.extend(finish.done);
            match finish.end {
                End::Complete => drop(run.calls.drain(..done.len() - before)),
                End::Failed(failure) => return Err(failure.into()),
                other => bail!("the run ended with {other:?}"),
            }
        }
        Ok(done)
    }

    /// The text that the handler replaces a value with.
    pub async fn ask(&self, order: &str, value: &str) -> Result<String> {
        let mut done = self.run(orders(&[order], value)).await?;
        match done.remove(0).pop().map(|output| output.value) {
            Some(Value::Bytes(bytes)) => Ok(String::from_utf8(bytes)?),
            other => bail!("`{order}` gave {other:?}"),
        }
    }

    pub async fn failure(&self, order: &str, value: &str) -> Result<Failure> {
        let error = self.run(orders(&[order], value)).await.err();
        error
            .with_context(|| format!("`{order}` did not fail"))?
            .downcast()
    }
}

/// A record for each order, all with one value.
pub fn orders(orders: &[&str], value: &str) -> Run {
    let mut builder = RecordBuilder::default();
    let calls = (0..).zip(orders).map(|(offset, order)| {
        let headers =
            [("do", *order), ("url", ORIGIN)].map(|(n, v)| (n.as_bytes(), Some(v.as_bytes())));
        let record = builder.build(
            offset,
            Some(1),
            Some(b"key-0001"),
            Some(value.as_bytes()),
            headers,
        );
        Call { record, attempt: 1 }
    });
    Run {
        calls: calls.collect(),
        state: Some(MemoryState::default().share()),
        ..Run::default()
    }
}

/// An order with a dozen items, as 1,024 bytes of JSON.
pub fn kibibyte_of_json() -> String {
    let item = |n| {
        format!(r#"{{"sku":"SKU-{n:06}","name":"Item number {n}","quantity":{n},"price":{n}.5}}"#)
    };
    let items = (1..=12).map(item).collect::<Vec<_>>().join(",");
    format!(
        r#"{:x<1022}"}}"#,
        format!(r#"{{"id":1042,"items":[{items}],"note":""#)
    )
}

fn echo(request: StubRequest) -> Option<StubResponse> {
    (!request.body.is_empty()).then(|| StubResponse {
        status: 200,
        headers: vec![("x-reply".into(), "echo".into())],
        body: request.body,
    })
}
