//! From the text of a manifest, or of a file like one, to its values.

use std::ops::Range;

use anyhow::{Context, Result, anyhow};
use regex::{Captures, Regex};
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

/// Fills in each `${VAR}`. The tables named in `ignored` are left at their defaults, unread.
pub fn parse<T: DeserializeOwned>(
    text: &str,
    ignored: &[&str],
    environment: impl Fn(&str) -> Option<String>,
) -> Result<T> {
    let mut table = DeTable::parse(text).map_err(|error| explain(text, &error, &[]))?;
    for &name in ignored {
        table.get_mut().remove(name);
    }
    let variable = Regex::new(r"\$(\$?)\{(\w+)\}").expect("the pattern is valid");
    let mut keys = Vec::new();
    let mut values = entries(table.get_mut());
    while let Some((key, value)) = values.pop() {
        let span = value.span();
        match value.get_mut() {
            DeValue::Table(table) => {
                values.extend(entries(table));
                continue;
            }
            DeValue::Array(array) => {
                values.extend(array.iter_mut().map(|value| (key.clone(), value)))
            }
            // Filled in after parsing, so that a variable's value is only ever a value.
            DeValue::String(string) => {
                let filled = fill(string, &variable, &environment);
                *string = filled
                    .with_context(|| format!("line {}", line(text, span.start)))?
                    .into();
            }
            _ => {}
        }
        keys.push((span, key));
    }
    T::deserialize(Deserializer::from(table)).map_err(|error| explain(text, &error, &keys))
}

/// What [`parse`] reads as `text`, with no variable in it filled in.
pub fn escape(text: &str) -> String {
    let variable = Regex::new(r"\$\{\w+\}").expect("the pattern is valid");
    variable.replace_all(text, "$$$0").into_owned()
}

fn entries<'a, 'i>(table: &'a mut DeTable<'i>) -> Vec<(String, &'a mut Spanned<DeValue<'i>>)> {
    table
        .iter_mut()
        .map(|(key, value)| (key.get_ref().to_string(), value))
        .collect()
}

/// Replaces each `${NAME}` by the variable's value, and `$${NAME}` by `${NAME}`.
fn fill(
    text: &str,
    variable: &Regex,
    environment: impl Fn(&str) -> Option<String>,
) -> Result<String> {
    let mut unset = None;
    let filled = variable.replace_all(text, |found: &Captures| match &found[1] {
        "" => environment(&found[2]).unwrap_or_else(|| unset.insert(found[2].to_owned()).clone()),
        _ => found[0][1..].to_owned(),
    });
    match unset {
        Some(name) => Err(anyhow!("the environment variable {name} is not set")),
        None => Ok(filled.into_owned()),
    }
}

/// Names the line and the key. toml's own message quotes the line, which may hold a password.
fn explain(text: &str, error: &toml::de::Error, keys: &[(Range<usize>, String)]) -> anyhow::Error {
    let message = error.message();
    let Some(span) = error.span().filter(|span| span.end > 0) else {
        return anyhow!("{message}");
    };
    let line = line(text, span.start);
    match keys.iter().find(|(value, _)| value.contains(&span.start)) {
        Some((_, key)) => anyhow!("line {line}, `{key}`: {message}"),
        None => anyhow!("line {line}: {message}"),
    }
}

fn line(text: &str, offset: usize) -> usize {
    text[..offset].split('\n').count()
}
