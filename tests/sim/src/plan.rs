//! What a seed settles before the start.
//!
//! Each seed has only some kinds of fault. With all of them at once, a crash would excuse every
//! repeat, and no state would last long enough to grow deep.

use std::time::Duration;

use fastrand::Rng;
use wasmill_core::{Batching, Config, Guarantee, OnFailure, Retry};
use wasmill_guarantees::Ordering;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Eager,
    Cooperative,
    /// KIP-848.
    Consumer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    // These strike at a moment.
    Join,
    ShutDown,
    Reassign,
    Pause,
    Swap,
    Crash,
    Freeze,
    Expel,
    Wedge,
    GuestOutage,
    OutputOutage,
    BrokenProducer,
    Election,
    Compaction,
    Retention,
    Truncation,
    Recreation,
    // These take their chance at each step that they can spoil.
    Supersede,
    CommitTrouble,
    SendTrouble,
    LostAnswers,
    HostFailures,
    Orders,
    // These shape the start.
    Markers,
    ForgedCommit,
}

impl Fault {
    const ALL: [Self; 25] = [
        Self::Join,
        Self::ShutDown,
        Self::Reassign,
        Self::Pause,
        Self::Swap,
        Self::Crash,
        Self::Freeze,
        Self::Expel,
        Self::Wedge,
        Self::GuestOutage,
        Self::OutputOutage,
        Self::BrokenProducer,
        Self::Election,
        Self::Compaction,
        Self::Retention,
        Self::Truncation,
        Self::Recreation,
        Self::Supersede,
        Self::CommitTrouble,
        Self::SendTrouble,
        Self::LostAnswers,
        Self::HostFailures,
        Self::Orders,
        Self::Markers,
        Self::ForgedCommit,
    ];

    fn is_gentle(self) -> bool {
        use Fault::*;
        matches!(
            self,
            Join | ShutDown
                | Reassign
                | Pause
                | Swap
                | GuestOutage
                | Election
                | Compaction
                | Retention
                | LostAnswers
                | HostFailures
                | Orders
                | Markers
                | ForgedCommit
        )
    }
}

#[derive(Debug)]
pub struct Plan {
    pub config: Config,
    pub ordering: Ordering,
    pub protocol: Protocol,
    pub members: usize,
    pub partitions: usize,
    pub records: usize,
    pub keys: u8,
    /// In 100 records, how many are slow, fail, or have outputs that cannot be written.
    pub slow: u8,
    pub failing: u8,
    pub unwritable: u8,
    pub broker_map_limit: usize,
    /// The job ends with the records that are there at the start.
    pub bounded: bool,
    /// Before each turn, make sure that the core had nothing to do while it slept.
    pub checks_sleep: bool,
    pub faults: Vec<Fault>,
    /// How long faults and new records keep coming.
    pub storm: Duration,
}

impl Plan {
    pub fn draw(rng: &mut Rng) -> Self {
        let mut plan = Self {
            config: draw_config(rng),
            ordering: pick(
                rng,
                [
                    Ordering::Key,
                    Ordering::Key,
                    Ordering::Partition,
                    Ordering::None,
                ],
            ),
            protocol: pick(
                rng,
                [Protocol::Eager, Protocol::Cooperative, Protocol::Consumer],
            ),
            members: rng.usize(1..=3),
            partitions: rng.usize(1..=4),
            records: pick(rng, [20, 60, 150, 400]),
            keys: pick(rng, [1, 3, 10, 100]),
            slow: pick(rng, [0, 5, 30, 100]),
            failing: pick(rng, [0, 3, 10, 40]),
            unwritable: pick(rng, [0, 0, 0, 5]),
            broker_map_limit: pick(rng, [4096, 4096, 4096, 4096, 4096, 4096, 42, 20]),
            bounded: rng.u8(..6) == 0,
            checks_sleep: rng.bool(),
            faults: Vec::new(),
            storm: Duration::from_millis(pick(rng, [500, 3_000, 15_000])),
        };
        if rng.u8(..5) < 2 {
            plan.config.guarantee = Guarantee::ExactlyOnce;
            plan.config.stateful = plan.ordering != Ordering::None && rng.u8(..3) > 0;
        }
        // A gentle seed has nothing that excuses a repeat.
        let gentle = rng.u8(..4) == 0;
        if gentle {
            plan.config.retry.on_failure = OnFailure::DeadLetter;
            plan.config.map_limit = plan.config.map_limit.max(47);
            (plan.broker_map_limit, plan.unwritable) = (4096, 0);
        }
        let odds = if gentle { 2 } else { pick(rng, [2, 4, 8]) };
        let mut faults = Fault::ALL;
        rng.shuffle(&mut faults);
        for fault in faults {
            if rng.u8(..odds) == 0 && plan.admits(fault) && (!gentle || fault.is_gentle()) {
                plan.faults.push(fault);
            }
        }
        plan
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    /// Whether every commit has room for a map.
    pub fn keeps_maps(&self) -> bool {
        self.config.map_limit > 0 && self.broker_map_limit >= self.config.map_limit
    }

    /// Leaves out what no consumer could notice. A position past a marker, or one that retention
    /// has moved, has no leader epoch to show a truncation by. A wedged client checks no epochs.
    /// Only a map names its topic.
    fn admits(&self, fault: Fault) -> bool {
        use Fault::{Markers, Recreation, Retention, Supersede, Truncation, Wedge};
        match fault {
            Truncation => {
                !self.bounded
                    && ![Markers, Retention, Recreation, Wedge]
                        .iter()
                        .any(|f| self.has(*f))
            }
            Markers | Retention | Wedge => !self.has(Truncation),
            Recreation => !self.bounded && !self.has(Truncation) && self.keeps_maps(),
            Supersede => self.protocol != Protocol::Consumer,
            _ => true,
        }
    }
}

pub fn pick<T, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    rng.choice(choices).expect("there are choices")
}

pub fn draw_batching(rng: &mut Rng) -> Option<Batching> {
    (rng.u8(..4) == 0).then(|| Batching {
        records: pick(rng, [1, 4, 50]),
        bytes: pick(rng, [1_000, 1 << 20]),
        wait: Duration::from_millis(pick(rng, [0, 5, 200])),
    })
}

fn draw_config(rng: &mut Rng) -> Config {
    use OnFailure::{BlockKey, DeadLetter, Stop};
    Config {
        concurrency: pick(rng, [1, 3, 16, 256]),
        parallelism: pick(rng, [1, 4]),
        batching: draw_batching(rng),
        retry: Retry {
            attempts: pick(rng, [Some(1), Some(2), Some(4), None]),
            backoff: Duration::from_millis(pick(rng, [10, 100])),
            max_backoff: Duration::from_secs(2),
            on_failure: pick(rng, [DeadLetter, DeadLetter, DeadLetter, BlockKey, Stop]),
            hold_after: pick(rng, [None, Some(3), Some(20)]),
        },
        input_budget: pick(rng, [2_000, 20_000, 64 << 20]),
        output_budget: pick(rng, [1, 5_000, 32 << 20]),
        commit_interval: Duration::from_millis(pick(rng, [50, 1_000, 5_000])),
        drain: Duration::from_millis(pick(rng, [0, 200, 10_000])),
        map_limit: pick(rng, [4096, 4096, 4096, 62, 47, 42, 0]),
        stall_timeout: Duration::from_secs(20),
        ..Config::default()
    }
}
