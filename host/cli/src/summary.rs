//! The closing summary.

use std::time::Duration;

use indicatif::HumanCount;
use wasmill_runtime::Status;

pub fn describe(status: &Status, elapsed: Duration) -> String {
    let (totals, core) = (&status.totals, &status.totals.core);
    let mut text = format!("{} ran for {:.1} s", status.name, elapsed.as_secs_f64());
    let mut row = |label: &str, count: u64, parts: Vec<(&str, u64)>| {
        text += &format!("\n  {label:<14}{:>13}", HumanCount(count).to_string());
        let parts: Vec<_> = parts
            .iter()
            .map(|(name, count)| format!("{name} {}", HumanCount(*count)))
            .collect();
        if !parts.is_empty() {
            text += &format!("  ({})", parts.join(", "));
        }
    };
    row("records done", core.done, vec![]);
    row("outputs", core.outputs, vec![]);
    row("dead letters", core.dead_letters, vec![]);
    row("retries", core.retries, vec![]);
    let errors = totals
        .guest_errors
        .iter()
        .map(|(kind, count)| (*kind, *count));
    let stops = core
        .stops
        .iter()
        .map(|(cause, count)| (cause.name(), *count));
    for (label, parts) in [
        ("guest errors", errors.collect::<Vec<_>>()),
        ("stops", stops.collect()),
    ] {
        row(label, parts.iter().map(|(_, count)| count).sum(), parts);
    }
    if core.skipped > 0 {
        row("done earlier", core.skipped, vec![]);
    }
    text
}
