//! Guest memory: a limit for each instance, within one budget for the process.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use wasmtime::ResourceLimiter;

use crate::FailureKind;
use crate::failure::HostFailure;

/// The most core instances, or tables, in one component.
const MAX_PARTS: usize = 256;
/// Each memory reserves gigabytes of address space, however small it is.
const MAX_MEMORIES: usize = 4;

pub struct Budget {
    pub total: u64,
    used: AtomicU64,
}

impl Budget {
    pub fn new(total: u64) -> Arc<Self> {
        let used = AtomicU64::new(0);
        Arc::new(Self { total, used })
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }
}

/// The tightest limit on this process's cgroup or its ancestors, or else the machine's memory.
pub fn available() -> Option<u64> {
    let number = |text: &str| text.trim().parse::<u64>().ok();
    let machine = fs::read_to_string("/proc/meminfo").ok().and_then(|info| {
        let total = info.lines().find_map(|l| l.strip_prefix("MemTotal:"))?;
        Some(number(total.strip_suffix("kB")?)? << 10)
    });
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = groups.lines().find_map(|line| line.strip_prefix("0::/"));
    let root = Path::new("/sys/fs/cgroup");
    Path::new(group.unwrap_or_default())
        .ancestors()
        .map(|group| root.join(group).join("memory.max"))
        .chain([root.join("memory/memory.limit_in_bytes")])
        .filter_map(|file| number(&fs::read_to_string(file).ok()?))
        .chain(machine)
        .min()
}

/// One instance's account.
pub struct Meter {
    budget: Arc<Budget>,
    limit: u64,
    used: u64,
    /// What was in use after the first call, by when a guest has loaded what it needs.
    baseline: Option<u64>,
}

impl Meter {
    pub fn new(budget: Arc<Budget>, limit: u64) -> Self {
        Self {
            budget,
            limit,
            used: 0,
            baseline: None,
        }
    }

    /// Whether the instance has used up half the room that its first call left. If so it is
    /// replaced, so that a leak is not blamed on some later record. Ask only between calls.
    #[inline]
    pub fn is_worn(&mut self) -> bool {
        let baseline = *self.baseline.get_or_insert(self.used);
        self.used - baseline > (self.limit - baseline) / 2
    }

    /// Traps rather than refuses, since a guest that is refused memory aborts in ways that would
    /// hide the cause.
    fn charge(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        let bytes = bytes as u64;
        let wanted = self.used.saturating_add(bytes);
        if wanted > self.limit {
            let message = format!(
                "the handler needs {wanted} bytes of memory, over its limit of {}; raise [limits] memory or use less",
                self.limit
            );
            return Err(FailureKind::Memory.because(message).into());
        }
        let Budget { total, used } = &*self.budget;
        let fit = |used: u64| used.checked_add(bytes).filter(|used| used <= total);
        used.fetch_update(Relaxed, Relaxed, fit).map_err(|_| {
            HostFailure(format!(
                "the process's guest memory budget of {total} bytes is used up; lower [processing] concurrency or give the process more memory"
            ))
        })?;
        self.used = wanted;
        Ok(true)
    }
}

impl ResourceLimiter for Meter {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.charge(desired - current)
    }

    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        // Wasmtime reports a request beyond the guest's own address space here too.
        if error.to_string().contains("exceeds memory type's limits") {
            return self.charge(usize::MAX).map(drop);
        }
        Err(HostFailure(format!("the system refused a guest more memory: {error:#}")).into())
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.charge((desired - current).saturating_mul(size_of::<usize>()))
    }

    fn instances(&self) -> usize {
        MAX_PARTS
    }

    fn tables(&self) -> usize {
        MAX_PARTS
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.used, Relaxed);
    }
}
