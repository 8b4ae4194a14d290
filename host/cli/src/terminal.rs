//! Printing that outlasts its reader.
//!
//! `println!` panics once a pipe is closed, as in `wasmill demo | head -1`. Here a command finishes
//! its work unheard, and its exit code stays that of the work.

use std::fmt;
use std::io::{self, ErrorKind, Write};

use anyhow::{Error, Result, bail};
use tokio::sync::SetOnce;

use crate::logging::printable;

/// Why standard output takes no more.
static LOST: SetOnce<io::Error> = SetOnce::const_new();

/// In place of `println!`.
macro_rules! say {
    ($($format:tt)+) => {
        $crate::terminal::write_line(format_args!($($format)+))
    };
}
pub(crate) use say;

pub fn write_line(line: fmt::Arguments) {
    // Later lines are dropped too, so that what was written has no holes.
    if !LOST.initialized()
        && let Err(error) = writeln!(io::stdout(), "{line}")
    {
        _ = LOST.set(error);
    }
}

/// Writes an error and its causes to standard error.
pub fn report(error: &Error) {
    let text = printable(&format!("{error:#}"));
    _ = writeln!(io::stderr(), "error: {text}");
}

pub fn warn(text: &str) {
    _ = writeln!(io::stderr(), "warning: {}", printable(text));
}

/// `header` is the columns' names, with commas between. Only the first line of a cell is shown.
pub fn print_table(header: &str, rows: impl Iterator<Item = Vec<String>>) {
    let tidy = |cell: &str| printable(cell.lines().next().unwrap_or_default());
    let mut table = vec![Vec::from_iter(header.split(',').map(tidy))];
    table.extend(rows.map(|row| row.iter().map(|cell| tidy(cell)).collect()));
    let width = |column: usize| table.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths: Vec<_> = (0..table[0].len()).map(width).collect();
    for row in &table {
        let cells = (row.iter().zip(&widths)).map(|(cell, &width)| format!("{cell:width$}  "));
        say!("{}", cells.collect::<String>().trim_end());
    }
}

pub fn is_lost() -> bool {
    LOST.initialized()
}

/// Returns once a line could not be written. A command that only shows things should end then.
pub async fn lost() {
    LOST.wait().await;
}

/// Fails if output was lost that its reader still wanted, as on a full disk.
pub fn check() -> Result<()> {
    match LOST.get() {
        Some(error) if error.kind() != ErrorKind::BrokenPipe => {
            bail!("cannot write to standard output: {error}")
        }
        _ => Ok(()),
    }
}
