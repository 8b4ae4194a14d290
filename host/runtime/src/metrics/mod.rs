//! Pipelines' status as OpenMetrics text. The hot path keeps plain counts; series exist only here.

mod process;
mod series;

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::encoding::text::{encode_eof, encode_registry};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use wasmill_core::StopCause;
use wasmill_sandbox::FailureKind;

use crate::driver::age;
use crate::outputs::dead_letter::REFUSED;
use crate::{PartitionStatus, Reason, StateStatus, Status};
use series::Buckets;

/// The series of any number of pipelines. Each family is written once, with all of its series.
#[derive(Default)]
pub struct Metrics {
    /// The samples that follow each family's lines of metadata.
    families: BTreeMap<String, String>,
}

type Labels<'a> = &'a [(&'static str, &'a str)];

impl Metrics {
    /// `labels` go before `pipeline` on the host's series.
    pub fn add_pipeline(&mut self, status: &Status, labels: Labels<'_>) {
        let labels = [labels, &[("pipeline", &status.name)]].concat();
        self.add(&labels, |registry| {
            register_counters(registry, status);
            register_gauges(registry, status);
            register_stalls(registry, status);
            register_latencies(registry, status);
        });
        self.add_text(&status.handler_metrics);
    }

    pub fn counter(&mut self, name: &str, help: &str, labels: Labels<'_>, count: f64) {
        self.add(labels, |r| r.register(name, help, ConstCounter::new(count)));
    }

    pub fn gauge(&mut self, name: &str, help: &str, labels: Labels<'_>, value: u64) {
        let gauge = ConstGauge::new(value as i64);
        self.add(labels, |registry| registry.register(name, help, gauge));
    }

    /// Prometheus's older format, in which a counter's family is named as its samples are.
    pub fn to_prometheus_text(&self) -> String {
        let mut text = String::new();
        for (metadata, samples) in &self.families {
            let suffix = if metadata.ends_with(" counter\n") {
                "_total"
            } else {
                ""
            };
            for line in metadata.split_inclusive('\n') {
                if let ["#", keyword, name, rest] = line.splitn(4, ' ').collect::<Vec<_>>()[..] {
                    text += &format!("# {keyword} {name}{suffix} {rest}");
                }
            }
            text += samples;
        }
        text
    }

    fn add(&mut self, labels: Labels<'_>, register: impl FnOnce(&mut Registry)) {
        let labels = (labels.iter()).map(|&(name, value)| (name.into(), value.to_owned().into()));
        let mut registry = Registry::with_prefix_and_labels("wasmill", labels);
        register(&mut registry);
        self.add_registry(&registry);
    }

    fn add_registry(&mut self, registry: &Registry) {
        let mut text = String::new();
        encode_registry(&mut text, registry).expect("a String takes any text");
        self.add_text(&text);
    }

    fn add_text(&mut self, text: &str) {
        let mut metadata = String::new();
        for line in text.split_inclusive('\n') {
            if line.starts_with("# HELP") {
                metadata.clear();
            }
            match line.starts_with('#') {
                true => metadata += line,
                false => *self.families.entry(metadata.clone()).or_default() += line,
            }
        }
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (metadata, samples) in &self.families {
            write!(f, "{metadata}{samples}")?;
        }
        encode_eof(f)
    }
}

