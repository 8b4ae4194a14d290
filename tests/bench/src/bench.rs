//! What every workload runs with: the options and the broker.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, fs};

use serde_json::Value;
use wasmill_e2e::{Cluster, Kafka};

/// What the broker's logs may grow to in one workload.
const LOG_BYTES: u64 = 8 << 30;

#[derive(clap::Args)]
pub struct Options {
    /// Only these systems
    #[arg(long, value_delimiter = ',', value_parser = crate::systems::names())]
    pub systems: Vec<String>,
    /// How many times each case is measured
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    pub rounds: u32,
    /// About how long each measurement lasts; warming up takes a multiple of it
    #[arg(long, default_value = "1s", value_parser = humantime::parse_duration)]
    pub window: Duration,
    /// Try another setting, such as wasmill:kafka.linger.ms=2. The figures are not kept
    #[arg(long, value_name = "SYSTEM:NAME=VALUE", value_parser = setting)]
    pub set: Vec<Setting>,
    /// Use this running broker, and start none
    #[arg(long, value_name = "ADDRESS")]
    pub broker: Option<String>,
    /// The JVM for the peers
    #[arg(long, value_name = "PATH", default_value = "java")]
    pub java: PathBuf,
    /// Print each burst, with the process's id for a profiler
    #[arg(long)]
    pub verbose: bool,
}

#[derive(Clone)]
pub struct Setting {
    pub system: String,
    pub name: String,
    pub value: Value,
}

fn setting(text: &str) -> Result<Setting, &'static str> {
    let parts = (text.split_once(':')).and_then(|(a, rest)| Some((a, rest.split_once('=')?)));
    let (system, (name, value)) = parts.ok_or("write it as SYSTEM:NAME=VALUE")?;
    if !crate::systems::names().contains(&system) {
        return Err("there is no such system");
    }
    Ok(Setting {
        system: system.into(),
        name: name.into(),
        value: serde_json::from_str(value).unwrap_or_else(|_| value.into()),
    })
}

pub struct Bench {
    pub options: Options,
    broker: OnceLock<(Kafka, Option<Cluster>)>,
}

impl Bench {
    pub fn new(options: Options) -> Self {
        Self {
            options,
            broker: OnceLock::new(),
        }
    }

    pub fn times(&self, system: &str) -> bool {
        let chosen = &self.options.systems;
        chosen.is_empty() || chosen.iter().any(|name| name == system)
    }

    /// The broker, which starts on first use.
    pub fn kafka(&self) -> &Kafka {
        let start = || {
            if let Some(address) = &self.options.broker {
                return (Kafka::at(address), None);
            }
            let cluster = (Cluster::options().full_speed().under(logs_dir()))
                // Or a round's records would be freed during the next one.
                .set("log.retention.check.interval.ms", "100")
                .start()
                .expect("Kafka starts");
            (Kafka::at(&cluster.bootstrap()), Some(cluster))
        };
        &self.broker.get_or_init(start).0
    }
}

/// In memory where there is room, so that the disk's write-back disturbs no measurement.
fn logs_dir() -> PathBuf {
    let memory = Path::new("/dev/shm");
    let room = rustix::fs::statvfs(memory).map_or(0, |fs| fs.f_bavail * fs.f_frsize);
    if room < LOG_BYTES {
        eprintln!("/dev/shm has too little room, so the broker's logs go to disk.");
        return env::temp_dir();
    }
    let dir = memory.join("wasmill-bench");
    // A run that was killed has left gigabytes here, in a folder with its process id in the name.
    for entry in fs::read_dir(&dir).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let owner = name.to_str().and_then(|name| name.split('-').nth(2));
        if owner.is_some_and(|id| !Path::new("/proc").join(id).exists()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    dir
}
