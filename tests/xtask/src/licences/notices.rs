//! The notices that must go with the binary.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::Result;

use super::{Dependency, in_binary, is_allowed, judge};
use crate::files;

const PREFACE: &str = "\
wasmill is built from the crates below, unchanged. Some hold C libraries, such as librdkafka and
OpenSSL. Each licence and notice that they come with follows the list, once. Where a choice of
licences is offered, as for Zstandard, wasmill takes a permissive one.

It also holds Rust's standard library (MIT OR Apache-2.0), and GCC's unwinder, which is under the
GCC Runtime Library Exception.

";

pub fn text() -> Result<String> {
    let dependencies = in_binary()?;
    judge(&dependencies)?;
    let mut notices = PREFACE.to_owned();
    let mut users = BTreeMap::<_, BTreeSet<_>>::new();
    for it in dependencies
        .iter()
        .filter(|it| !it.name.starts_with("wasmill"))
    {
        let [licence, home] = [&it.licence, &it.repository].map(|s| s.as_deref().unwrap_or(""));
        let line = format!("{} {} ({licence}) {home}", it.name, it.version);
        writeln!(notices, "{}", line.trim_end())?;
        for (part, text) in texts(it)? {
            let user = format!("{}: {part}", it.name);
            users.entry(text).or_default().insert(user);
        }
    }
    let rule = "=".repeat(100);
    for (text, users) in users {
        let users = Vec::from_iter(users).join("\n");
        writeln!(notices, "\n{rule}\n{users}\n{rule}\n\n{text}")?;
    }
    Ok(notices)
}

/// Each with where it is from. Vendored libraries have theirs in folders further down.
fn texts(dependency: &Dependency) -> Result<Vec<(String, String)>> {
    let mut paths = files::below(&dependency.dir)?;
    paths.retain(|path| is_notice(path));
    let mut texts = Vec::new();
    for path in &paths {
        let bytes = fs::read(dependency.dir.join(path))?;
        let text = String::from_utf8_lossy(&bytes).replace('\r', "");
        texts.push((path.display().to_string(), text.trim_end().to_owned()));
    }
    if paths.iter().all(|path| path.components().count() > 1)
        && let Some(expression) = dependency.expression()
    {
        let licences = expression.requirements().map(|it| &it.req);
        for licence in licences.filter(|licence| is_allowed(licence)) {
            let exception = licence.addition.as_ref().and_then(|it| it.id());
            let parts = [
                licence.license.id().map(|id| id.text()),
                exception.map(|id| id.text()),
            ];
            let text = parts.into_iter().flatten().collect();
            texts.push((format!("the standard text of {licence}"), text));
        }
    }
    Ok(texts)
}

fn is_notice(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    let name = name.to_string_lossy().to_lowercase();
    let starts = ["licence", "license", "copying", "copyright", "notice"];
    let is_code = [".rs", ".pm"].iter().any(|ending| name.ends_with(ending));
    starts.iter().any(|start| name.starts_with(start)) && !is_code
}
