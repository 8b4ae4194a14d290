//! Why a call failed, and whether the guest or the host is to blame.

use std::fmt::Write;
use std::time::Duration;

use wasmtime::component::ResourceTableError;
use wasmtime::{FrameInfo, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use crate::Limits;
use crate::bindings::types;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    /// About 8 KiB at most, with secrets redacted and control characters but for line feeds and
    /// tabs escaped. For a trap: the guest's standard error, the cause, then its backtrace.
    pub message: String,
    /// The least time before the next attempt.
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FailureKind {
    Trap,
    Timeout,
    Memory,
    Quota,
    InvalidOutput,
    Retry,
    Reject,
    /// The call failed after an HTTP 429 or 503 with `Retry-After`. It spends no attempt.
    Throttled,
    /// The handler's codec could not decode the record, so there was no call.
    Undecodable,
}

impl FailureKind {
    pub const ALL: [Self; 9] = [
        Self::Trap,
        Self::Timeout,
        Self::Memory,
        Self::Quota,
        Self::InvalidOutput,
        Self::Retry,
        Self::Reject,
        Self::Throttled,
        Self::Undecodable,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Trap => "trap",
            Self::Timeout => "timeout",
            Self::Memory => "memory",
            Self::Quota => "quota",
            Self::InvalidOutput => "invalid-output",
            Self::Retry => "retry",
            Self::Reject => "reject",
            Self::Throttled => "throttled",
            Self::Undecodable => "undecodable",
        }
    }

    /// Whether it lies with the record, so that another attempt would end the same way.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Reject | Self::Undecodable)
    }

    pub(crate) fn because(self, message: impl Into<String>) -> Failure {
        Failure {
            kind: self,
            message: message.into(),
            retry_after: None,
        }
    }
}

impl From<types::Failure> for Failure {
    fn from(failure: types::Failure) -> Self {
        match failure {
            types::Failure::Retry(request) => Failure {
                retry_after: request.after_ms.map(|ms| Duration::from_millis(ms.into())),
                ..FailureKind::Retry.because(request.message)
            },
            types::Failure::Reject(message) => FailureKind::Reject.because(message),
            types::Failure::Exception(message) => FailureKind::Trap.because(message),
        }
    }
}

/// Ends a call, or a handler's loading, for a reason that is not the guest's fault.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct HostFailure(pub(crate) String);

/// Explains an error that unwound the guest. `stderr` is what it wrote during the call, which is
/// where every language puts its panic message.
pub(crate) fn diagnose(
    error: &wasmtime::Error,
    stderr: &str,
    limits: &Limits,
) -> Result<Failure, HostFailure> {
    if let Some(failure) = error.downcast_ref::<HostFailure>() {
        return Err(failure.clone());
    }
    let cause = error.root_cause().to_string();
    let table_full = matches!(error.downcast_ref(), Some(ResourceTableError::Full));
    // Wasmtime gives two of its limits no public error type. Tests pin their wording.
    let mut failure = if let Some(failure) = error.downcast_ref::<Failure>() {
        failure.clone()
    } else if table_full || cause.contains("handle limit exceeded") {
        FailureKind::Quota.because(format!(
            "the handler holds more than its quota of {} open handles; close files, streams and responses after use",
            limits.handles
        ))
    } else if cause.contains("fuel allocated for hostcalls") {
        FailureKind::Quota.because(format!(
            "the handler passed the host more at once than its output limit of {} bytes; raise [limits] output",
            limits.output_bytes
        ))
    } else if let Some(I32Exit(status)) = error.downcast_ref() {
        FailureKind::Trap.because(format!("{stderr}the handler exited with status {status}"))
    } else {
        FailureKind::Trap.because(format!("{stderr}{cause}"))
    };
    if let Some(backtrace) = error.downcast_ref::<WasmBacktrace>() {
        write_backtrace(&mut failure.message, backtrace.frames());
    }
    Ok(failure)
}

fn write_backtrace(out: &mut String, frames: &[FrameInfo]) {
    // Rust's panic machinery is ten frames that say nothing.
    let is_panic = |name: &str| name.contains("panicking") || name.contains("rust_begin_unwind");
    let own = (frames.iter())
        .rposition(|frame| frame.func_name().is_some_and(is_panic))
        .map_or(0, |last| last + 1);
    for frame in &frames[own..] {
        _ = match frame.func_name() {
            Some(name) => write!(out, "\n    at {:#}", rustc_demangle::demangle(name)),
            None => write!(out, "\n    at function {}", frame.func_index()),
        };
        let source = frame.symbols().first();
        if let Some((file, line)) = source.and_then(|at| at.file().zip(at.line())) {
            _ = write!(out, " ({file}:{line})");
        }
    }
}
