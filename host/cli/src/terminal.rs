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
