//! `cargo xtask soak`: a fleet of two hosts under mixed work and faults. One host lives through all
//! of it, and what it holds must level off.

mod faults;
mod work;

use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::Parser;
use wasmill_e2e::{Cluster, Fleet, Footprint, Kafka, Run, Trend, cache_dir, repeating, wait_until};

use crate::faults::ROUND;
use crate::work::Job;

/// So that each third of the samples has seen every fault.
const LEAST_ROUNDS: usize = 3;

#[derive(Parser)]
#[command(about = "Runs a fleet under faults, and checks its promises and that nothing leaks")]
struct Args {
    /// How long faults go on. Each kind happens at least three times
    #[arg(long, default_value = "30m", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Decides the faults, their order and their victims [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Records a second for each pipeline
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..))]
    rate: u64,
    /// The rest after each fault
    #[arg(long, default_value = "4s", value_parser = humantime::parse_duration)]
    rest: Duration,
}

struct Soak {
    /// The host that is never restarted.
    elder: Run,
    member: Run,
    jobs: Vec<Job>,
    fleet: Fleet,
    cluster: Cluster,
    rng: fastrand::Rng,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let seed = args.seed.unwrap_or_else(|| fastrand::u64(..));
    eprintln!("seed {seed}");
    let cluster = Cluster::options().start().unwrap();
    let mut fleet = Fleet::on(&Kafka::at(&cluster.bootstrap()));
    let jobs = work::plan(&mut fleet);
    let disk = tempfile::tempdir().unwrap();
    let mut command = fleet.command();
    command.env("WASMILL_STATE_DIR", disk.path());
    let elder = Run::start(command.env("TMPDIR", disk.path()));
    elder.wait_until("the host to be ready", || elder.get("/readyz").0 == 200);
    for job in &jobs {
        eprintln!("deploying {}", job.pipeline.own_name);
        job.tell("deploy");
    }
    let mut soak = Soak {
        member: fleet.serve(),
        rng: fastrand::Rng::with_seed(seed),
        elder,
        jobs,
        fleet,
        cluster,
    };

    let mut feeds: Vec<_> = soak.jobs.iter().map(Job::feed).collect();
    let feed = || feeds.iter_mut().for_each(|feed| feed.send(args.rate));
    let samples = repeating(Duration::from_secs(1), feed, || {
        soak.endure(&args, |id| Footprint::of(id, &[disk.path(), &cache_dir()]))
    });
    drop(feeds);

    let mut failures = soak.finish();
    println!(
        "{} faults; in each third of the run the host had",
        samples.len()
    );
    for trend in Trend::of(&samples) {
        println!("  {trend}");
        if !trend.levels_off() {
            failures.push(format!("the host's {} did not level off", trend.what));
        }
    }
    for failure in failures.iter().take(20) {
        println!("{failure}");
    }
    ExitCode::from(u8::from(!failures.is_empty()))
}

impl Soak {
    /// Returns a sample of the elder after each fault.
    fn endure(&mut self, args: &Args, sample: impl Fn(u32) -> Footprint) -> Vec<Footprint> {
        let (began, mut samples, mut deck) = (Instant::now(), Vec::new(), Vec::new());
        self.await_progress(args.rest);
        while began.elapsed() < args.duration || samples.len() < LEAST_ROUNDS * ROUND.len() {
            if deck.is_empty() {
                deck = ROUND.to_vec();
            }
            let fault = deck.swap_remove(self.rng.usize(..deck.len()));
            eprintln!("{:>6.0} s  {fault:?}", began.elapsed().as_secs_f64());
            self.suffer(fault);
            self.await_progress(args.rest);
            for path in ["/metrics", "/status"] {
                assert_eq!(self.elder.get(path).0, 200, "{path}");
            }
            let footprint = sample(self.elder.id());
            eprintln!("          {footprint}");
            samples.push(footprint);
        }
        samples
    }

    /// Waits for the commit of every partition to move.
    fn await_progress(&self, rest: Duration) {
        let offsets = |job: &Job| -> Vec<_> {
            work::PARTITIONS
                .map(|p| job.pipeline.committed_offset(p))
                .collect()
        };
        let before: Vec<_> = self.jobs.iter().map(offsets).collect();
        sleep(rest);
        for (job, before) in self.jobs.iter().zip(before) {
            let what = format!("the commits of {} to move", job.pipeline.own_name);
            self.elder.wait_until(&what, || {
                offsets(job)
                    .iter()
                    .zip(&before)
                    .all(|(now, then)| now > then)
            });
            job.pipeline.observe();
        }
        assert!(self.member.is_running(), "a host exited by itself");
    }

    /// Stops the hosts at the end of the input, and returns what is wrong.
    fn finish(self) -> Vec<String> {
        for job in &self.jobs {
            wait_until("the end of the input", || job.pipeline.caught_up());
        }
        let mut failures = Vec::new();
        for host in [self.member, self.elder] {
            let exit = host.stop();
            let panics = exit.stderr.lines().filter(|line| is_panic(line));
            failures.extend(panics.map(str::to_owned));
        }
        for job in &self.jobs {
            print!("{}: ", job.pipeline.own_name);
            failures.extend(job.pipeline.judge_after_faults(job.counting.as_ref()));
        }
        failures
    }
}

/// A handler's panic is inside a line of JSON.
fn is_panic(line: &str) -> bool {
    line.starts_with("thread '")
}
