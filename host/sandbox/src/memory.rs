//! Guest memory: a limit for each instance.

use std::sync::Arc;

use wasmtime::ResourceLimiter;

use crate::FailureKind;
use crate::failure::HostFailure;
use crate::holdings::Holding;

/// The most core instances, or tables, in one component.
const MAX_PARTS: usize = 256;
/// Each memory reserves gigabytes of address space, however small it is.
const MAX_MEMORIES: usize = 4;

/// One instance's account.
pub struct Meter {
    pub holding: Arc<Holding>,
    limit: u64,
    used: u64,
    memories: usize,
    /// What was in use after the first call, by when a guest has loaded what it needs.
    baseline: Option<u64>,
}

impl Meter {
    pub fn new(holding: Arc<Holding>, limit: u64) -> Self {
        Self {
            holding,
            limit,
            used: 0,
            memories: 0,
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
    fn charge(&mut self, bytes: usize, is_new_memory: bool) -> wasmtime::Result<bool> {
        let bytes = bytes as u64;
        let wanted = self.used.saturating_add(bytes);
        if wanted > self.limit {
            let message = format!(
                "the handler needs {wanted} bytes of memory, over its limit of {}; raise [limits] memory or use less",
                self.limit
            );
            return Err(FailureKind::Memory.because(message).into());
        }
        if is_new_memory {
            self.memories += 1;
            self.holding.add_memory(bytes)?;
        } else if bytes > 0 {
            self.holding.grow(bytes)?;
        }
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
        // A memory that starts empty looks new again when it grows.
        let is_new = current == 0 && self.memories < MAX_MEMORIES;
        self.charge(desired - current, is_new)
    }

    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        // Wasmtime reports a request beyond the guest's own address space here too.
        if error.to_string().contains("exceeds memory type's limits") {
            return self.charge(usize::MAX, false).map(drop);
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
        self.charge(
            (desired - current).saturating_mul(size_of::<usize>()),
            false,
        )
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
