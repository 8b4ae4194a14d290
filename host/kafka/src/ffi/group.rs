//! A consumer's assignment, positions and commits.

use std::ffi::CStr;
use std::ptr;
use std::time::Duration;

use rdkafka::bindings as sys;

use super::{Client, Error, List, Queue, check, millis, take_error};

// Every call below is sound for the same reason: the client, list and queue are live, and
// librdkafka keeps no pointer to the list.
impl Client {
    /// Whether assignments change partition by partition: cooperative, or KIP-848.
    pub fn is_incremental(&self) -> bool {
        // SAFETY: see above. The name is null or static.
        unsafe {
            let name = sys::rd_kafka_rebalance_protocol(self.ptr());
            !name.is_null() && CStr::from_ptr(name) == c"COOPERATIVE"
        }
    }

    pub fn assignment_lost(&self) -> bool {
        // SAFETY: see above.
        unsafe { sys::rd_kafka_assignment_lost(self.ptr()) != 0 }
    }

    /// Replaces the whole assignment. `None` answers an eager revoke.
    pub fn assign(&self, list: Option<&List>) -> Result<(), Error> {
        // SAFETY: see above.
        check(unsafe {
            sys::rd_kafka_assign(self.ptr(), list.map_or(ptr::null(), |list| list.ptr()))
        })
    }

    pub fn add_assigned(&self, list: &List) -> Result<(), Error> {
        // SAFETY: see above. The error is ours.
        unsafe { take_error(sys::rd_kafka_incremental_assign(self.ptr(), list.ptr())) }
    }

    pub fn remove_assigned(&self, list: &List) -> Result<(), Error> {
        // SAFETY: see above. The error is ours.
        unsafe { take_error(sys::rd_kafka_incremental_unassign(self.ptr(), list.ptr())) }
    }

    pub fn pause(&self, list: &List) -> Result<(), Error> {
        // SAFETY: see above.
        check(unsafe { sys::rd_kafka_pause_partitions(self.ptr(), list.ptr()) })
    }

    pub fn resume(&self, list: &List) -> Result<(), Error> {
        // SAFETY: see above.
        check(unsafe { sys::rd_kafka_resume_partitions(self.ptr(), list.ptr()) })
    }

    /// Leaves each partition's result in the list. It waits for librdkafka's thread, not a broker.
    pub fn seek(&self, list: &List) -> Result<(), Error> {
        // SAFETY: see above. The error is ours.
        unsafe { take_error(sys::rd_kafka_seek_partitions(self.ptr(), list.ptr(), -1)) }
    }

    /// Sends a commit, whose result arrives on `replies`.
    pub fn commit(&self, list: &List, replies: &Queue) -> Result<(), Error> {
        // SAFETY: see above.
        check(unsafe {
            sys::rd_kafka_commit_queue(self.ptr(), list.ptr(), replies.ptr, None, ptr::null_mut())
        })
    }

    /// Fills the list with the group's stored commits.
    pub fn read_commits(&self, list: &List, timeout: Duration) -> Result<(), Error> {
        // SAFETY: see above.
        check(unsafe { sys::rd_kafka_committed(self.ptr(), list.ptr(), millis(timeout)) })
    }
}
