//! Reads a file of cases, and rewrites expectations in it without disturbing the rest.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};
use serde_json::value::RawValue;

use super::{Case, Expectations};

const MAX_MEBIBYTES: u64 = 16;

pub struct CaseFile {
    path: PathBuf,
    text: String,
    pub entries: Vec<Entry>,
}

pub struct Entry {
    pub case: Case,
    /// `FILE:LINE`.
    pub place: String,
    /// Where its object is in the file's text.
    span: Range<usize>,
}

impl CaseFile {
    pub const MOST_BYTES: usize = (MAX_MEBIBYTES as usize) << 20;

    pub fn read(path: &Path) -> Result<Self> {
        let text = read(path)?;
        let mut entries = Vec::new();
        for (line, number) in text.lines().zip(1..) {
            // On any line, as files that were joined have a mark each.
            let line = line.trim_start_matches('\u{feff}');
            let object = line.trim();
            if object.is_empty() {
                continue;
            }
            let place = format!("{}:{number}", path.display());
            ensure!(
                object.starts_with('{'),
                "{place}: each line is one case, a JSON object such as {{\"input\": {{\"value\": \"a\"}}, \"expect\": []}}"
            );
            let case = serde_json::from_str(line).map_err(|error| explain(&place, &error))?;
            let span = span_of(object, &text);
            entries.push(Entry { case, place, span });
        }
        let path = path.to_owned();
        Ok(Self {
            path,
            text,
            entries,
        })
    }

    /// A case as a line of the file.
    pub fn spell(case: &impl Serialize) -> Result<String> {
        spaced(case)
    }

    /// Adds those of the lines that the file lacks, creating it if need be, and returns how many.
    pub fn append(path: &Path, lines: &[String]) -> Result<usize> {
        let old = path
            .exists()
            .then(|| read(path))
            .transpose()?
            .unwrap_or_default();
        // Without its closing brace, as expectations may have been added since.
        let is_new = |line: &&String| !old.contains(&line[..line.len() - 1]);
        let new = Vec::from_iter(lines.iter().filter(is_new).map(|line| format!("{line}\n")));
        let gap = if old.is_empty() || old.ends_with('\n') {
            ""
        } else {
            "\n"
        };
        let (name, text) = (path.display(), gap.to_owned() + &new.concat());
        ensure!(
            old.len() + text.len() <= Self::MOST_BYTES,
            "{name} would grow past the limit of {MAX_MEBIBYTES} MiB"
        );
        let file = fs::File::options().create(true).append(true).open(path);
        file.and_then(|mut file| io::Write::write_all(&mut file, text.as_bytes()))
            .with_context(|| format!("cannot write {name}"))?;
        Ok(new.len())
    }

    /// Saves new expectations for some entries, which come in the file's order.
    pub fn update(&self, revisions: &[(&Entry, Expectations)]) -> Result<()> {
        let (mut text, mut copied) = (String::new(), 0);
        for (Entry { case, span, .. }, new) in revisions {
            let mut object = self.text[span.clone()].to_owned();
            if new.expect != case.expect {
                set(&mut object, "expect", Some(&new.expect))?;
            }
            if new.fails != case.fails {
                set(&mut object, "fails", new.fails.as_ref())?;
            }
            if new.http != case.http {
                set(
                    &mut object,
                    "http",
                    Some(&new.http).filter(|http| !http.is_empty()),
                )?;
            }
            if new.expect_state != case.expect_state {
                set(&mut object, "expect-state", new.expect_state.as_ref())?;
            }
            text.extend([&self.text[copied..span.start], &object]);
            copied = span.end;
        }
        text += &self.text[copied..];

        let name = self.path.display();
        ensure!(
            text.len() as u64 <= MAX_MEBIBYTES << 20,
            "{name} would grow past the limit of {MAX_MEBIBYTES} MiB; expect {{\"any\": true}} of large values"
        );
        ensure!(
            read(&self.path)? == self.text,
            "{name} was changed while its cases ran; run the command again"
        );
        fs::write(&self.path, text).with_context(|| format!("cannot write {name}"))
    }
}

fn read(path: &Path) -> Result<String> {
    wasmill_runtime::read_text("the case file", path, MAX_MEBIBYTES)
}

/// serde_json saw one line alone, so its own line number would always be 1.
fn explain(place: &str, error: &serde_json::Error) -> anyhow::Error {
    let (text, column) = (error.to_string(), error.column());
    let message = text.trim_end_matches(&format!(" at line 1 column {column}"));
    if error.is_eof() {
        anyhow!("{place}: the line ends before its JSON does; write each case on one line")
    } else if message == "trailing characters" {
        anyhow!(
            "{place}:{column}: text follows the case; give each case a line, ended by LF or CRLF"
        )
    } else {
        anyhow!("{place}:{column}: {message}")
    }
}

/// `part` must be a slice of `whole`.
fn span_of(part: &str, whole: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// Sets or removes one member in the text of a case, which always has another: its input.
fn set(object: &mut String, name: &str, value: Option<&impl Serialize>) -> Result<()> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(object)?;
    let span = |value: &&RawValue| span_of(value.get(), object);
    let own = members.get(name).map(span);
    let ends = members.values().map(|value| span(value).end);
    let limit = own.as_ref().map_or(object.len(), |own| own.start);
    let previous_end = ends.filter(|&end| end < limit).max();
    match (own, value.map(spaced).transpose()?, previous_end) {
        (Some(own), Some(value), _) => object.replace_range(own, &value),
        (None, Some(value), Some(end)) => object.insert_str(end, &format!(", \"{name}\": {value}")),
        (Some(own), None, Some(end)) => object.replace_range(end..own.end, ""),
        (Some(own), None, None) => {
            let rest = object[own.end..].trim_start_matches([',', ' ', '\t']);
            *object = format!("{{{rest}");
        }
        (None, ..) => {}
    }
    Ok(())
}

/// On one line, with a space after each comma and colon, as people write it.
fn spaced(value: &impl Serialize) -> Result<String> {
    struct Spaced;

    impl Formatter for Spaced {
        fn begin_array_value<W: io::Write + ?Sized>(
            &mut self,
            out: &mut W,
            first: bool,
        ) -> io::Result<()> {
            out.write_all(if first { b"" } else { b", " })
        }

        fn begin_object_key<W: io::Write + ?Sized>(
            &mut self,
            out: &mut W,
            first: bool,
        ) -> io::Result<()> {
            self.begin_array_value(out, first)
        }

        fn begin_object_value<W: io::Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
            out.write_all(b": ")
        }
    }

    let mut json = Vec::new();
    value.serialize(&mut Serializer::with_formatter(&mut json, Spaced))?;
    Ok(String::from_utf8(json)?)
}
