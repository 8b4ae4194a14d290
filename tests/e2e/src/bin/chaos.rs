//! `cargo xtask chaos`: three members on three brokers, while both are killed, frozen and restarted.

use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::Parser;
use wasmill_e2e::{Cluster, Kafka, Pipeline, Protocol, Run, Signal, wait_until};

const NODES: usize = 3;
const GUARANTEES: [&str; 2] = ["at-least-once", "exactly-once"];
const SESSION_SECONDS: u32 = 4;
/// Some freezes end within a member's or a broker's session, and others outlast it.
const FREEZE_MILLIS: std::ops::Range<u64> = 1_000..7_000;

#[derive(Parser)]
#[command(about = "Runs a pipeline under faults, and checks its promises")]
struct Args {
    /// How long faults go on. Each kind happens at least once
    #[arg(long, default_value = "5m", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Decides the faults, their order and their victims [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// [default: decided by the seed]
    #[arg(long, value_parser = ["eager", "cooperative", "kip848"])]
    protocol: Option<String>,
    /// [default: decided by the seed]
    #[arg(long, value_parser = GUARANTEES)]
    guarantee: Option<String>,
    /// Under exactly-once, keep no state; otherwise every key's records are counted too
    #[arg(long)]
    stateless: bool,
    /// Input records a second
    #[arg(long, default_value_t = 1_000, value_parser = clap::value_parser!(u64).range(1..))]
    rate: u64,
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillMember,
    FreezeMember,
    RollMembers,
    KillBroker,
    FreezeBroker,
    RollBrokers,
}

const FAULTS: [Fault; 6] = [
    Fault::KillMember,
    Fault::FreezeMember,
    Fault::RollMembers,
    Fault::KillBroker,
    Fault::FreezeBroker,
    Fault::RollBrokers,
];

struct Fleet<'a> {
    members: Vec<Run>,
    cluster: &'a mut Cluster,
    pipeline: &'a Pipeline,
    rng: fastrand::Rng,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let seed = args.seed.unwrap_or_else(|| fastrand::u64(..));
    let mut rng = fastrand::Rng::with_seed(seed);
    let drawn = [Protocol::Eager, Protocol::Cooperative, Protocol::Kip848][rng.usize(..3)];
    let protocol = match args.protocol.as_deref() {
        Some("eager") => Protocol::Eager,
        Some("cooperative") => Protocol::Cooperative,
        Some(_) => Protocol::Kip848,
        None => drawn,
    };
    let drawn = GUARANTEES[rng.usize(..GUARANTEES.len())];
    let guarantee = args.guarantee.as_deref().unwrap_or(drawn);
    eprintln!("seed {seed}, protocol {protocol:?}, {guarantee}");

    let options = Cluster::options()
        .brokers(NODES)
        .set("min.insync.replicas", "2");
    let mut cluster = options.start().unwrap();
    let mut pipeline = Pipeline::on(&Kafka::at(&cluster.bootstrap()), 6, &[]);
    pipeline
        .use_protocol(protocol, SESSION_SECONDS)
        .set("processing.guarantee", guarantee)
        .set("config.sleep", "2");
    let counting = (pipeline.is_exactly_once() && !args.stateless).then(|| pipeline.count_beside());
    let mut fleet = Fleet {
        members: (0..NODES).map(|_| pipeline.start()).collect(),
        cluster: &mut cluster,
        pipeline: &pipeline,
        rng,
    };
    let faults = pipeline.with_traffic(args.rate, || fleet.suffer_for(args.duration));
    fleet.members[0].wait_until("the end of the input", || pipeline.caught_up());
    fleet
        .members
        .drain(..)
        .for_each(|member| drop(member.stop()));

    print!("{faults} faults, ");
    let violations = pipeline.judge_after_faults(counting.as_ref());
    for violation in violations.iter().take(20) {
        println!("{violation}");
    }
    ExitCode::from(u8::from(!violations.is_empty()))
}

impl Fleet<'_> {
    /// Returns the number of faults.
    fn suffer_for(&mut self, duration: Duration) -> usize {
        self.await_progress();
        let (began, mut faults, mut deck) = (Instant::now(), 0, Vec::new());
        while began.elapsed() < duration || faults < FAULTS.len() {
            if deck.is_empty() {
                deck = FAULTS.to_vec();
            }
            let fault = deck.swap_remove(self.rng.usize(..deck.len()));
            eprintln!("{:>6.1} s  {fault:?}", began.elapsed().as_secs_f64());
            self.suffer(fault);
            self.await_progress();
            faults += 1;
        }
        faults
    }

    fn suffer(&mut self, fault: Fault) {
        let victim = self.rng.usize(..NODES);
        let freeze = Duration::from_millis(self.rng.u64(FREEZE_MILLIS));
        match fault {
            Fault::KillMember => self.replace_member(victim).kill(),
            Fault::FreezeMember => {
                self.members[victim].signal(Signal::Stop);
                sleep(freeze);
                self.members[victim].signal(Signal::Cont);
            }
            Fault::RollMembers => (0..NODES).for_each(|m| drop(self.replace_member(m).stop())),
            Fault::KillBroker => self.cluster.restart(victim + 1).unwrap(),
            Fault::FreezeBroker => {
                self.cluster.freeze(victim + 1).unwrap();
                sleep(freeze);
                self.cluster.thaw(victim + 1).unwrap();
            }
            Fault::RollBrokers => {
                for broker in 1..=NODES {
                    self.await_replicas();
                    self.cluster.stop(broker).unwrap();
                    self.cluster.restart(broker).unwrap();
                }
            }
        }
    }

    /// Returns the old one, once it is far enough to handle signals.
    fn replace_member(&mut self, index: usize) -> Run {
        self.members[index].wait_for_log("listening");
        std::mem::replace(&mut self.members[index], self.pipeline.start())
    }

    /// Two brokers that are down or behind at once could lose what Kafka has acknowledged.
    fn await_replicas(&self) {
        let changelog = self.pipeline.changelog_of(&self.pipeline.input);
        let topics = [&self.pipeline.input, &self.pipeline.output, &changelog];
        let internal = ["__consumer_offsets", "__transaction_state"];
        let internal = internal.map(|name| self.pipeline.kafka.topic(name));
        wait_until("every replica to be in sync", || {
            topics.into_iter().chain(&internal).all(|topic| {
                (0..topic.partitions()).all(|p| topic.in_sync_replicas(p).len() == NODES)
            })
        });
    }

    /// Waits for some partition's commit to move. Others may still be rebalancing at the next fault.
    fn await_progress(&self) {
        self.await_replicas();
        let committed = || {
            self.pipeline
                .commits()
                .iter()
                .map(|c| c.offset)
                .sum::<i64>()
        };
        let before = committed();
        wait_until("a commit to move", || committed() > before);
        assert!(
            self.members.iter().all(Run::is_running),
            "a member exited by itself"
        );
        self.pipeline.observe();
    }
}
