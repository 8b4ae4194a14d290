//! Shows how what happened differs from what was expected.

use std::time::Duration;

use anyhow::Result;
use similar::TextDiff;

use super::{Expectations, bytes};

const CONTEXT_LINES: usize = 4;
/// After this long the diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(1);

/// One JSON member a line: `-` for what was expected, `+` for what happened.
pub fn diff(expected: &Expectations, found: &Expectations) -> Result<String> {
    let (expected, found) = (render(expected)?, render(found)?);
    let diff = TextDiff::configure()
        .timeout(PATIENCE)
        .diff_lines(&expected, &found);
    let groups = diff.grouped_ops(CONTEXT_LINES);
    let hunks = groups.iter().map(|group| {
        let changes = group.iter().flat_map(|op| diff.iter_changes(op));
        (changes.map(|change| format!("{} {}", change.tag(), change.value()))).collect::<String>()
    });
    Ok(hunks.collect::<Vec<_>>().join("  ...\n"))
}

fn render(expectations: &Expectations) -> Result<String> {
    let line = serde_json::to_string(expectations)?;
    // Parsed anew, so that JSON values are spread over lines too, with their keys in order.
    let text = bytes::parse(line.as_bytes()).map_or(line, |value| format!("{value:#}"));
    // A comma that comes or goes with its neighbour is no difference.
    Ok(text
        .lines()
        .flat_map(|line| [line.trim_end_matches(','), "\n"])
        .collect())
}
