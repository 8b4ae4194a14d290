//! Measures the CPU time that a record costs in the sandbox alone, with no Kafka.
//!
//! Usage: `call-cost COMPONENT.wasm...`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::time::{ClockId, clock_gettime};
use wasmill_record::RecordBuilder;
use wasmill_sandbox::{Call, End, Engine, EngineConfig, Handler, Run, Settings, Stop};

/// As in the `wasmill` binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Value bytes, and records in each run.
const WORKLOADS: [(usize, i64); 3] = [(100, 256), (1024, 256), (100, 1)];
const ROUNDS: usize = 11;
const ROUND: Duration = Duration::from_millis(50);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(Into::into).collect();
    ensure!(!paths.is_empty(), "usage: call-cost COMPONENT.wasm...");
    let engine = Engine::new(EngineConfig::default())?;
    let settings = Settings {
        output_topics: vec!["out".into()],
        ..Settings::default()
    };
    let mut handlers = Vec::new();
    for path in &paths {
        handlers.push(Handler::new(engine.load(path)?, settings.clone()).await?);
    }
    for (bytes, records) in WORKLOADS {
        println!("{bytes}-byte values in runs of {records}: median CPU ns per record");
        let run = run_of(bytes, records);
        // Interleaved, so that a change in the machine's speed touches all alike.
        let mut samples = vec![Vec::new(); handlers.len()];
        for _ in 0..ROUNDS {
            for (handler, samples) in handlers.iter().zip(&mut samples) {
                samples.push(measure(handler, &run).await?);
            }
        }
        for (path, mut samples) in paths.iter().zip(samples) {
            samples.sort_unstable();
            println!("{:>8}  {}", samples[ROUNDS / 2], path.display());
        }
    }
    Ok(())
}

fn run_of(bytes: usize, records: i64) -> Run {
    let (mut builder, value) = (RecordBuilder::default(), vec![b'x'; bytes]);
    let call = |offset| Call {
        record: builder.build(offset, Some(1), Some(b"key-0001"), Some(&value), []),
        attempt: 1,
    };
    Run {
        calls: (0..records).map(call).collect(),
        ..Run::default()
    }
}

async fn measure(handler: &Handler, run: &Run) -> Result<u128> {
    let (stop, began) = (Stop::default(), cpu_time()?);
    let mut done = 0;
    while cpu_time()? - began < ROUND {
        // Reading that clock is a system call, which would show in the figure.
        let enough = done + 1024;
        while done < enough {
            let early = |waiting: wasmill_sandbox::Waiting| done += waiting.done.len();
            let finish = handler.run(run.clone(), &stop, early).await;
            ensure!(matches!(finish.end, End::Complete), "{:?}", finish.end);
            done += finish.done.len();
        }
    }
    Ok((cpu_time()? - began).as_nanos() / done as u128)
}

fn cpu_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
}
