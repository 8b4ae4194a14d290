//! How a workload is described.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;

use crate::bench::Bench;
use crate::job::Job;
use crate::load::Load;
use crate::race::{self, Pace};
use crate::results::{Results, Row};
use crate::systems::System;

pub struct Workload {
    pub name: String,
    pub targets: Vec<Target>,
    cases: Vec<Case>,
    method: Method,
}

/// Measures the cases that the command has selected.
type Method = fn(&Bench, &[&Case]) -> Vec<Row>;

impl Workload {
    /// Cases that take turns at working through a backlog.
    pub fn race(name: &str, cases: impl IntoIterator<Item = Case>) -> Self {
        Self::custom(name, cases, |bench, cases| {
            let (rounds, window) = (bench.options.rounds, bench.options.window);
            race::run(bench, cases, Pace { rounds, window })
        })
    }

    /// A race of at most three rounds, each a third as long.
    pub fn sprint(name: &str, cases: impl IntoIterator<Item = Case>) -> Self {
        Self::custom(name, cases, |bench, cases| {
            let (rounds, window) = (bench.options.rounds.min(3), bench.options.window / 3);
            race::run(bench, cases, Pace { rounds, window })
        })
    }

    /// One with a method of its own. If it has no cases, it counts as wasmill's.
    pub fn custom(name: &str, cases: impl IntoIterator<Item = Case>, method: Method) -> Self {
        Self {
            name: name.into(),
            targets: Vec::new(),
            cases: cases.into_iter().collect(),
            method,
        }
    }

    /// Adds a figure that follows from the results, and what it should be.
    pub fn target(
        mut self,
        what: &str,
        bound: Bound,
        value: impl Fn(&Results) -> Option<f64> + 'static,
    ) -> Self {
        self.targets.push(Target {
            what: what.into(),
            bound,
            value: Box::new(value),
        });
        self
    }

    /// Adds a target for the median of a figure in one row, divided by that in another.
    pub fn ratio(self, what: &str, figure: &'static str, rows: [&str; 2], bound: Bound) -> Self {
        let (name, [over, under]) = (self.name.clone(), rows.map(String::from));
        self.target(what, bound, move |results| {
            Some(results.median(&name, &over, figure)? / results.median(&name, &under, figure)?)
        })
    }

    /// Builds what its cases need, which must not happen while anything is timed.
    pub fn prepare(&self, bench: &Bench) -> Result<()> {
        (self.selected(bench).iter()).try_for_each(|case| (case.system.prepare)(case))
    }

    pub fn run(&self, bench: &Bench) -> Vec<Row> {
        let cases = self.selected(bench);
        match !cases.is_empty() || self.cases.is_empty() && bench.times("wasmill") {
            true => (self.method)(bench, &cases),
            false => Vec::new(),
        }
    }

    fn selected(&self, bench: &Bench) -> Vec<&Case> {
        let cases = self.cases.iter();
        cases.filter(|case| bench.times(case.system.name)).collect()
    }
}

/// Names and values that a system's driver understands.
pub type Settings = BTreeMap<String, Value>;

/// A system doing a job on a load: one row of a table.
#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub system: &'static System,
    pub job: Job,
    pub load: Load,
    /// The records of a burst, if not as many as the system does in a window.
    pub share: Option<u64>,
    /// Its metrics and its status are asked for every second. Only for wasmill.
    pub is_observed: bool,
    settings: Settings,
}

impl Case {
    pub fn new(system: &'static System, job: Job, load: Load) -> Self {
        Self {
            name: system.name.into(),
            system,
            job,
            load,
            share: None,
            is_observed: false,
            settings: Settings::new(),
        }
    }

    /// Tells it from another case of the same system.
    pub fn suffixed(mut self, suffix: &str) -> Self {
        self.name = format!("{}-{suffix}", self.name);
        self
    }

    pub fn share(mut self, records: u64) -> Self {
        self.share = Some(records);
        self
    }

    pub fn set(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.settings.insert(name.into(), value.into());
        self
    }

    /// The system's settings for the job, then the case's, then the command line's.
    pub fn settings(&self, bench: &Bench) -> Settings {
        let tuning = (self.system.tuning)(self.job).into_iter();
        let tried = (bench.options.set.iter()).filter(|set| set.system == self.system.name);
        (tuning.map(|(name, value)| (name.into(), value.into())))
            .chain(self.settings.clone())
            .chain(tried.map(|set| (set.name.clone(), set.value.clone())))
            .collect()
    }
}

pub struct Target {
    pub what: String,
    pub bound: Bound,
    pub value: Box<Formula>,
}

/// Gives nothing if a figure that it needs has not been measured.
type Formula = dyn Fn(&Results) -> Option<f64>;

#[derive(Clone, Copy)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
    /// The figure is only reported.
    None,
}
