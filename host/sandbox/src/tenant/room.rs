//! What a tenant's pipelines hold outside the sandbox: buffers in memory, and state on disk.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub struct Room {
    buffer_quota: AtomicU64,
    buffers: AtomicU64,
    state_quota: AtomicU64,
    state_bytes: AtomicU64,
}

impl Room {
    pub fn set_quotas(&self, buffer: Option<u64>, state: Option<u64>) {
        (self.buffer_quota).store(buffer.unwrap_or(u64::MAX), Relaxed);
        (self.state_quota).store(state.unwrap_or(u64::MAX), Relaxed);
    }

    pub fn allot(self: &Arc<Self>, buffers: u64) -> Allotment {
        self.buffers.fetch_add(buffers, Relaxed);
        Allotment {
            room: self.clone(),
            buffers,
            state_bytes: 0,
        }
    }

    /// The quota on state, if it is used up.
    pub fn spent_state_quota(&self) -> Option<u64> {
        let quota = self.state_quota.load(Relaxed);
        (self.state_bytes.load(Relaxed) >= quota).then_some(quota)
    }
}

/// One pipeline's part of its tenant's quotas on buffers and state, until it is dropped.
pub struct Allotment {
    room: Arc<Room>,
    buffers: u64,
    state_bytes: u64,
}

impl Allotment {
    /// The most that each buffer may hold now: all of the tenant's have equal parts.
    pub fn buffer_bytes(&self) -> u64 {
        self.room.buffer_quota.load(Relaxed) / self.room.buffers.load(Relaxed).max(1)
    }

    pub fn set_state_bytes(&mut self, bytes: u64) {
        let before = std::mem::replace(&mut self.state_bytes, bytes);
        // The sum wraps too, so this subtracts where it should.
        (self.room.state_bytes).fetch_add(bytes.wrapping_sub(before), Relaxed);
    }
}

impl Drop for Allotment {
    fn drop(&mut self) {
        self.set_state_bytes(0);
        self.room.buffers.fetch_sub(self.buffers, Relaxed);
    }
}
