//! Keeps the tables and the plot in `docs/` current.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::results::Results;
use crate::{plot, report, workloads};

/// Followed by the names of workloads and suites, whose tables run from there to [`CLOSE`].
const OPEN: &str = "<!-- bench:";
const CLOSE: &str = "<!-- /bench -->";

pub fn refresh(results: &Results) -> Result<()> {
    for page in pages()? {
        let filled = fill(&fs::read_to_string(&page)?, results);
        fs::write(&page, filled.with_context(|| page.display().to_string())?)?;
    }
    Ok(fs::write(
        docs().join("performance.svg"),
        plot::svg(results),
    )?)
}

fn docs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs")
}

fn pages() -> Result<Vec<PathBuf>> {
    let files = fs::read_dir(docs())?.flatten().map(|entry| entry.path());
    let is_page = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "md");
    Ok(files.filter(is_page).collect())
}

/// A table is left as it is if none of its workloads has been run.
fn fill(mut page: &str, results: &Results) -> Result<String> {
    let mut filled = String::new();
    while let Some((before, rest)) = page.split_once(OPEN) {
        let (names, rest) = rest.split_once("-->").context("a marker does not end")?;
        let (old, rest) =
            (rest.split_once(CLOSE)).with_context(|| format!("{CLOSE} is missing"))?;
        let named = workloads::named(&names.split_whitespace().collect::<Vec<_>>())?;
        let (run, missing): (Vec<_>, Vec<_>) =
            (named.iter()).partition(|workload| !results.rows(&workload.name).is_empty());
        for workload in missing {
            eprintln!("{} has not been run", workload.name);
        }
        let tables = match run.is_empty() {
            true => old.into(),
            false => format!("\n\n{}\n", report::markdown(&run, results)),
        };
        filled += &format!("{before}{OPEN}{names}-->{tables}{CLOSE}");
        page = rest;
    }
    Ok(filled + page)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::{RATE, Row};

    #[test]
    fn only_the_tables_of_workloads_that_were_run_change() {
        let page =
            "a <!-- bench: json -->old<!-- /bench --> b <!-- bench: wait -->kept<!-- /bench -->";
        let (mut results, mut row) = (Results::default(), Row::new("wasmill"));
        row.add(RATE, 1234.0);
        results.merge("json", vec![row]);
        let filled = fill(page, &results).unwrap();
        assert!(filled.contains("1,234") && !filled.contains("old"));
        assert!(filled.ends_with(&page[page.find(" b ").unwrap()..]));
        assert_eq!(fill(&filled, &results).unwrap(), filled);
    }

    #[test]
    fn the_pages_name_only_workloads_that_exist() {
        for page in pages().unwrap() {
            let page = fs::read_to_string(page).unwrap();
            assert_eq!(fill(&page, &Results::default()).unwrap(), page);
        }
    }
}
