//! Joins the schemas to the sandbox, which knows only of a codec.

use std::sync::Arc;

use anyhow::Result;
use tracing::warn;
use wasmill_sandbox::codec::{Codec, CodecAway, Field, Opened, Pending, Translate};
use wasmill_sandbox::{Call, Run};
use wasmill_schema::{Part, Rehearsal, Session, Translator, Trouble};

pub struct Registered(pub Arc<Translator>);

struct RegisteredRun(Session);

pub struct Rehearsed(pub Arc<Rehearsal>);

struct RehearsedRun {
    rehearsal: Arc<Rehearsal>,
    topic: Arc<str>,
}

impl Codec for Registered {
    fn start(&self) -> Pending<'_, Result<()>> {
        Box::pin(async {
            match self.0.check().await {
                Err(Trouble::Away(why)) => warn!("{why}; records will wait for it"),
                checked => checked?,
            }
            Ok(())
        })
    }

    fn open<'a>(&'a self, run: &'a Run) -> Pending<'a, Result<Opened, CodecAway>> {
        Box::pin(async {
            let opened = self.0.open(&run.topic, &run.calls, key_and_value).await;
            let (session, records) = opened.map_err(|trouble| CodecAway(trouble.to_string()))?;
            Ok((Box::new(RegisteredRun(session)) as _, records))
        })
    }
}

impl Translate for RegisteredRun {
    fn decode(&self, field: Field, bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.0.decode(part(field), bytes, out)
    }

    fn encode(&mut self, topic: usize, field: Field, bytes: &mut Vec<u8>) -> Result<()> {
        self.0.encode(topic, part(field), bytes)
    }
}

impl Codec for Rehearsed {
    fn start(&self) -> Pending<'_, Result<()>> {
        Box::pin(async { Ok(()) })
    }

    fn open<'a>(&'a self, run: &'a Run) -> Pending<'a, Result<Opened, CodecAway>> {
        let (rehearsal, topic) = (self.0.clone(), run.topic.clone());
        let opened: Opened = (Box::new(RehearsedRun { rehearsal, topic }), run.calls.len());
        Box::pin(async { Ok(opened) })
    }
}

impl Translate for RehearsedRun {
    fn decode(&self, field: Field, bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.rehearsal.decode(&self.topic, part(field), bytes, out)
    }

    fn encode(&mut self, topic: usize, field: Field, bytes: &mut Vec<u8>) -> Result<()> {
        self.rehearsal.encode(topic, part(field), bytes)
    }
}

fn key_and_value(call: &Call) -> [Option<&[u8]>; 2] {
    [call.record.key(), call.record.value()]
}

fn part(field: Field) -> Part {
    match field {
        Field::Key => Part::Key,
        Field::Value => Part::Value,
    }
}
