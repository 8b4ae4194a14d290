//! Tenants: whose handlers share the process, and how much of it each may take.

mod cores;
mod places;
mod room;
mod rota;

use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use crate::capabilities::log::Allowance;
use crate::holdings::Holdings;
pub use cores::thread_cpu;
pub(crate) use cores::{Cores, Seat};
pub use room::Allotment;

/// What a tenant's handlers may take together. At a limit they wait or try again later, which
/// costs no record an attempt. `None` leaves only the process's own limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    /// Tenants that want more CPU than there is get it in this proportion. Default 100.
    pub weight: NonZeroU32,
    /// Bytes of guest memory.
    pub memory: Option<u64>,
    /// Calls in flight.
    pub calls: Option<NonZeroUsize>,
    /// What reaches the host's log; the rest is dropped.
    pub log_bytes_per_second: Option<u64>,
    /// Bytes of the host's memory for fetched records and cached state.
    pub buffer: Option<u64>,
    /// Bytes of state.
    pub state: Option<u64>,
}

impl Default for Quota {
    fn default() -> Self {
        Self {
            weight: const { NonZeroU32::new(100).unwrap() },
            memory: None,
            calls: None,
            log_bytes_per_second: None,
            buffer: None,
            state: None,
        }
    }
}

/// What a tenant takes now, and the CPU that it has taken so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub cpu: Duration,
    pub memory: u64,
    pub calls: usize,
    pub instances: usize,
}

/// Made by [`Engine::tenant`](crate::Engine::tenant), and named in the [`Settings`](crate::Settings)
/// of that engine's handlers. It has a reserve of memory until its last clone and handler are gone.
#[derive(Clone)]
pub struct Tenant(pub(crate) Arc<Parts>);

pub(crate) struct Parts {
    name: String,
    pub cores: cores::Member,
    pub holdings: Arc<Holdings>,
    pub places: places::Places,
    pub log: Allowance,
    pub room: Arc<room::Room>,
    /// Held by the tenant's one component that is compiling, or queueing to.
    pub compiling: Arc<tokio::sync::Mutex<()>>,
}

impl Tenant {
    pub(crate) fn new(name: String, cores: &Arc<Cores>, holdings: Arc<Holdings>) -> Self {
        Self(Arc::new(Parts {
            name,
            cores: cores.join(),
            holdings,
            places: places::Places::default(),
            log: Allowance::new(u64::MAX, "the tenant's log quota"),
            room: Arc::default(),
            compiling: Arc::default(),
        }))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Applies at once. Calls that are running over a lowered quota are left to end.
    pub fn set_quota(&self, quota: Quota) {
        let parts = &*self.0;
        parts.cores.set_weight(quota.weight);
        parts.holdings.set_memory_quota(quota.memory);
        parts.places.set_limit(quota.calls);
        parts.room.set_quotas(quota.buffer, quota.state);
        (parts.log).set_rate(quota.log_bytes_per_second.unwrap_or(u64::MAX));
    }

    /// For a pipeline that has this many buffers.
    pub fn allot(&self, buffers: u64) -> Allotment {
        self.0.room.allot(buffers)
    }

    /// Counts CPU that the host spent on the tenant's behalf against its share.
    pub fn charge(&self, cpu: Duration) {
        self.0.cores.charge(cpu);
    }

    /// Whether another call would have to wait for one to end.
    pub fn is_at_call_quota(&self) -> bool {
        self.0.places.is_full()
    }

    pub fn usage(&self) -> Usage {
        Usage {
            cpu: self.0.cores.used(),
            memory: self.0.holdings.memory.held(),
            calls: self.0.places.taken(),
            instances: self.0.holdings.instances(),
        }
    }
}

impl std::fmt::Debug for Tenant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.name().fmt(f)
    }
}
