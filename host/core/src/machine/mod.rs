//! The state of one pipeline. Each submodule adds the methods for one of its concerns.

mod commits;
mod departures;
mod failures;
mod group;
mod intake;
mod log;
mod orders;
mod outputs;
mod refusals;
mod report;
mod runs;
mod stops;
mod transactions;
mod versions;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};
use std::time::Instant;

use crate::assignment::Assignment;
use crate::hold::{Hold, RecordRef};
use crate::{Action, Config, Counters, Epoch, Notice, Partition, Payload};

pub use departures::DEPARTURE_DEADLINE;
pub use orders::{Order, Steered};

pub struct Core<P: Payload> {
    config: Config,
    rng: fastrand::Rng,
    now: Instant,
    /// The earliest time that anything waits for, as of the last [`Core::advance`].
    wake_at: Option<Instant>,
    actions: VecDeque<Action<P>>,
    counters: Counters,

    assignments: BTreeMap<Epoch, Assignment<P>>,
    /// Backoffs, reprieves and rests. One that outlives its record is ignored.
    timers: BinaryHeap<Reverse<(Instant, RecordRef)>>,
    next_interrupt: Option<Instant>,
    hold: Hold,
    probes_failed_first: bool,
    /// Running records that an operator has given up. One that outlives its record is ignored.
    condemned: BTreeSet<RecordRef>,
    stalled: BTreeSet<Partition>,

    group: group::Group<P::Failure>,
    intake: intake::Intake,
    runs: runs::Runs,
    outbox: outputs::Outbox,
    commits: commits::Commits,
    /// `None` at least once.
    transaction: Option<transactions::Transaction>,
    surveys: log::Surveys,
}

impl<P: Payload> Core<P> {
    /// `seed` decides jitter and the choice of probes.
    pub fn new(config: Config, seed: u64, now: Instant) -> Self {
        let transactional = config.is_transactional();
        let begin = transactional.then_some(Action::Begin { alone: false });
        Self {
            rng: fastrand::Rng::with_seed(seed),
            now,
            wake_at: None,
            actions: begin.into_iter().collect(),
            counters: Counters::default(),
            assignments: BTreeMap::new(),
            timers: BinaryHeap::new(),
            next_interrupt: None,
            hold: Hold::Off(Vec::new()),
            probes_failed_first: false,
            condemned: BTreeSet::new(),
            stalled: BTreeSet::new(),
            group: group::Group::default(),
            intake: intake::Intake::default(),
            runs: runs::Runs::default(),
            outbox: outputs::Outbox::default(),
            commits: commits::Commits::new(&config, now),
            transaction: transactional.then(|| transactions::Transaction::new(now)),
            surveys: log::Surveys::new(now),
            config,
        }
    }

    /// Sets the time that later inputs are taken to happen at.
    pub fn set_time(&mut self, now: Instant) {
        self.now = self.now.max(now);
    }

    /// Draws the consequences of the time and of the inputs so far. Call it after any of those,
    /// and before polling.
    pub fn advance(&mut self) {
        self.wake_at = None;
        self.fire_timers();
        self.advance_refusals();
        // Before departures, which may forget a run that is overdue.
        self.advance_stops();
        self.advance_departures();
        self.advance_group();
        self.advance_intake();
        self.advance_surveys();
        match self.transaction {
            Some(_) => self.advance_transaction(),
            None => self.advance_commits(),
        }
        self.report_findings();
    }

    /// When to advance again if no input comes first. Ask after polling.
    pub fn wake_at(&self) -> Option<Instant> {
        // Polling can leave a notice behind, or skip records and so make room for more.
        let has_found = |a: &Assignment<P>| !a.missing.is_empty() || !a.refused_heads.is_empty();
        if self.assignments.values().any(has_found)
            || !self.actions.is_empty()
            || self.intake.bytes != self.buffered_bytes()
        {
            return Some(self.now);
        }
        let timer = self.timers.peek().map(|Reverse((at, _))| *at);
        [self.wake_at, timer, self.patience_ends()]
            .into_iter()
            .flatten()
            .min()
    }

    /// Carry out every action before polling for messages or runs.
    pub fn poll_action(&mut self) -> Option<Action<P>> {
        let action = self.actions.pop_front()?;
        self.outbox.purge_pending &= !matches!(action, Action::Purge);
        Some(action)
    }

    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// Whether `time` has come. If not, the core will be woken then.
    fn is_due(&mut self, time: Instant) -> bool {
        if time > self.now {
            self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
        }
        time <= self.now
    }

    fn report(&mut self, notice: Notice<P>) {
        self.actions.push_back(Action::Report(notice));
    }

    fn epochs_where(&self, test: impl Fn(&Assignment<P>) -> bool) -> Vec<Epoch> {
        let found = self.assignments.iter().filter(|(_, a)| test(a));
        found.map(|(epoch, _)| *epoch).collect()
    }

    fn assignment(&mut self, epoch: Epoch) -> &mut Assignment<P> {
        self.assignments.get_mut(&epoch).expect("the epoch is live")
    }
}
