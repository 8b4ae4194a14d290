//! A handler's idle instances.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use crate::instance::Instance;

/// Unmapping more instances than this would hold up whoever drops their handler.
const DROPPED_IN_PLACE: usize = 16;

/// The most recently used instance is taken first, so that a surplus ages and is dropped.
#[derive(Default)]
pub struct Pool(Mutex<Idle>);

/// Each instance with the time of its last use, oldest first.
type Idle = VecDeque<(Instant, Box<Instance>)>;

impl Pool {
    /// Instances that are unused for `idle` are dropped, by a task that ends with the pool.
    fn start(idle: Duration) -> Arc<Self> {
        let pool = Arc::new(Self::default());
        let watched = Arc::downgrade(&pool);
        let period = (idle / 4).clamp(Duration::from_millis(10), Duration::from_secs(15));
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(period).await;
                let Some(pool) = watched.upgrade() else { break };
                pool.shrink(idle);
            }
        });
        pool
    }

    pub fn take(&self) -> Option<Box<Instance>> {
        self.lock().pop_back().map(|(_, instance)| instance)
    }

    pub fn put(&self, instance: Box<Instance>) {
        self.lock().push_back((Instant::now(), instance));
    }

    /// Drops the instances that have been unused for `idle`.
    fn shrink(&self, idle: Duration) {
        let mut instances = self.lock();
        let stale = instances.partition_point(|(used, _)| used.elapsed() >= idle);
        let stale: Vec<_> = instances.drain(..stale).collect();
        // Unmapping their memory is slow, so nobody should wait for it.
        drop(instances);
        drop(stale);
    }

    fn lock(&self) -> MutexGuard<'_, Idle> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let instances = std::mem::take(&mut *self.lock());
        if instances.len() > DROPPED_IN_PLACE {
            // If no thread can be had, they are dropped here after all.
            _ = std::thread::Builder::new().spawn(move || drop(instances));
        }
    }
}

/// The pools that draw on the same memory.
#[derive(Default)]
pub struct Pools(Mutex<Vec<Weak<Pool>>>);

impl Pools {
    pub fn start(&self, idle: Duration) -> Arc<Pool> {
        let pool = Pool::start(idle);
        let mut pools = self.lock();
        pools.retain(|pool| pool.strong_count() > 0);
        pools.push(Arc::downgrade(&pool));
        pool
    }

    /// Drops every idle instance.
    pub fn empty(&self) {
        let pools: Vec<_> = self.lock().iter().filter_map(Weak::upgrade).collect();
        pools.iter().for_each(|pool| pool.shrink(Duration::ZERO));
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Weak<Pool>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
