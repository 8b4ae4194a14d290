//! What the operating system says of memory, and of processes. Outside Linux it says nothing.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use rustix::param::{clock_ticks_per_second, page_size};

/// The tightest limit on this process's cgroup or its ancestors, or else the machine's memory.
pub fn memory() -> Option<u64> {
    let number = |text: &str| text.trim().parse::<u64>().ok();
    let machine = fs::read_to_string("/proc/meminfo").ok().and_then(|info| {
        let total = info.lines().find_map(|l| l.strip_prefix("MemTotal:"))?;
        Some(number(total.strip_suffix("kB")?)? << 10)
    });
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = groups.lines().find_map(|line| line.strip_prefix("0::/"));
    let root = Path::new("/sys/fs/cgroup");
    Path::new(group.unwrap_or_default())
        .ancestors()
        .map(|group| root.join(group).join("memory.max"))
        .chain([root.join("memory/memory.limit_in_bytes")])
        .filter_map(|file| number(&fs::read_to_string(file).ok()?))
        .chain(machine)
        .min()
}

/// The most memory mappings that a process may have.
pub fn mappings() -> Option<u64> {
    let limit = fs::read_to_string("/proc/sys/vm/max_map_count").ok()?;
    limit.trim().parse().ok()
}

/// Whether [`touched_bytes`] can be relied on: page faults are counted, and each brings one page.
pub fn counts_touched_pages() -> bool {
    static ANSWER: LazyLock<bool> = LazyLock::new(|| {
        let says = |path, words| fs::read_to_string(path).is_ok_and(|text| text.contains(words));
        let huge_pages = says("/sys/kernel/mm/transparent_hugepage/enabled", "[always]")
            && !says("/proc/self/status", "THP_enabled:\t0");
        !huge_pages && touched_bytes() > 0
    });
    *ANSWER
}

/// A page for each fault that the calling thread has had.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "rustix has no getrusage")]
pub fn touched_bytes() -> u64 {
    // SAFETY: all zeroes is a valid `rusage`, and the call writes nowhere but to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage
    };
    (usage.ru_minflt + usage.ru_majflt) as u64 * page_size() as u64
}

#[cfg(not(target_os = "linux"))]
pub fn touched_bytes() -> u64 {
    0
}

/// The CPU that a process has used, and its resident bytes.
pub fn process_usage(id: u32) -> Option<(Duration, u64)> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    // Fields as proc_pid_stat(5) numbers them. The second is a name in brackets.
    let (_, rest) = stat.rsplit_once(") ")?;
    let field = |number: usize| rest.split(' ').nth(number - 3)?.parse::<u64>().ok();
    let millis = (field(14)? + field(15)?) * 1000 / clock_ticks_per_second();
    let resident = field(24)? * page_size() as u64;
    Some((Duration::from_millis(millis), resident))
}
