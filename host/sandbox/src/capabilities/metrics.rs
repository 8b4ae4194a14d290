//! A handler's own counters and histograms, with a bounded number of series.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use prometheus_client::encoding::text::encode_registry;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::{Family, MetricConstructor};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::Guest;
use crate::bindings::metrics::{Host, Label};
use crate::text::Redactor;
use crate::{Failure, FailureKind, Settings};

const MAX_LABELS: usize = 8;
const MAX_NAME_BYTES: usize = 128;
const MAX_VALUE_BYTES: usize = 256;
const HELP: &str = "Reported by the handler";

/// Wide, because the host cannot know whether samples are seconds, counts or bytes.
const BUCKETS: [f64; 19] = [
    0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, 10.0, 50.0, 100.0, 500.0, 1e3, 5e3, 1e4, 5e4,
    1e5, 5e5, 1e6,
];

type Labels = Vec<Label>;

pub struct Metrics(Mutex<Families>);

struct Families {
    registry: Registry,
    by_name: HashMap<String, Metric>,
    series: Series,
}

enum Metric {
    Counter(Family<Labels, Counter>),
    Histogram(Family<Labels, Histogram>),
}

struct Series {
    count: usize,
    quota: usize,
}

impl Host for Guest {
    fn count(&mut self, name: String, amount: u64, labels: Labels) -> wasmtime::Result<()> {
        // The encoder adds this suffix itself.
        let name = name.strip_suffix("_total").unwrap_or(&name);
        let labels = check(name, labels, &self.services.redactor)?;
        let mut families = self.services.metrics.lock();
        let new = || Metric::Counter(Family::default());
        let (Metric::Counter(family), series) = families.get(name, new)? else {
            return Err(misuse(format!("{name:?} is a histogram, not a counter")).into());
        };
        series.get(family, name, &labels)?.inc_by(amount);
        Ok(())
    }

    fn observe(&mut self, name: String, value: f64, labels: Labels) -> wasmtime::Result<()> {
        let labels = check(&name, labels, &self.services.redactor)?;
        if !value.is_finite() {
            return Err(misuse(format!("{name:?} cannot take the sample {value}")).into());
        }
        let mut families = self.services.metrics.lock();
        let new = || Metric::Histogram(Family::new_with_constructor(|| Histogram::new(BUCKETS)));
        let (Metric::Histogram(family), series) = families.get(&name, new)? else {
            return Err(misuse(format!("{name:?} is a counter, not a histogram")).into());
        };
        series.get(family, &name, &labels)?.observe(value);
        Ok(())
    }
}

impl Metrics {
    pub fn new(settings: &Settings) -> Self {
        let pipeline = [("pipeline".into(), settings.pipeline.clone().into())];
        Self(Mutex::new(Families {
            registry: Registry::with_prefix_and_labels("wasmill_handler", pipeline.into_iter()),
            by_name: HashMap::new(),
            series: Series {
                count: 0,
                quota: settings.limits.metric_series,
            },
        }))
    }

    pub fn encode(&self, out: &mut String) {
        encode_registry(out, &self.lock().registry).expect("writing to a string cannot fail");
    }

    fn lock(&self) -> MutexGuard<'_, Families> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Families {
    fn get(
        &mut self,
        name: &str,
        new: impl FnOnce() -> Metric,
    ) -> Result<(&Metric, &mut Series), Failure> {
        if !self.by_name.contains_key(name) {
            self.series.check_room(name)?;
            let metric = new();
            match &metric {
                Metric::Counter(family) => self.registry.register(name, HELP, family.clone()),
                Metric::Histogram(family) => self.registry.register(name, HELP, family.clone()),
            }
            self.by_name.insert(name.to_owned(), metric);
        }
        Ok((&self.by_name[name], &mut self.series))
    }
}

impl Series {
    fn get<M: Clone>(
        &mut self,
        family: &Family<Labels, M, impl MetricConstructor<M>>,
        name: &str,
        labels: &Labels,
    ) -> Result<M, Failure> {
        if let Some(series) = family.get(labels) {
            return Ok(series.clone());
        }
        self.check_room(name)?;
        self.count += 1;
        Ok(family.get_or_create_owned(labels))
    }

    fn check_room(&self, name: &str) -> Result<(), Failure> {
        if self.count >= self.quota {
            return Err(FailureKind::Quota.because(format!(
                "a new series of {name:?} would pass the handler's quota of {} metric series; use labels with fewer values",
                self.quota
            )));
        }
        Ok(())
    }
}

/// Returns the labels redacted, and sorted so that their order does not make a new series.
fn check(name: &str, mut labels: Labels, redactor: &Redactor) -> Result<Labels, Failure> {
    if labels.len() > MAX_LABELS {
        return Err(misuse(format!("{name:?} has over {MAX_LABELS} labels")));
    }
    labels.sort_unstable();
    check_name(name)?;
    for (i, (label, value)) in labels.iter().enumerate() {
        check_name(label)?;
        let repeated = i > 0 && labels[i - 1].0 == *label;
        if repeated || label == "pipeline" || label == "le" || label.starts_with("__") {
            return Err(misuse(format!("the label {label:?} is taken")));
        }
        if value.len() > MAX_VALUE_BYTES {
            let problem = format!("a value of {label:?} is over {MAX_VALUE_BYTES} bytes");
            return Err(misuse(problem));
        }
    }
    for (_, value) in &mut labels {
        *value = redactor.clean(value, &[]);
    }
    Ok(labels)
}

fn check_name(name: &str) -> Result<(), Failure> {
    let valid = name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !valid {
        return Err(misuse(format!(
            "the name {name:?} must match [a-zA-Z_][a-zA-Z0-9_]* in at most {MAX_NAME_BYTES} bytes"
        )));
    }
    Ok(())
}

fn misuse(problem: String) -> Failure {
    FailureKind::Trap.because(format!("the handler reported a bad metric: {problem}"))
}
