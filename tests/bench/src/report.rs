//! Medians, and tables in Markdown.

use std::fmt;

/// Repeated measurements. Shown as the median, then the lowest and the highest.
pub struct Spread(Vec<f64>);

impl Spread {
    pub fn median(&self) -> f64 {
        (self.0[(self.0.len() - 1) / 2] + self.0[self.0.len() / 2]) / 2.0
    }
}

impl FromIterator<f64> for Spread {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        Self(values)
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let digits = f.precision().unwrap_or(0);
        let (median, low, high) = (self.median(), self.0[0], self.0[self.0.len() - 1]);
        write!(f, "{median:.digits$} ({low:.digits$} to {high:.digits$})")
    }
}

pub fn print_table(title: &str, header: &[&str], rows: &[Vec<String>]) {
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].len())
            .fold(header[column].len(), usize::max)
    };
    let print_row = |cell: &dyn Fn(usize) -> String| {
        let cells: Vec<_> = (0..header.len())
            .map(|i| format!("{:1$}", cell(i), width(i)))
            .collect();
        println!("| {} |", cells.join(" | "));
    };
    println!("\n{title}\n");
    print_row(&|column| header[column].into());
    print_row(&|column| "-".repeat(width(column)));
    for row in rows {
        print_row(&|column| row[column].clone());
    }
}
