//! Which topics a pipeline reads.

use anyhow::{Context, Result, ensure};
use regex::RegexSet;

use crate::pattern::{ALPHABET, portable};

/// Refuses a name that Kafka would not take as a topic's, or as a part of one.
pub fn check_name(what: &str, name: &str, longest: usize) -> Result<()> {
    let legal = |c: char| ALPHABET.contains(c);
    ensure!(
        (1..=longest).contains(&name.len()) && name.chars().all(legal),
        "{name:?} cannot name a {what}: use up to {longest} letters, digits, '.', '_' and '-'"
    );
    Ok(())
}

/// Names, and patterns that start with `^`. A pattern never takes in what the pipeline writes.
#[derive(Clone, Debug)]
pub struct Subscription {
    names: Vec<String>,
    patterns: RegexSet,
    /// The names and the patterns, as the client takes them.
    terms: Vec<String>,
    written: Vec<String>,
    /// How the names of its changelogs begin.
    changelogs: Option<String>,
}

impl Subscription {
    pub fn new(topics: &[String], written: Vec<String>) -> Result<Self> {
        let (patterns, names): (Vec<_>, Vec<_>) = topics
            .iter()
            .cloned()
            .partition(|topic| topic.starts_with('^'));
        for name in names.iter().chain(&written) {
            check_name("topic", name, 249)?;
        }
        if let Some(name) = names.iter().find(|name| written.contains(name)) {
            anyhow::bail!(
                "the pipeline would read its own output from `{name}` without end: write to another topic"
            );
        }
        let patterns =
            RegexSet::new(patterns).context("an input pattern is not a regular expression")?;
        let mut terms = names.clone();
        for pattern in patterns.patterns() {
            let context = || format!("the input pattern `{pattern}` cannot be used");
            terms.push(portable(pattern).with_context(context)?);
        }
        Ok(Self {
            names,
            patterns,
            terms,
            written,
            changelogs: None,
        })
    }

    /// Leaves out the topics whose names are this prefix, a dot, and more.
    pub fn without_changelogs(self, prefix: Option<String>) -> Self {
        let changelogs = prefix.map(|prefix| prefix + ".");
        Self { changelogs, ..self }
    }

    /// The topics that are named outright, and so must exist.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn includes(&self, topic: &str) -> bool {
        self.names.iter().any(|name| name == topic)
            || (self.patterns.is_match(topic) && !self.excludes(topic))
    }

    /// Whether no pattern takes the topic in.
    fn excludes(&self, topic: &str) -> bool {
        matches!(
            topic,
            "__consumer_offsets" | "__transaction_state" | "__share_group_state"
        ) || self.written.iter().any(|name| name == topic)
            || (self.changelogs.iter()).any(|start| topic.starts_with(start))
    }

    pub(crate) fn terms(&self) -> Vec<&str> {
        self.terms.iter().map(String::as_str).collect()
    }
}
