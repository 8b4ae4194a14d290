//! Many records under a small memory limit, which must fail none of them.

use anyhow::{Result, ensure};
use wasmill_toolchain::Language;

use crate::subject::{Subject, kibibyte_of_json, orders};

const MEMORY_LIMIT: u64 = 48 << 20;
/// Enough for every collector to have reached its steady size.
const WARM_UP: usize = 10_000;
/// Heaps grow in steps, so one more step is not yet a leak.
const SLACK: u64 = 1 << 20;

/// Returns a line that reports the memory used.
pub async fn run(language: Language, records: usize) -> Result<String> {
    let subject = Subject::start(language, "records", |settings| {
        settings.limits.memory = MEMORY_LIMIT
    })
    .await?;
    let id = subject.ask("id", "").await?;
    let warm = feed(&subject, language, WARM_UP).await?;
    let peak = feed(&subject, language, records).await?;

    let (warm_kib, peak_kib) = (warm >> 10, peak >> 10);
    let report =
        format!("{warm_kib} KiB when warm, at most {peak_kib} KiB over {records} more records");
    // The host replaces an instance that leaks, which would hide the leak.
    ensure!(
        subject.ask("id", "").await? == id,
        "{language}'s instance was replaced: {report}"
    );
    ensure!(peak <= warm + SLACK, "{language} leaks: {report}");
    Ok(report)
}

/// Every way that bytes cross the boundary, failures included. Returns the most memory in use.
async fn feed(subject: &Subject, language: Language, records: usize) -> Result<u64> {
    let json = if language == Language::C {
        "forward"
    } else {
        "json"
    };
    let mut mix = [
        "forward", "replace", "copy", "emit", "describe", "set", json,
    ]
    .repeat(7);
    mix.push("http");
    let value = kibibyte_of_json();
    let run = orders(&mix, &value);
    // Empty lists take paths of their own through bindings.
    let empties = orders(&["empty", "copy", "set", "key", "report"].repeat(5), "");
    let round = run.calls.len() + empties.calls.len();
    let mut peak = 0;
    for _ in 0..records.div_ceil(round) {
        subject.run(empties.clone()).await?;
        subject.run(run.clone()).await?;
        subject.failure("retry", &value).await?;
        peak = peak.max(subject.engine.memory_used());
    }
    Ok(peak)
}
