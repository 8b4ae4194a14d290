//! A guest's standard output and error, as log lines.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};

use bytes::Bytes;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use super::{Services, log};
use crate::Failure;
use crate::bindings::log::Level;
use crate::progress::{self, Progress};

/// How much is kept of each end of a call's standard error. Both ends, since Go prints its panic
/// message first and Python last.
const EXCERPT_END_BYTES: usize = 2 << 10;

const MAX_WRITE_BYTES: usize = 64 << 10;

pub struct Console {
    pub(super) stdout: Stream,
    pub(super) stderr: Stream,
}

impl Console {
    pub fn new(services: &Arc<Services>) -> Self {
        let stream = |level| Stream {
            services: services.clone(),
            level,
            line: Arc::default(),
        };
        Self {
            stdout: stream(Level::Info),
            stderr: stream(Level::Warn),
        }
    }

    /// Logs any unfinished lines.
    pub fn flush(&self, progress: &mut Progress) {
        for stream in [&self.stdout, &self.stderr] {
            let mut line = stream.line.lock().unwrap_or_else(PoisonError::into_inner);
            if !line.is_empty() {
                stream.end_line(progress, &mut line);
            }
        }
    }
}

#[derive(Clone)]
pub struct Stream {
    services: Arc<Services>,
    level: Level,
    /// Text is logged by whole lines, so that a secret written in pieces is still redacted.
    line: Arc<Mutex<Vec<u8>>>,
}

impl Stream {
    fn accept(&self, bytes: &[u8]) -> Result<(), Failure> {
        let mut line = self.line.lock().unwrap_or_else(PoisonError::into_inner);
        progress::with(|progress| {
            for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
                // One byte past the window shows the redactor that the line was cut.
                let room = self.services.redactor.window() + 1 - line.len();
                line.extend_from_slice(&piece[..piece.len().min(room)]);
                let mut cost = piece.len();
                if piece.ends_with(b"\n") {
                    self.end_line(progress, &mut line);
                    cost += log::LINE_OVERHEAD;
                }
                log::charge(&self.services, progress, cost)?;
            }
            Ok(())
        })
    }

    fn end_line(&self, progress: &mut Progress, line: &mut Vec<u8>) {
        let text = String::from_utf8_lossy(line.trim_ascii_end());
        // A guest has no environment, so Rust's advice to set a variable would mislead.
        if !text.is_empty() && !text.starts_with("note: run with `RUST_BACKTRACE") {
            log::write(&self.services, progress, self.level, &text);
            if self.level == Level::Warn {
                // Redacted before it is cut, which could leave part of a secret.
                let text = self.services.redactor.redact(&text);
                add_to_excerpt(&mut progress.notes().stderr, &text);
            }
        }
        line.clear();
    }
}

fn add_to_excerpt(excerpt: &mut String, line: &str) {
    *excerpt += line;
    excerpt.push('\n');
    if excerpt.len() > 2 * EXCERPT_END_BYTES {
        let head = excerpt.floor_char_boundary(EXCERPT_END_BYTES);
        let tail = excerpt.ceil_char_boundary(excerpt.len() - EXCERPT_END_BYTES);
        excerpt.replace_range(head..tail, "…");
    }
}

impl IsTerminal for Stream {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Stream {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    /// The default would write from a task of its own, and make each write a wait on I/O.
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Stream {
    async fn ready(&mut self) {}
}

impl OutputStream for Stream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        (self.accept(&bytes)).map_err(|failure| StreamError::Trap(failure.into()))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_WRITE_BYTES)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let accepted = self.accept(bytes).map_err(io::Error::other);
        Poll::Ready(accepted.map(|()| bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
