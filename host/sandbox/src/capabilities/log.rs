//! A guest's log lines, at a bounded rate.

use std::mem;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::{Guest, Services};
use crate::bindings::log::{Host, Level};
use crate::progress::{self, Progress};
use crate::text::MAX_TEXT_BYTES;
use crate::{Failure, FailureKind};

/// Charged for each line, for the fields that the host adds to it.
pub const LINE_OVERHEAD: usize = 64;

const TARGET: &str = "wasmill::handler";

impl Host for Guest {
    fn write(&mut self, level: Level, message: String) -> wasmtime::Result<()> {
        progress::with(|progress| {
            charge(&self.services, progress, message.len() + LINE_OVERHEAD)?;
            write(&self.services, progress, level, &message);
            Ok(())
        })
    }
}

/// Counts `bytes` against the current call, so that one that logs without end fails by name.
pub fn charge(services: &Services, progress: &mut Progress, bytes: usize) -> Result<(), Failure> {
    let quota = services.settings.limits.log_bytes_per_call;
    let logged = &mut progress.notes().log_bytes;
    *logged += bytes as u64;
    if *logged > quota {
        return Err(FailureKind::Quota.because(format!(
            "the handler logged more in one call than its log quota of {quota} bytes; log less"
        )));
    }
    Ok(())
}

pub fn write(services: &Services, progress: &Progress, level: Level, line: &str) {
    let pipeline = &services.settings.pipeline;
    let topic = &*progress.run.topic;
    let partition = progress.run.partition;
    let offset = progress.calls().first().map(|call| call.record.offset());
    let tenant = services.settings.tenant.as_ref();
    let admit = |allowance: &Allowance| allowance.admit(line, pipeline);
    let is_admitted = || admit(&services.log) && tenant.is_none_or(|tenant| admit(&tenant.0.log));
    macro_rules! write_at {
        ($level:expr) => {
            // Lines that nobody will see must not use up the allowance.
            if tracing::enabled!(target: TARGET, $level) && is_admitted() {
                let line = services.redactor.clean(line, &[]);
                tracing::event!(target: TARGET, $level, pipeline, topic, partition, offset, "{line}");
            }
        };
    }
    match level {
        Level::Debug => write_at!(tracing::Level::DEBUG),
        Level::Info => write_at!(tracing::Level::INFO),
        Level::Warn => write_at!(tracing::Level::WARN),
        Level::Error => write_at!(tracing::Level::ERROR),
    }
}

/// The bytes that a handler, or a tenant, may log each second.
pub struct Allowance {
    bytes_per_second: AtomicU64,
    /// What sets the rate.
    setting: &'static str,
    second: Mutex<Second>,
}

struct Second {
    began: Instant,
    bytes: u64,
    dropped: u64,
}

impl Allowance {
    pub fn new(bytes_per_second: u64, setting: &'static str) -> Self {
        let second = Mutex::new(Second {
            began: Instant::now(),
            bytes: 0,
            dropped: 0,
        });
        Self {
            bytes_per_second: bytes_per_second.into(),
            setting,
            second,
        }
    }

    pub fn set_rate(&self, bytes_per_second: u64) {
        self.bytes_per_second.store(bytes_per_second, Relaxed);
    }

    fn admit(&self, line: &str, pipeline: &str) -> bool {
        let mut second = self.second.lock().unwrap_or_else(PoisonError::into_inner);
        if second.began.elapsed() >= Duration::from_secs(1) {
            second.began = Instant::now();
            second.bytes = 0;
            if let lines @ 1.. = mem::take(&mut second.dropped) {
                tracing::warn!(
                    pipeline,
                    lines,
                    "handler log lines dropped; raise {} to see them",
                    self.setting
                );
            }
        }
        let admitted = second.bytes < self.bytes_per_second.load(Relaxed);
        if admitted {
            second.bytes += (line.len().min(MAX_TEXT_BYTES) + LINE_OVERHEAD) as u64;
        } else {
            second.dropped += 1;
        }
        admitted
    }
}
