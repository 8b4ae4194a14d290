//! The memory and memory mappings that instances hold, by tenant.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::task::Poll;

use crate::failure::HostFailure;
use crate::machine;
use crate::pool::Pools;
use crate::stock::{Share, Shortage, Stock};

/// A stack and its guard.
const MAPPINGS_PER_INSTANCE: u64 = 2;
/// A guard on each side, and the initial image with zeroes on each side.
const MAPPINGS_PER_MEMORY: u64 = 5;
/// A memory's initial size is charged at once up to this. The rest is charged as it is touched:
/// until then it is zeroes, or an image that all instances share.
const CHARGED_AT_ONCE: u64 = 2 << 20;

/// What one tenant's instances hold, or those of all handlers that have no tenant.
pub struct Holdings {
    pub memory: Share,
    mappings: Share,
    instances: AtomicUsize,
    pub pools: Pools,
}

impl Holdings {
    pub fn new(memory: &Arc<Stock>, mappings: &Arc<Stock>, is_tenant: bool) -> Arc<Self> {
        Arc::new(Self {
            memory: memory.share(is_tenant),
            mappings: mappings.share(is_tenant),
            instances: AtomicUsize::new(0),
            pools: Pools::default(),
        })
    }

    pub fn instances(&self) -> usize {
        self.instances.load(Relaxed)
    }

    pub fn set_memory_quota(&self, quota: Option<u64>) {
        self.memory.set_quota(quota);
        if self.memory.is_over_quota() {
            self.pools.empty();
        }
    }

    /// Otherwise a guest that never stops allocating would always be the host's failure.
    pub fn check_limit(&self, limit: u64) -> anyhow::Result<()> {
        self.memory.could_take(limit).map_err(|shortage| {
            let bound = match shortage {
                Shortage::Quota(quota) => format!("the tenant's memory quota of {quota}"),
                Shortage::Process(total) => {
                    format!("what it can have of the process's guest memory budget of {total}")
                }
            };
            anyhow::anyhow!(
                "the memory limit of {limit} bytes is over {bound}; lower [limits] memory, or raise that"
            )
        })
    }
}

/// What one instance holds. It is shared only because a suspended call borrows its instance.
pub struct Holding {
    holdings: Arc<Holdings>,
    bytes: AtomicU64,
    /// Bytes that the guest has, and has not been charged for.
    untouched: AtomicU64,
    mappings: AtomicU64,
}

impl Holding {
    pub fn new(holdings: &Arc<Holdings>) -> Result<Arc<Self>, HostFailure> {
        holdings.instances.fetch_add(1, Relaxed);
        let holding = Self {
            holdings: holdings.clone(),
            bytes: AtomicU64::new(0),
            untouched: AtomicU64::new(0),
            mappings: AtomicU64::new(0),
        };
        holding.map(MAPPINGS_PER_INSTANCE)?;
        Ok(Arc::new(holding))
    }

    pub fn add_memory(&self, bytes: u64) -> Result<(), HostFailure> {
        self.map(MAPPINGS_PER_MEMORY)?;
        let deferred = bytes > CHARGED_AT_ONCE && machine::counts_touched_pages();
        let charged = if deferred { CHARGED_AT_ONCE } else { bytes };
        self.grow(charged)?;
        self.untouched.fetch_add(bytes - charged, Relaxed);
        Ok(())
    }

    pub fn grow(&self, bytes: u64) -> Result<(), HostFailure> {
        self.holdings.memory.take(bytes).map_err(|shortage| {
            HostFailure(match shortage {
                Shortage::Quota(quota) => format!(
                    "the tenant's memory quota of {quota} bytes is used up; lower [processing] concurrency or raise the quota"
                ),
                Shortage::Process(total) => format!(
                    "the process's guest memory budget of {total} bytes is used up; lower [processing] concurrency or give the process more memory"
                ),
            })
        })?;
        self.bytes.fetch_add(bytes, Relaxed);
        Ok(())
    }

    /// Runs the instance's `guest`, and charges for the pages that it touches. Any page fault of
    /// the thread is taken for one, which errs on the safe side.
    pub fn watch<T>(
        &self,
        mut guest: Pin<&mut impl Future<Output = wasmtime::Result<T>>>,
    ) -> impl Future<Output = wasmtime::Result<T>> {
        poll_fn(move |cx| {
            // With no bytes yet it is being made, and its memory may turn out to be large.
            if self.untouched.load(Relaxed) == 0 && self.bytes.load(Relaxed) > 0 {
                return guest.as_mut().poll(cx);
            }
            let before = machine::touched_bytes();
            let poll = guest.as_mut().poll(cx);
            let touched = (machine::touched_bytes() - before).min(self.untouched.load(Relaxed));
            if touched > 0 && !matches!(poll, Poll::Ready(Err(_))) {
                self.untouched.fetch_sub(touched, Relaxed);
                self.grow(touched)?;
            }
            poll
        })
    }

    fn map(&self, count: u64) -> Result<(), HostFailure> {
        self.holdings.mappings.take(count).map_err(|_| {
            HostFailure("there are as many instances as the limit on memory mappings allows; lower [processing] concurrency or raise vm.max_map_count".into())
        })?;
        self.mappings.fetch_add(count, Relaxed);
        Ok(())
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        self.holdings.memory.give_back(*self.bytes.get_mut());
        self.holdings.mappings.give_back(*self.mappings.get_mut());
        self.holdings.instances.fetch_sub(1, Relaxed);
    }
}
