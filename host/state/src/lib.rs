//! The state of a pipeline's keys.
//!
//! A compacted changelog topic is the truth. Each owned partition has a *shard*: hot keys and
//! uncommitted writes in memory, over a file that caches what has been committed. A write passes
//! through four stages, and an assignment that ends takes the first two with it:
//!
//! 1. *staged* by a call that succeeded, and seen by the key's next record;
//! 2. *sent* to the changelog, in the transaction that commits its record;
//! 3. *committed*;
//! 4. *saved* to the file, in bulk.
//!
//! [`Store`] is the driver's handle, and never waits. One thread restores shards, and another
//! saves, expires and evicts.

mod batch;
mod changelog;
mod disk;
mod folder;
mod format;
mod keeper;
mod look_up;
mod restore;
mod shard;
mod store;

pub use changelog::Changelogs;
pub use folder::Folder;
pub use format::{Entry, Origin, Unreadable};
pub use look_up::look_up;
pub use store::{Config, Cut, Event, Standing, Store};

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under these locks")
}
