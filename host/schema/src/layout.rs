//! Which of a manifest's choices applies to a topic's keys, and which to its values.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use crate::shelf::Shelf;
use crate::{Choice, Part, Parts, Schema, Schemas};

/// For the key and for the value, a place in [`Layout::wanted`]. None leaves it raw.
pub type Places = [Option<usize>; 2];

pub struct Layout {
    pub schemas: Schemas,
    pub wanted: Vec<Wanted>,
    inputs: Places,
    named_inputs: BTreeMap<String, Places>,
    /// In the order of the output topics.
    outputs: Vec<Places>,
}

pub struct Wanted {
    /// As the manifest has it, such as `[schemas.input] value`.
    pub key: String,
    pub choice: Choice,
    /// An output's. An input has none.
    pub subject: Option<String>,
}

impl Layout {
    pub fn new(schemas: &Schemas, output_topics: &[String]) -> Result<Self> {
        let mut wanted = Vec::new();
        let mut add = |table: &str, parts: &Parts, output: Option<&String>| {
            Part::BOTH.map(|part| {
                let choice = parts.get(part)?;
                wanted.push(Wanted {
                    key: format!("[schemas.{table}] {}", part.name()),
                    choice: choice.clone(),
                    subject: output.map(|topic| choice.subject_for(topic, part)),
                });
                Some(wanted.len() - 1)
            })
        };
        let table = |topic: &String| match schemas.topics.contains_key(topic) {
            true => format!("topics.{topic:?}"),
            false => "output".into(),
        };
        let inputs = add("input", &schemas.input, None);
        let named_inputs = (schemas.topics.iter())
            .filter(|(topic, _)| !output_topics.contains(topic))
            .map(|(topic, parts)| (topic.clone(), add(&table(topic), parts, None)))
            .collect();
        let outputs = (output_topics.iter())
            .map(|topic| add(&table(topic), schemas.written(topic), Some(topic)))
            .collect();
        ensure!(
            !output_topics.is_empty() || schemas.output == Parts::default(),
            "[schemas.output] has no effect, as the pipeline has no output topic"
        );
        for own in &wanted {
            (own.choice.validate(own.subject.is_some())).with_context(|| own.key.clone())?;
        }
        Ok(Self {
            schemas: schemas.clone(),
            wanted,
            inputs,
            named_inputs,
            outputs,
        })
    }

    pub fn input(&self, topic: &str) -> Places {
        *self.named_inputs.get(topic).unwrap_or(&self.inputs)
    }

    #[inline]
    pub fn output(&self, topic: usize, part: Part) -> Option<usize> {
        self.outputs.get(topic)?[part as usize]
    }

    /// For each that is wanted, the file that `path` picks from its choice, if any.
    pub fn compile(&self, path: fn(&Choice) -> Option<&String>) -> Result<Vec<Option<Schema>>> {
        let (mut shelf, mut files) = (Shelf::new(), Vec::new());
        for Wanted { key, choice, .. } in &self.wanted {
            let Some(path) = path(choice) else {
                files.push(None);
                continue;
            };
            let mut compile = || {
                let file = (path, choice.format, &choice.references);
                if let Some(schema) = shelf.get(&file) {
                    return Ok(schema);
                }
                let source = self.schemas.source(choice, path)?;
                self.schemas.admit(choice, source.format)?;
                shelf.put(file, source.compile()?)
            };
            files.push(Some(
                compile().with_context(|| format!("{key}: the schema file {path}"))?,
            ));
        }
        Ok(files)
    }
}
