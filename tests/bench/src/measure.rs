//! What a process costs.

use std::mem::MaybeUninit;
use std::process::Command;
use std::time::Duration;

use wasmill_e2e::{Run, wait_until};

pub struct Cost {
    /// User and system time of all its threads.
    pub cpu: Duration,
    pub peak_rss_bytes: u64,
}

/// Runs a command to a successful end, calling `meanwhile` every 50 ms or sooner.
pub fn cost_of(command: &mut Command, mut meanwhile: impl FnMut()) -> Cost {
    let before = cpu_of_reaped_children();
    let run = Run::start(command);
    // Not from rusage, whose figure starts at what the parent had when it forked.
    let mut peak_rss_bytes = 0;
    wait_until("the run to end", || {
        peak_rss_bytes = run.peak_rss_bytes().unwrap_or(peak_rss_bytes);
        meanwhile();
        !run.is_running()
    });
    run.wait().assert_success();
    Cost {
        cpu: cpu_of_reaped_children() - before,
        peak_rss_bytes,
    }
}

/// The broker is a child too, but counts only once it has ended.
#[expect(unsafe_code)]
fn cpu_of_reaped_children() -> Duration {
    let mut usage = MaybeUninit::uninit();
    // SAFETY: the pointer is to room for one `rusage`, which a call that returns 0 has filled.
    let usage = unsafe {
        assert_eq!(
            libc::getrusage(libc::RUSAGE_CHILDREN, usage.as_mut_ptr()),
            0
        );
        usage.assume_init()
    };
    let duration =
        |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    duration(usage.ru_utime) + duration(usage.ru_stime)
}
