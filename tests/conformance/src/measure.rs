//! The figures of `docs/languages.md`.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::time::{ClockId, clock_gettime};
use wasmill_sandbox::{Engine, EngineConfig, Handler, Settings};
use wasmill_toolchain::{COMPONENT, Language};

use crate::build::{Scratch, build};
use crate::subject::{Subject, kibibyte_of_json, orders};

const ROUNDS: usize = 5;
const ROUND: Duration = Duration::from_millis(100);

pub async fn print_table(languages: &[Language]) -> Result<()> {
    let mut rows = Vec::new();
    for &language in languages {
        rows.push(row(language).await?);
    }
    println!("| Language | Forward | JSON | Memory | Size | Build | Cold start | Cached start |");
    println!("|---|---|---|---|---|---|---|---|\n{}", rows.join("\n"));
    Ok(())
}

async fn row(language: Language) -> Result<String> {
    let forward = micros_per_record(language, "forward").await?;
    let json = match language {
        Language::C => "-".into(),
        _ => format!("{:.0} µs", micros_per_record(language, "json").await?),
    };

    let project = Scratch::new(language, "measured")?;
    build(&project.dir)?;
    writeln!(
        OpenOptions::new()
            .append(true)
            .open(project.handler_file())?
    )?;
    let began = Instant::now();
    build(&project.dir)?;
    let build = began.elapsed().as_secs_f64();

    let (component, cache) = (project.dir.join(COMPONENT), project.dir.join("cache"));
    let (cold, subject) = start(&component, &cache).await?;
    let mut cached = Vec::new();
    for _ in 0..ROUNDS {
        cached.push(start(&component, &cache).await?.0);
    }
    subject
        .run(orders(&[""; 10_000], &kibibyte_of_json()))
        .await?;
    let mib = |bytes: u64| bytes as f64 / f64::from(1 << 20);
    let (memory, size) = (
        mib(subject.engine.memory_used()),
        mib(component.metadata()?.len()),
    );
    let cached = median(cached) * 1e3;
    Ok(format!(
        "| {language:?} | {forward:.1} µs | {json} | {memory:.1} MiB | {size:.2} MiB | {build:.1} s | {cold:.2} s | {cached:.0} ms |"
    ))
}

/// The seconds from no engine to the first record done.
async fn start(component: &Path, cache: &Path) -> Result<(f64, Subject)> {
    let began = Instant::now();
    let engine = Engine::new(EngineConfig {
        cache_dir: Some(cache.into()),
        ..EngineConfig::default()
    })?;
    let settings = Settings {
        output_topics: vec!["out".into()],
        ..Settings::default()
    };
    let handler = Handler::new(engine.load(component)?, settings).await?;
    let subject = Subject { engine, handler };
    subject.ask("", "first").await?;
    Ok((began.elapsed().as_secs_f64(), subject))
}

/// CPU time. The order comes from config, so that no header is read.
async fn micros_per_record(language: Language, order: &str) -> Result<f64> {
    let always =
        |settings: &mut Settings| drop(settings.config.insert("always".into(), order.into()));
    let subject = Subject::start(language, "records", always).await?;
    let run = orders(&[order; 256], &kibibyte_of_json());
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime));
    let mut samples = Vec::new();
    for _ in 0..ROUNDS {
        let (began, mut done) = (cpu_time()?, 0);
        while cpu_time()? - began < ROUND {
            done += subject.run(run.clone()).await?.len();
        }
        samples.push((cpu_time()? - began).as_secs_f64() * 1e6 / done as f64);
    }
    Ok(median(samples))
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
