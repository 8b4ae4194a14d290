//! What a process has computed.

use std::mem::MaybeUninit;
use std::time::Duration;

use crate::Run;

impl Run {
    /// The user and system time of all its threads so far. It must still be running.
    #[expect(unsafe_code)]
    pub fn cpu(&self) -> Duration {
        let (mut clock, mut time) = (0, MaybeUninit::uninit());
        // SAFETY: each pointer is to room for one value, which a call that returns 0 has filled.
        let time = unsafe {
            assert_eq!(libc::clock_getcpuclockid(self.id() as i32, &mut clock), 0);
            assert_eq!(libc::clock_gettime(clock, time.as_mut_ptr()), 0);
            time.assume_init()
        };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
}
