//! The manifest's `[schemas]` table.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::layout::Layout;
use crate::{Format, Source};

/// Which keys and values the handler sees as JSON. The rest stay raw bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Schemas {
    /// What is decoded from the input topics.
    pub input: Parts,
    /// What is encoded for the output topics.
    pub output: Parts,
    /// For a topic of this name, in place of `input` or `output`.
    pub topics: BTreeMap<String, Parts>,
    /// How 64-bit integers are spelled.
    pub longs: Longs,
    /// The text of each file, by the path that names it. Nothing else is ever read from disk, so
    /// a deployed manifest carries its files here.
    #[schemars(skip)]
    pub files: BTreeMap<String, String>,
    /// Where the paths start, for a manifest that was read from a file.
    #[serde(skip)]
    pub folder: Option<PathBuf>,
    /// Set by a fleet's host. Nothing bounds the time that a check against a JSON Schema takes.
    #[serde(skip)]
    pub forbids_json_schema: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Parts {
    pub key: Option<Choice>,
    pub value: Option<Choice>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Key,
    Value,
}

/// An input is read as it was written, unless `file` or `subject` names a reader's schema. An
/// output is written with `file`, or else with a version of its subject.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Choice {
    /// The only format that is accepted. A file's is known by .avsc, .proto or .json.
    pub format: Option<Format>,
    /// A schema file, relative to the manifest.
    pub file: Option<String>,
    /// The files that `file` or `test-file` refers to.
    pub references: Vec<Reference>,
    /// For an output, the default is `<topic>-key` or `<topic>-value`.
    pub subject: Option<String>,
    /// Of the subject. The default is the latest when the handler starts.
    pub version: Option<NonZeroU32>,
    /// The full name of the Protobuf message to write. The default is the schema's first.
    pub message: Option<String>,
    /// Registers an output's `file` and its references, if the registry lacks them.
    pub register: bool,
    /// Stands in for the registry's schema in `wasmill test` and `wasmill dev`.
    pub test_file: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reference {
    /// As the schema names it: an Avro type's full name, an import's path, or a `$ref`.
    pub name: String,
    pub file: String,
    /// Where the registry has it. The default is the name.
    pub subject: Option<String>,
    /// The files that this one refers to.
    #[serde(default)]
    pub references: Vec<Reference>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Longs {
    /// Which every JSON parser keeps exact.
    #[default]
    Strings,
    Numbers,
}

impl Part {
    pub const BOTH: [Self; 2] = [Self::Key, Self::Value];

    pub fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Value => "value",
        }
    }
}

impl Parts {
    pub fn get(&self, part: Part) -> Option<&Choice> {
        match part {
            Part::Key => self.key.as_ref(),
            Part::Value => self.value.as_ref(),
        }
    }
}

impl Reference {
    pub fn subject(&self) -> &str {
        self.subject.as_ref().unwrap_or(&self.name)
    }

    /// These and all that they refer to, each after those that it refers to itself.
    pub fn flatten(references: &[Self]) -> Vec<&Self> {
        let with_own = |own| Self::flatten(Self::direct(own)).into_iter().chain([own]);
        references.iter().flat_map(with_own).collect()
    }

    fn direct(&self) -> &[Self] {
        &self.references
    }
}

impl Schemas {
    /// Whether anything is decoded or encoded.
    pub fn is_used(&self) -> bool {
        self.choices().next().is_some()
    }

    /// Checks what needs neither the files nor the registry.
    pub fn validate(&self, output_topics: &[String]) -> Result<()> {
        Layout::new(self, output_topics).map(drop)
    }

    /// The files that are named, as they are written.
    pub fn paths(&self) -> Vec<String> {
        let named = self.choices().flat_map(|choice| {
            let references = Reference::flatten(&choice.references).into_iter();
            (choice.file.iter().chain(&choice.test_file)).chain(references.map(|own| &own.file))
        });
        named.cloned().collect()
    }

    /// The subjects that a pipeline with these output topics may add a version to.
    pub fn registered_subjects(&self, output_topics: &[String]) -> Vec<String> {
        let mut subjects = Vec::new();
        for (topic, part) in (output_topics.iter()).flat_map(|t| Part::BOTH.map(|part| (t, part))) {
            if let Some(choice) = self.written(topic).get(part).filter(|own| own.register) {
                let references = Reference::flatten(&choice.references).into_iter();
                subjects.extend(references.map(|reference| reference.subject().to_owned()));
                subjects.push(choice.subject_for(topic, part));
            }
        }
        subjects
    }

    pub(crate) fn written(&self, topic: &str) -> &Parts {
        self.topics.get(topic).unwrap_or(&self.output)
    }

    fn choices(&self) -> impl Iterator<Item = &Choice> {
        let all = [&self.input, &self.output].into_iter();
        (all.chain(self.topics.values())).flat_map(|parts| parts.key.iter().chain(&parts.value))
    }

    /// The file at `path`, with the references of `choice`.
    pub(crate) fn source(&self, choice: &Choice, path: &str) -> Result<Source> {
        let format = match (choice.format, path.rsplit('.').next()) {
            (Some(format), _) => format,
            (None, Some("avsc")) => Format::Avro,
            (None, Some("proto")) => Format::Protobuf,
            (None, Some("json")) => Format::JsonSchema,
            _ => bail!("its name does not end in .avsc, .proto or .json, so set `format`"),
        };
        let mut source = Source::new(format, self.text(path)?);
        for Reference { name, file, .. } in Reference::flatten(&choice.references) {
            if !source.referred().any(|(known, _)| known == name) {
                (source.references).push((name.clone(), self.text(file)?.into()));
                source.check_size()?;
            }
        }
        Ok(source)
    }

    pub(crate) fn text(&self, path: &str) -> Result<&str> {
        let text = self.files.get(path).map(String::as_str);
        text.with_context(|| format!("the file {path} did not come with the manifest"))
    }

    /// Refuses a format that `choice` or the host rules out.
    pub(crate) fn admit(&self, choice: &Choice, format: Format) -> Result<()> {
        if let Some(wanted) = choice.format {
            ensure!(
                format == wanted,
                "it is {format}, and the manifest asks for {wanted}"
            );
        }
        ensure!(
            !(self.forbids_json_schema && format == Format::JsonSchema),
            "it is JSON Schema, which is not granted to the tenant"
        );
        Ok(())
    }
}

impl Choice {
    pub(crate) fn subject_for(&self, topic: &str, part: Part) -> String {
        let default = || format!("{topic}-{}", part.name());
        self.subject.clone().unwrap_or_else(default)
    }

    pub(crate) fn validate(&self, is_output: bool) -> Result<()> {
        let has_file = self.file.is_some();
        let mistakes = [
            (
                has_file && self.version.is_some(),
                "`file` and `version` each choose a schema: keep one",
            ),
            (
                has_file && self.test_file.is_some(),
                "`file` serves tests too: leave `test-file` out",
            ),
            (
                !has_file && self.test_file.is_none() && !self.references.is_empty(),
                "`references` are those of a `file`; the registry knows its own",
            ),
            (
                self.register && !(is_output && has_file),
                "only an output's `file` can be registered",
            ),
            (
                !is_output && has_file && self.subject.is_some(),
                "`file` and `subject` each choose a reader's schema: keep one",
            ),
            (
                !is_output && self.version.is_some() && self.subject.is_none(),
                "an input's `version` needs its `subject`",
            ),
        ];
        match mistakes.into_iter().find(|(is_made, _)| *is_made) {
            Some((_, mistake)) => bail!("{mistake}"),
            None => Ok(()),
        }
    }
}
