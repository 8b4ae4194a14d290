//! The progress bar, which is drawn only on a terminal.

use std::io::{self, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use wasmill_runtime::{Pipeline, State};

const REFRESH: Duration = Duration::from_millis(200);

/// Also the writer for standard error, so that log lines pass above the bar.
#[derive(Clone)]
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new() -> Self {
        Self(ProgressBar::hidden())
    }

    /// Follows the pipeline, and never returns.
    pub async fn follow(&self, pipeline: &Pipeline) -> std::convert::Infallible {
        let template = match pipeline.backlog() {
            Some(_) => {
                "{bar:30} {human_pos}/{human_len} records, {per_sec:0}, {eta} left {wide_msg}"
            }
            None => "{spinner} {human_pos} records, {per_sec:0} {wide_msg}",
        };
        let bar = &self.0;
        bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
        pipeline
            .backlog()
            .inspect(|backlog| bar.set_length(*backlog));
        bar.set_draw_target(ProgressDrawTarget::stderr());
        while !bar.is_hidden() {
            if let Ok(status) = pipeline.status().await {
                // A full buffer is how a busy pipeline looks, so a cause matters only at a standstill.
                let still = bar.position() == status.totals.finished();
                bar.set_position(status.totals.finished());
                bar.set_message(match status.causes.first() {
                    Some(cause) if still => crate::logging::printable(cause),
                    _ if status.state == State::Starting => "joining the group".into(),
                    _ => String::new(),
                });
            }
            tokio::time::sleep(REFRESH).await;
        }
        std::future::pending().await
    }

    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}

impl Write for Progress {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // The logger would report a failure with `eprintln!`, and so panic.
        _ = self.0.suspend(|| io::stderr().write_all(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