fn register_counters(registry: &mut Registry, Status { totals, .. }: &Status) {
    let core = &totals.core;
    let mut by = |name, help, label: &'static str, counts: &[(&'static str, u64)]| {
        let family = Family::<[(&str, &str); 1], Counter>::default();
        for &(value, count) in counts {
            family.get_or_create(&[(label, value)]).inc_by(count);
        }
        registry.register(name, help, family);
    };
    let outcomes = [
        ("done", core.done),
        ("dead_letter", core.dead_letters),
        ("skipped", core.skipped),
    ];
    by("records", "Finished records", "outcome", &outcomes);
    // Each is shown from the start, so that the first error is an increase.
    let kinds = FailureKind::ALL
        .map(FailureKind::name)
        .into_iter()
        .chain([REFUSED]);
    let count = |kind| (kind, totals.guest_errors.get(kind).copied().unwrap_or(0));
    let errors: Vec<_> = kinds.map(count).collect();
    by("guest_errors", "Failed calls", "kind", &errors);
    let stops =
        StopCause::ALL.map(|cause| (cause.name(), core.stops.get(&cause).copied().unwrap_or(0)));
    by(
        "stops",
        "Calls that the host interrupted on purpose",
        "cause",
        &stops,
    );
    by(
        "commits",
        "Commit requests",
        "result",
        &[("ok", core.commits), ("failed", core.failed_commits)],
    );
    let events = [
        ("grant", core.grants),
        ("revoke", core.revokes),
        ("lost", core.losses),
    ];
    by("rebalances", "Steps of rebalances", "event", &events);
    let rebuilds = [
        ("consumer", totals.consumer_rebuilds),
        ("producer", totals.producer_rebuilds),
    ];
    by(
        "client_rebuilds",
        "Kafka clients that were replaced",
        "client",
        &rebuilds,
    );

    for (name, help, count) in [
        (
            "outputs",
            "Acknowledged outputs of finished records",
            core.outputs,
        ),
        (
            "retries",
            "Failed calls that were to be made again",
            core.retries,
        ),
        (
            "rebalance_aborts",
            "Revokes that the group did not wait for",
            core.aborts,
        ),
        (
            "offset_maps_refused",
            "Offset maps that were not believed",
            core.maps_refused,
        ),
        (
            "offsets_lost",
            "Offsets that left the log unfinished",
            core.offsets_lost,
        ),
        (
            "transaction_aborts",
            "Transactions that were given up",
            core.aborted_transactions,
        ),
        ("holds", "Holds begun", core.holds),
        (
            "delivery_errors",
            "Messages that the producer failed to write",
            totals.delivery_errors,
        ),
    ] {
        let counter: Counter = Counter::default();
        counter.inc_by(count);
        registry.register(name, help, counter);
    }
}

fn register_gauges(registry: &mut Registry, status: &Status) {
    let each = |field: fn(&PartitionStatus) -> usize| status.partitions.iter().map(field);
    for (name, help, value) in [
        ("holding", "1 during a hold", status.holding.into()),
        (
            "ready",
            "1 while it is a working member of its group",
            status.ready.into(),
        ),
        (
            "healthy",
            "0 while a partition stands still for no known cause",
            status.healthy.into(),
        ),
        (
            "backlog",
            "Offsets of the owned partitions that are not done",
            status.backlog as usize,
        ),
        (
            "calls_in_flight",
            "Calls running now",
            status.calls_in_flight,
        ),
        (
            "buffered_bytes",
            "Bytes of fetched, unfinished records",
            status.buffered_bytes,
        ),
        ("partitions", "Partitions owned", status.partitions.len()),
        (
            "state_bytes",
            "State of the partitions that are restored",
            each(state_bytes).sum(),
        ),
        (
            "blocked_keys",
            "Keys behind a record that failed for good",
            each(|p| p.blocked).sum(),
        ),
        (
            "offset_map_bytes",
            "The longest committed offset map",
            each(|p| p.map_bytes).max().unwrap_or(0),
        ),
    ] {
        let gauge: Gauge = Gauge::default();
        gauge.set(value as i64);
        registry.register(name, help, gauge);
    }
}

fn state_bytes(partition: &PartitionStatus) -> usize {
    match partition.state {
        Some(StateStatus::Ready { bytes }) => bytes as usize,
        _ => 0,
    }
}

fn register_stalls(registry: &mut Registry, Status { partitions, .. }: &Status) {
    let stalled = Family::<[(&str, &str); 1], Gauge>::default();
    for reason in Reason::ALL {
        let has_it = |p: &&PartitionStatus| p.stalls.iter().any(|stall| stall.reason == reason);
        let count = partitions.iter().filter(has_it).count();
        stalled
            .get_or_create(&[("reason", reason.name())])
            .set(count as i64);
    }
    registry.register(
        "waiting_partitions",
        "Partitions that this holds up",
        stalled,
    );

    let timestamps = partitions
        .iter()
        .filter_map(|p| p.oldest.as_ref()?.timestamp_ms);
    registry.register(
        "oldest_unfinished_age_seconds",
        "The age of the oldest unfinished record, by its timestamp",
        ConstGauge::new(timestamps.min().map_or(0.0, age)),
    );
}

fn register_latencies(registry: &mut Registry, Status { latency, .. }: &Status) {
    registry.register(
        "call_duration_seconds",
        "How long calls take",
        Buckets(latency.call.clone()),
    );
    registry.register(
        "end_to_end_latency_seconds",
        "From a record's timestamp until its output is acknowledged, by a sample",
        Buckets(latency.end_to_end.clone()),
    );
}
