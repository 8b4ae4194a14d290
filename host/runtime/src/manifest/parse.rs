//! From a file's bytes to a [`Manifest`].

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use regex::{Captures, Regex};
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::Manifest;

const MAX_BYTES: u64 = 1 << 20;

pub fn read(path: &Path) -> Result<String> {
    let name = path.display();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the manifest {name}; give its path, or make a project with `wasmill new`"))?;
    ensure!(
        bytes.len() as u64 <= MAX_BYTES,
        "the manifest {name} is larger than the limit of 1 MiB"
    );
    String::from_utf8(bytes)
        .map_err(|_| anyhow!("the manifest {name} is not UTF-8 text; save it as UTF-8"))
}

pub fn parse(text: &str, environment: impl Fn(&str) -> Option<String>) -> Result<Manifest> {
    // toml's own message quotes the line, which may hold a password.
    let at = |offset: usize| format!("line {}", text[..offset].split('\n').count());
    let explain = |error: toml::de::Error| match error.span().filter(|span| span.end > 0) {
        Some(span) => anyhow!("{}: {}", at(span.start), error.message()),
        None => anyhow!("{}", error.message()),
    };
    let mut table = DeTable::parse(text).map_err(explain)?;

    // Filled in after parsing, so that a variable's value is only ever a value.
    let variable = Regex::new(r"\$(\$?)\{(\w+)\}").expect("the pattern is valid");
    let mut values: Vec<&mut Spanned<DeValue>> =
        table.get_mut().iter_mut().map(|(_, value)| value).collect();
    while let Some(value) = values.pop() {
        let start = value.span().start;
        match value.get_mut() {
            DeValue::Table(table) => values.extend(table.iter_mut().map(|(_, value)| value)),
            DeValue::Array(array) => values.extend(array.iter_mut()),
            DeValue::String(string) => {
                let mut unset = None;
                let filled = variable.replace_all(string, |found: &Captures| match &found[1] {
                    "" => environment(&found[2])
                        .unwrap_or_else(|| unset.insert(found[2].to_owned()).clone()),
                    _ => found[0][1..].to_owned(),
                });
                if let Some(name) = unset {
                    return Err(anyhow!(
                        "{}: the environment variable {name} is not set",
                        at(start)
                    ));
                }
                *string = filled.into_owned().into();
            }
            _ => {}
        }
    }
    Manifest::deserialize(Deserializer::from(table)).map_err(explain)
}
