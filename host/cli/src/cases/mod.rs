//! A handler's test cases. `docs/testing.md` describes the format.
//!
//! A case is [`trial`]led in the sandbox, and its expectations are then [`revise`]d to fit what
//! happened. It passes if that changed nothing; otherwise the change is its [`diff`], and what
//! `--update` writes to the [`file`].

mod bytes;
mod diff;
mod file;
mod revise;
mod shapes;
mod state;
mod trial;

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use wasmill_record::RecordBuilder;
use wasmill_runtime::Manifest;
use wasmill_sandbox::{Call, Run, StubResponse};

pub use self::bytes::Bytes;
use self::bytes::Pattern;
pub use self::diff::diff;
pub use self::file::CaseFile;
pub use self::revise::revise;
use self::shapes::{Cause, Span, Time, given};
use self::state::Named;
pub use self::state::States;
pub use self::trial::{stand_in_settings, trial};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Case {
    pub name: Option<String>,
    #[serde(deserialize_with = "shapes::one_or_more")]
    input: Vec<Input>,
    #[serde(default)]
    expect: Vec<Output>,
    #[serde(default, deserialize_with = "shapes::cause_or_failure")]
    fails: Option<Failure>,
    #[serde(default)]
    pub http: Vec<Exchange>,
    #[serde(default)]
    secrets: BTreeMap<String, String>,
    #[serde(default)]
    config: BTreeMap<String, String>,
    /// How much time passes first.
    after: Option<Span>,
    #[serde(default)]
    state: Vec<Named<Bytes>>,
    expect_state: Option<Vec<Named<Pattern>>>,
}

/// The parts of a case that say what should happen.
#[derive(PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Expectations {
    expect: Vec<Output>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fails: Option<Failure>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    http: Vec<Exchange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expect_state: Option<Vec<Named<Pattern>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Input {
    topic: Option<String>,
    partition: Option<i32>,
    offset: Option<i64>,
    timestamp: Option<i64>,
    attempt: Option<NonZeroU32>,
    key: Bytes,
    value: Bytes,
    headers: Vec<(Bytes, Bytes)>,
}

/// What is absent must be inherited from the input.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
struct Output {
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<String>,
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    key: Option<Pattern>,
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    value: Option<Pattern>,
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    headers: Option<Vec<(Pattern, Pattern)>>,
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    timestamp: Option<Time>,
}

/// What is absent is not compared.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Failure {
    cause: Cause,
    /// A part of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after_ms: Option<u128>,
    /// Its index among the case's inputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<usize>,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Exchange {
    #[serde(default)]
    pub request: Request,
    /// None refuses the connection.
    #[serde(default = "Reply::implied")]
    reply: Option<Reply>,
}

/// What is absent is not compared.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<Pattern>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    headers: Vec<(String, Pattern)>,
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    body: Option<Pattern>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
struct Reply {
    status: shapes::Status,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    headers: Vec<(String, String)>,
    #[serde(skip_serializing_if = "Bytes::is_null")]
    body: Bytes,
}

impl Case {
    pub fn expectations(&self) -> Expectations {
        Expectations {
            expect: self.expect.clone(),
            fails: self.fails.clone(),
            http: self.http.clone(),
            expect_state: self.expect_state.clone(),
        }
    }

    /// Its input records, as the sandbox takes them.
    pub fn run(&self, manifest: &Manifest) -> Result<Run> {
        let first = self.input.first().context("`input` holds no record")?;
        let mut named = (manifest.input.topics.iter()).filter(|topic| !topic.starts_with('^'));
        let topic = (first.topic.as_ref().or(named.next()))
            .context("the manifest reads only patterns, so the input needs a `topic`")?;
        let partition = first.partition.unwrap_or(0);
        let (mut builder, mut calls, mut next) = (RecordBuilder::default(), Vec::new(), 0);
        for input in &self.input {
            ensure!(
                input.topic.as_ref().is_none_or(|own| own == topic)
                    && input.partition.is_none_or(|own| own == partition),
                "the records of a batch share one topic and partition; use a case for each"
            );
            let offset = input.offset.unwrap_or(next);
            ensure!(offset >= next, "offsets start at 0 or more, and rise");
            next = offset.saturating_add(1);
            let headers = input.headers.iter().map(|(name, value)| {
                let name = name.get().context("a header's name cannot be null")?;
                Ok((name, value.get()))
            });
            let headers = headers.collect::<Result<Vec<_>>>()?;
            let (key, value) = (input.key.get(), input.value.get());
            calls.push(Call {
                record: builder.build(offset, input.timestamp, key, value, headers),
                attempt: input.attempt.map_or(1, NonZeroU32::get),
            });
        }
        Ok(Run {
            topic: topic.as_str().into(),
            partition,
            calls,
            state: None,
        })
    }
}

impl Exchange {
    pub fn response(&self) -> Option<StubResponse> {
        self.reply.as_ref().map(|reply| StubResponse {
            status: reply.status.0,
            headers: reply.headers.clone(),
            body: reply.body.get().unwrap_or_default().to_vec(),
        })
    }
}

impl Reply {
    fn implied() -> Option<Self> {
        Some(Self::default())
    }
}
