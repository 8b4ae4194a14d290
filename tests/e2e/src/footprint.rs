//! What a process holds, by Linux's `/proc`, and whether that levels off.

use std::fmt;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Each measure, and by how much it may rise without being a leak. Allocators and pools grow in steps.
const MEASURES: [(&str, u64); 5] = [
    ("KiB of memory", 16 << 10),
    ("threads", 4),
    ("descriptors", 6),
    ("mappings", 64),
    ("KiB of disk", 4 << 10),
];

#[derive(Clone, Copy, Debug)]
pub struct Footprint([u64; MEASURES.len()]);

impl Footprint {
    /// Of a process that keeps its files in these folders. Its memory is what no file backs, as the
    /// system takes the rest away and gives it back when it likes.
    pub fn of(process: u32, folders: &[&Path]) -> Self {
        let file = |name: &str| format!("/proc/{process}/{name}");
        let entries = |name| fs::read_dir(file(name)).unwrap().count() as u64;
        let kib = |name| crate::run::status_kib(process, name).unwrap();
        Self([
            kib("RssAnon") + kib("VmSwap"),
            entries("task"),
            entries("fd"),
            fs::read_to_string(file("maps")).unwrap().lines().count() as u64,
            folders.iter().map(|folder| disk_bytes(folder)).sum::<u64>() >> 10,
        ])
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts = self.0.iter().zip(MEASURES);
        let parts: Vec<_> = parts.map(|(n, (what, _))| format!("{n} {what}")).collect();
        f.write_str(&parts.join(", "))
    }
}

fn disk_bytes(path: &Path) -> u64 {
    let children = fs::read_dir(path).into_iter().flatten().flatten();
    let below: u64 = children.map(|child| disk_bytes(&child.path())).sum();
    below + path.metadata().map_or(0, |found| found.blocks() * 512)
}

/// One measure's level in each third of a run.
#[derive(Debug)]
pub struct Trend {
    pub what: &'static str,
    levels: [u64; 3],
    slack: u64,
}

impl Trend {
    /// A level is the lower quartile: work in progress lifts single samples, and a leak lifts them all.
    pub fn of(samples: &[Footprint]) -> Vec<Self> {
        assert!(samples.len() >= 12, "too few samples to judge");
        let level = |measure: usize, third: usize| {
            let part = &samples[samples.len() * third / 3..samples.len() * (third + 1) / 3];
            let mut values: Vec<_> = part.iter().map(|sample| sample.0[measure]).collect();
            values.sort_unstable();
            values[values.len() / 4]
        };
        let trend = |(measure, (what, slack))| Self {
            what,
            levels: [0, 1, 2].map(|third| level(measure, third)),
            slack,
        };
        MEASURES.into_iter().enumerate().map(trend).collect()
    }

    /// The first third is for warming up.
    pub fn levels_off(&self) -> bool {
        self.levels[2] <= self.levels[1] + self.slack
    }
}

impl fmt::Display for Trend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ([first, second, third], what) = (self.levels, self.what);
        let verdict = if self.levels_off() {
            "level"
        } else {
            "GROWING"
        };
        write!(f, "{first}, {second}, {third} {what}: {verdict}")
    }
}
