//! The series of the process as a whole.

use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use rustix::time::{ClockId, clock_gettime};

use super::Metrics;

impl Metrics {
    pub(crate) fn add_process(&mut self) {
        let version = [("version", env!("CARGO_PKG_VERSION"))];
        self.gauge("build_info", "Always 1", &version, 1);

        // Under the names that Prometheus's own clients give them.
        let mut registry = Registry::with_prefix("process");
        let cpu = clock_gettime(ClockId::ProcessCPUTime);
        let seconds = cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9;
        registry.register(
            "cpu_seconds",
            "User and system time",
            ConstCounter::new(seconds),
        );
        if let Some(bytes) = resident_bytes() {
            registry.register(
                "resident_memory_bytes",
                "Resident memory",
                ConstGauge::new(bytes),
            );
        }
        self.add_registry(&registry);
    }
}

/// Where there is a `/proc`.
fn resident_bytes() -> Option<i64> {
    let sizes = std::fs::read_to_string("/proc/self/statm").ok()?;
    let pages: i64 = sizes.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as i64)
}
