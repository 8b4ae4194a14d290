//! A tenant's limit on calls in flight: a semaphore whose size can change.

use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Semaphore;

const UNLIMITED: usize = 1 << 24;

pub struct Places {
    free: Semaphore,
    count: Mutex<Count>,
}

struct Count {
    limit: usize,
    taken: usize,
    /// Places over a lowered limit, which are abolished as they are given back.
    excess: usize,
}

impl Default for Places {
    fn default() -> Self {
        Self {
            free: Semaphore::new(UNLIMITED),
            count: Mutex::new(Count {
                limit: UNLIMITED,
                taken: 0,
                excess: 0,
            }),
        }
    }
}

impl Places {
    pub fn set_limit(&self, limit: Option<NonZeroUsize>) {
        let limit = limit.map_or(UNLIMITED, |limit| limit.get().min(UNLIMITED));
        let mut count = self.count();
        let existing = count.limit + count.excess;
        self.free.add_permits(limit.saturating_sub(existing));
        let excess = existing.saturating_sub(limit);
        count.excess = excess - self.free.forget_permits(excess);
        count.limit = limit;
    }

    pub fn taken(&self) -> usize {
        self.count().taken
    }

    pub fn is_full(&self) -> bool {
        self.free.available_permits() == 0
    }

    /// First come, first served.
    pub async fn take(&self) -> Place<'_> {
        let permit = self.free.acquire().await;
        permit.expect("the semaphore is never closed").forget();
        self.count().taken += 1;
        Place(self)
    }

    fn count(&self) -> MutexGuard<'_, Count> {
        self.count.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Place<'a>(&'a Places);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut count = self.0.count();
        count.taken -= 1;
        match count.excess {
            0 => self.0.free.add_permits(1),
            _ => count.excess -= 1,
        }
    }
}
