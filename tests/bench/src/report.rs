//! Results as tables in Markdown.

use crate::results::{Results, Row, Spread};
use crate::workload::{Bound, Workload};

/// One table of these workloads' figures, and one of their targets.
pub fn markdown(workloads: &[&Workload], results: &Results) -> String {
    let rows_of = |workload: &Workload| results.rows(&workload.name);
    let mut columns = Vec::new();
    let rows = workloads.iter().flat_map(|workload| rows_of(workload));
    for (name, _) in rows.flat_map(|row| &row.figures) {
        if !columns.contains(&name.as_str()) {
            columns.push(name.as_str());
        }
    }
    let (mut figures, mut targets, mut notes) = (Vec::new(), Vec::new(), String::new());
    for workload in workloads {
        let (name, rows) = (format!("`{}`", workload.name), rows_of(workload));
        figures.extend(labelled(&name, rows.iter().map(|row| cells(row, &columns))));
        let measured = workload.targets.iter().filter_map(|target| {
            let value = (target.value)(results)?;
            let [bound, verdict] = judge(value, target.bound);
            Some(vec![target.what.clone(), number(value), bound, verdict])
        });
        targets.extend(labelled(&name, measured));
        if rows.iter().any(|row| row.run != rows[0].run) {
            notes += &format!("\nThe rows of {name} are from separate runs, not taken in turns.\n");
        }
    }
    let mut text = table(&[&["Workload", "Case"], &columns[..]].concat(), &figures);
    if !targets.is_empty() {
        text += "\n";
        text += &table(&["Workload", "Figure", "Measured", "Target", ""], &targets);
    }
    text + &notes
}

/// Puts a column in front, with the label in its first line.
fn labelled(label: &str, lines: impl Iterator<Item = Vec<String>>) -> Vec<Vec<String>> {
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    (labels.zip(lines))
        .map(|(label, cells)| [vec![label.into()], cells].concat())
        .collect()
}

fn cells(row: &Row, columns: &[&str]) -> Vec<String> {
    let cell = |column: &&str| row.spread(column).map(spread).unwrap_or_default();
    let name = [row.name.clone()].into_iter();
    name.chain(columns.iter().map(cell)).collect()
}

fn judge(value: f64, bound: Bound) -> [String; 2] {
    let (bound, is_met) = match bound {
        Bound::AtLeast(least) => (format!("at least {least}"), value >= least),
        Bound::AtMost(most) => (format!("at most {most}"), value <= most),
        Bound::None => return Default::default(),
    };
    [bound, if is_met { "met" } else { "**missed**" }.into()]
}

fn spread(spread: Spread) -> String {
    let [low, median, high] = [spread.low, spread.median, spread.high].map(number);
    match low == high {
        true => median,
        false => format!("{median} ({low} to {high})"),
    }
}

/// With three digits that count or more, and commas.
pub fn number(value: f64) -> String {
    let whole = match value.abs() {
        size if size < 100.0 && value.fract() == 0.0 => return value.to_string(),
        ..10.0 => return format!("{value:.2}"),
        ..100.0 => return format!("{value:.1}"),
        ..100_000.0 => value.round() as i64,
        _ => (value / 1000.0).round() as i64 * 1000,
    };
    let mut text = whole.abs().to_string();
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    if whole < 0 { format!("-{text}") } else { text }
}

fn table(header: &[&str], lines: &[Vec<String>]) -> String {
    let width = |(column, heading): (usize, &&str)| {
        let cells = lines.iter().map(|line| line[column].chars().count());
        cells.fold(heading.len().max(3), usize::max)
    };
    let widths: Vec<_> = header.iter().enumerate().map(width).collect();
    let line = |cells: &[String]| {
        let padded = (cells.iter().zip(&widths)).map(|(cell, width)| format!("| {cell:width$} "));
        padded.collect::<String>() + "|\n"
    };
    let header: Vec<_> = header.iter().map(|&heading| heading.into()).collect();
    let rule: Vec<_> = widths.iter().map(|&width| "-".repeat(width)).collect();
    let all = [&header, &rule].into_iter().chain(lines);
    all.map(|cells| line(cells)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::RATE;

    fn row(name: &str, rates: &[f64]) -> Row {
        let mut row = Row::new(name);
        rates.iter().for_each(|&rate| row.add(RATE, rate));
        row
    }

    #[test]
    fn numbers_keep_three_digits_and_get_commas() {
        let shown = [0.256, 12.34, 42.0, 999.6, -1234.0, 123_456.0, 1_234_567.0].map(number);
        let expected = [
            "0.26",
            "12.3",
            "42",
            "1,000",
            "-1,234",
            "123,000",
            "1,235,000",
        ];
        assert_eq!(shown, expected);
    }

    #[test]
    fn a_partial_run_replaces_its_own_rows_and_the_verdict_follows() {
        let workload = Workload::race("w", []).ratio("gain", RATE, ["a", "b"], Bound::AtLeast(2.0));
        let mut results = Results::default();
        results.merge(
            "w",
            vec![row("a", &[900.0, 300.0, 100.0]), row("b", &[200.0])],
        );
        let text = markdown(&[&workload], &results);
        assert!(text.contains("300 (100 to 900)"), "{text}");
        assert!(
            text.contains("| 1.50     | at least 2 | **missed** |"),
            "{text}"
        );
        assert!(!text.contains("separate runs"));

        results.merge("w", vec![row("a", &[500.0])]);
        let text = markdown(&[&workload], &results);
        assert!(text.contains("| 2.50     | at least 2 | met |"), "{text}");
        assert!(text.contains("separate runs"));
    }
}
