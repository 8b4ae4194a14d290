//! The figures of every workload that has been run, and the files that keep them.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const RATE: &str = "records/s";
pub const CPU: &str = "CPU ns/record";
pub const PEAK_RSS: &str = "peak RSS, MiB";
pub const RECORDS: &str = "records a round";
pub const MIB: f64 = (1 << 20) as f64;

const SAMPLES_FILE: &str = "samples.json";
const MEDIANS_FILE: &str = "results.json";

/// One system's figures in one workload: a line of its table.
#[derive(Deserialize, Serialize)]
pub struct Row {
    pub name: String,
    /// Rows were measured in turns only if this is the same.
    pub run: u32,
    /// Each column's heading, and a value for each round.
    pub figures: Vec<(String, Vec<f64>)>,
}

impl Row {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            run: 0,
            figures: Vec::new(),
        }
    }

    pub fn add(&mut self, figure: &str, value: f64) {
        match self.figures.iter_mut().find(|(name, _)| name == figure) {
            Some((_, values)) => values.push(value),
            None => self.figures.push((figure.into(), vec![value])),
        }
    }

    pub fn spread(&self, figure: &str) -> Option<Spread> {
        let (_, values) = self.figures.iter().find(|(name, _)| name == figure)?;
        let mut sorted = values.clone();
        sorted.sort_by(f64::total_cmp);
        Some(Spread {
            low: sorted[0],
            median: (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0,
            high: sorted[sorted.len() - 1],
        })
    }

    pub fn median(&self, figure: &str) -> Option<f64> {
        Some(self.spread(figure)?.median)
    }
}

#[derive(Clone, Copy)]
pub struct Spread {
    pub low: f64,
    pub median: f64,
    pub high: f64,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Results(BTreeMap<String, Vec<Row>>);

impl Results {
    pub fn load(dir: &Path) -> Result<Self> {
        let path = dir.join(SAMPLES_FILE);
        let read = || match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => anyhow::Ok(Self::default()),
            bytes => Ok(serde_json::from_slice(&bytes?)?),
        };
        read().with_context(|| format!("cannot read {}; delete it to start anew", path.display()))
    }

    pub fn save(&self, dir: &Path) -> Result<()> {
        fs::create_dir_all(dir)?;
        fs::write(dir.join(SAMPLES_FILE), serde_json::to_string(self)?)?;
        let medians = serde_json::to_string_pretty(&self.medians())?;
        Ok(fs::write(dir.join(MEDIANS_FILE), medians)?)
    }

    /// Takes these rows in place of the workload's rows of the same names, and keeps its others.
    pub fn merge(&mut self, workload: &str, rows: Vec<Row>) {
        let kept = self.0.entry(workload.into()).or_default();
        let run = kept.iter().map(|row| row.run + 1).max().unwrap_or(0);
        for row in rows {
            let row = Row { run, ..row };
            match kept.iter_mut().find(|old| old.name == row.name) {
                Some(old) => *old = row,
                None => kept.push(row),
            }
        }
    }

    pub fn rows(&self, workload: &str) -> &[Row] {
        self.0.get(workload).map_or(&[], Vec::as_slice)
    }

    pub fn median(&self, workload: &str, row: &str, figure: &str) -> Option<f64> {
        let mut rows = self.rows(workload).iter();
        rows.find(|other| other.name == row)?.median(figure)
    }

    /// The entries of `results.json`: the rows that have all of its figures.
    fn medians(&self) -> Vec<Value> {
        let entry = |workload: &str, row: &Row| {
            Some(json!({
                "workload": workload,
                "system": row.name,
                "records_per_second": row.median(RATE)?.round(),
                "cpu_ns_per_record": row.median(CPU)?.round(),
                "peak_rss_bytes": (row.median(PEAK_RSS)? * MIB) as u64,
            }))
        };
        (self.0.iter())
            .flat_map(|(workload, rows)| rows.iter().filter_map(|row| entry(workload, row)))
            .collect()
    }
}
