//! JSON Schema: the text is checked, and passed on as it is.

use std::error::Error;
use std::thread;

use anyhow::{Context, anyhow};
use boon::{Compiler, Draft, SchemaIndex, Schemas, UrlLoader, ValidationError};
use serde_json::Value;

use crate::chains::Chains;
use crate::misfit::{Misfit, Result};
use crate::{Source, json};

const ROOT: &str = "registry://schemas/.root";

/// boon recurses for each subschema that it enters, and sets itself no limit.
const STACK_PER_LEVEL: usize = 8 << 10;
/// What a guest's import can count on.
const STACK_AT_HAND: usize = 1 << 20;
const MAX_STACK: usize = 1 << 30;

pub struct Schema {
    schemas: Schemas,
    root: SchemaIndex,
    /// How many subschemas can be entered, one within another, for a single value.
    nesting: usize,
}

/// The only documents that a schema can refer to: boon's own loader would read the host's files.
struct References(Vec<(String, Value)>);

impl Schema {
    pub fn new(source: &Source) -> anyhow::Result<Self> {
        let mut chains = Chains::default();
        let mut parse = |text: &str| {
            json::measure(text.as_bytes())?;
            let document = serde_json::from_str(text).context("it is not JSON")?;
            chains.add(&document);
            anyhow::Ok(document)
        };
        let mut references = Vec::new();
        for (name, text) in source.referred() {
            let document = parse(text).with_context(|| format!("in the reference `{name}`"))?;
            references.push((name.trim_start_matches(['.', '/']).into(), document));
        }
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        // As Confluent's serializers have it.
        compiler.set_default_draft(Draft::V7);
        compiler.use_loader(Box::new(References(references)));
        let explain = |error| anyhow!("{:.500}", format!("{error:#}").replace(ROOT, ""));
        (compiler.add_resource(ROOT, parse(&source.text)?)).map_err(explain)?;
        let root = compiler.compile(ROOT, &mut schemas).map_err(explain)?;
        Ok(Self {
            schemas,
            root,
            nesting: chains.most(),
        })
    }

    pub fn copy(&self, text: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let levels = (json::measure(text)? + 1) * self.nesting;
        let value = serde_json::from_slice(text);
        let value = value.map_err(|error| Misfit::new(format!("it is not JSON: {error}")))?;
        let validate = || self.schemas.validate(&value, self.root).map_err(explain);
        match levels * STACK_PER_LEVEL {
            ..=STACK_AT_HAND => validate(),
            stack => thread::scope(|scope| {
                let thread = thread::Builder::new().stack_size(stack.min(MAX_STACK));
                let thread = (stack <= MAX_STACK).then(|| thread.spawn_scoped(scope, validate));
                let checked = thread.and_then(|thread| thread.ok()?.join().ok());
                checked.unwrap_or_else(|| Err(Misfit::new("it nests too deeply for its schema")))
            }),
        }?;
        out.extend_from_slice(text);
        Ok(())
    }
}

impl UrlLoader for References {
    /// A reference's name is the URL as it was written, which may be relative to any `$id`.
    fn load(&self, url: &str) -> std::result::Result<Value, Box<dyn Error>> {
        let is_named = |name: &str| {
            (url.strip_suffix(name)).is_some_and(|base| base.is_empty() || base.ends_with('/'))
        };
        let named = self.0.iter().filter(|(name, _)| is_named(name));
        let (_, document) = (named.max_by_key(|(name, _)| name.len()))
            .ok_or("it is not among the schema's references")?;
        Ok(document.clone())
    }
}

fn explain(error: ValidationError) -> Misfit {
    let mut first = &error;
    while let Some(cause) = first.causes.first() {
        first = cause;
    }
    let why = Misfit::new(format!("{:.300}", first.kind.to_string()));
    let steps = first.instance_location.tokens.iter().rev();
    steps.fold(why, |misfit, step| match step {
        boon::InstanceToken::Prop(name) => misfit.in_field(name),
        boon::InstanceToken::Item(index) => misfit.in_item(*index),
    })
}
