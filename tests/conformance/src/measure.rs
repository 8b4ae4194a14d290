//! The figures of `docs/languages.md`. Every time is that of the `wasmill` binary.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use tokio::runtime::Runtime;
use wasmill_e2e::{Kafka, Pipeline, Record, Topic, unique};
use wasmill_toolchain::Language;
use wasmill_toolchain::tools::output;

use crate::build::{Scratch, share_crates};
use crate::subject::{Subject, kibibyte_of_json, orders};
use crate::{cache_dir, component, wasmill};

const ROUNDS: usize = 3;

pub fn print_table(languages: &[Language]) -> Result<()> {
    let backlogs = Backlogs {
        baseline: Backlog::new(10),
        forward: Backlog::new(100_000),
        json: Backlog::new(10_000),
    };
    let mut rows = Vec::new();
    for &language in languages {
        let began = Instant::now();
        rows.push(backlogs.row(language)?);
        eprintln!("Measured {language} in {:.0?}", began.elapsed());
    }
    println!("| Language | Forward | JSON | Memory | Size | Build | Cold start | Cached start |");
    println!("|---|---|---|---|---|---|---|---|\n{}", rows.join("\n"));
    Ok(())
}

struct Backlogs {
    /// What this costs is taken off, as it is mostly that of starting.
    baseline: Backlog,
    forward: Backlog,
    json: Backlog,
}

impl Backlogs {
    fn row(&self, language: Language) -> Result<String> {
        // The first run fills the compile cache.
        let [_, start] = [(); 2].map(|()| self.baseline.cpu_seconds(language, "forward"));
        let micros_per_record = |order, backlog: &Backlog| {
            let seconds = median(|| Ok(backlog.cpu_seconds(language, order)))? - start;
            anyhow::Ok(seconds * 1e6 / f64::from(backlog.records - self.baseline.records))
        };
        let forward = micros_per_record("forward", &self.forward)?;
        let json = match language {
            Language::C => "-".into(),
            _ => format!("{:.0} µs", micros_per_record("json", &self.json)?),
        };

        let project = Scratch::new(language, "measured")?;
        let seconds = |args: &[&str], cache: &Path| {
            let (mut command, began) = (wasmill(), Instant::now());
            command.env("WASMILL_CACHE_DIR", cache);
            output(share_crates(&mut command).args(args).arg(&project.dir))?;
            anyhow::Ok(began.elapsed().as_secs_f64())
        };
        seconds(&["build"], &cache_dir())?;
        let source = project.handler_file();
        writeln!(OpenOptions::new().append(true).open(source)?)?;
        let build = seconds(&["build"], &cache_dir())?;
        let start = || seconds(&["test", "--no-build"], &project.dir.join("cache"));
        let (cold, cached) = (start()?, median(start)? * 1e3);

        // These two do not depend on how the host was built.
        let memory = Runtime::new()?.block_on(memory_when_warm(language))?;
        let size = component(language, "template").metadata()?.len();
        let [memory, size] = [memory, size].map(|bytes| bytes as f64 / f64::from(1 << 20));
        Ok(format!(
            "| {language:?} | {forward:.1} µs | {json} | {memory:.1} MiB | {size:.2} MiB | {build:.1} s | {cold:.2} s | {cached:.0} ms |"
        ))
    }
}

/// A topic of JSON orders, each with a key of its own.
struct Backlog {
    topic: Topic,
    records: u32,
}

impl Backlog {
    fn new(records: u32) -> Self {
        let topic = Kafka::shared().create_topic(&unique("backlog"), 1, &[]);
        let value = kibibyte_of_json();
        topic.send((0..records).map(|n| Record::new(n.to_string(), value.as_str())));
        Self { topic, records }
    }

    /// From a process's start to its last output. The order comes from config, so that no header
    /// is read.
    fn cpu_seconds(&self, language: Language, order: &str) -> f64 {
        let mut pipeline = Pipeline::new(1);
        let run = pipeline
            .set("input.topics", [self.topic.name.as_str()])
            .set("component", component(language, "records").to_str())
            .set("config.always", order)
            .start();
        run.wait_until("the last output", || {
            pipeline.output.written() >= self.records.into()
        });
        run.cpu().as_secs_f64()
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.topic.delete();
    }
}

async fn memory_when_warm(language: Language) -> Result<u64> {
    let subject = Subject::start(language, "template", |_| {}).await?;
    let run = orders(&[""; 10_000], &kibibyte_of_json());
    subject.run(run).await?;
    Ok(subject.engine.memory_used())
}

fn median(sample: impl Fn() -> Result<f64>) -> Result<f64> {
    let mut samples = (0..ROUNDS).map(|_| sample()).collect::<Result<Vec<_>>>()?;
    samples.sort_by(f64::total_cmp);
    Ok(samples[ROUNDS / 2])
}
