//! The clock, what is due to happen, and the course of a run: storm, calm, shutdown.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;
use wasmill_core::{Epoch, Finish, Partition, RunId, Survey, TopicId};
use wasmill_guarantees::Disruption;

use crate::commits::Request;
use crate::counters::Counter;
use crate::group::Group;
use crate::journal::{Journal, trace};
use crate::log::Log;
use crate::member::{Input, Member};
use crate::plan::{Fault, Plan, pick};
use crate::producer::Line;
use crate::records::Record;
use crate::transactions::{TransactionStep, Transactions, Writer};

/// How long after the storm everything must be finished.
const CALM: Duration = Duration::from_secs(900);
/// Far more than any sound run takes.
const MOST_STEPS: u32 = 2_000_000;
const ROUNDS: Duration = Duration::from_secs(1);

/// A member's place in [`World::members`]. A restarted process is a new member.
pub type MemberId = usize;

pub enum Step {
    Produce(usize),
    Strike(Fault),
    /// The operator looks at status.
    Round,
    Spawn,
    /// The coordinator gives up on a dead member.
    Evict(MemberId),
    Reconcile,
    Supersede,
    Transaction(Writer, TransactionStep),
    /// Does nothing if the member has ended.
    Of(MemberId, MemberStep),
}

pub enum MemberStep {
    Turn,
    Arrive(Input),
    Fetch,
    Flush(Line),
    EndCall(RunId),
    LookUp(Vec<(Epoch, Partition)>),
    Survey(Survey),
    Commit(Request),
    Begin(Writer),
}

pub struct World {
    pub plan: Plan,
    pub rng: Rng,
    /// The real instant that virtual time counts from. Nothing depends on its value.
    pub origin: Instant,
    pub now: Duration,
    agenda: BTreeMap<(Duration, u64), Step>,
    scheduled: u64,
    pub records: Vec<Record>,
    pub logs: Vec<Log>,
    pub group: Group,
    pub transactions: Transactions,
    /// The committed counts.
    pub changelog: BTreeMap<Counter, u64>,
    pub members: Vec<Member>,
    /// Which rightful owner last began to read each partition.
    pub readers: Vec<Option<MemberId>>,
    pub guests_fail_until: Duration,
    /// An output log that takes no writes, and until when.
    pub unavailable: (u32, Duration),
    /// All is committed, and the members are shutting down for good.
    pub closing: bool,
    pub journal: Journal,
}

impl World {
    pub fn new(seed: u64, traced: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let plan = Plan::draw(&mut rng);
        let mut journal = Journal::default();
        journal.trace = traced.then(|| format!("{plan:#?}\n"));
        Self {
            origin: Instant::now(),
            now: Duration::ZERO,
            agenda: BTreeMap::new(),
            scheduled: 0,
            records: Vec::new(),
            logs: (0..plan.partitions)
                .map(|_| Log::new(TopicId([1; 16])))
                .collect(),
            group: Group::default(),
            transactions: Transactions::new(),
            changelog: BTreeMap::new(),
            members: Vec::new(),
            readers: vec![None; plan.partitions],
            guests_fail_until: Duration::ZERO,
            unavailable: (0, Duration::ZERO),
            closing: false,
            journal,
            plan,
            rng,
        }
    }

    pub fn run(&mut self) {
        self.set_out();
        for _ in 0..MOST_STEPS {
            let ((at, _), step) = self.agenda.pop_first().expect("a round is always due");
            self.now = at;
            self.take(step);
            if self.journal.has_findings() || (self.closing && self.living().is_empty()) {
                return;
            }
            if self.now > self.plan.storm + CALM {
                break;
            }
        }
        for member in self.living() {
            trace!(self, "m{member} {:#?}", self.members[member].core.status());
        }
        self.journal
            .find(format!("it is unfinished after {:?}", self.now));
    }

    pub fn after(&mut self, delay: Duration, step: Step) {
        self.scheduled += 1;
        self.agenda.insert((self.now + delay, self.scheduled), step);
    }

    /// Schedules a step at the other end of the network.
    pub fn send(&mut self, member: MemberId, step: MemberStep) {
        let latency = self.latency();
        self.after(latency, Step::Of(member, step));
    }

    pub fn latency(&mut self) -> Duration {
        let most = pick(&mut self.rng, [1, 1, 5, 5, 5, 60]);
        self.up_to(most)
    }

    pub fn up_to(&mut self, millis: u64) -> Duration {
        Duration::from_micros(self.rng.u64(1..=millis * 1000))
    }

    /// Whether `fault` spoils this step, as it does one in `odds` during the storm.
    pub fn spoils(&mut self, fault: Fault, odds: u32) -> bool {
        self.now < self.plan.storm && self.plan.has(fault) && self.rng.u32(..odds) == 0
    }

    pub fn living(&self) -> Vec<MemberId> {
        (0..self.members.len())
            .filter(|&id| self.members[id].alive)
            .collect()
    }

    fn set_out(&mut self) {
        let backlog = self.rng.usize(..=self.plan.records);
        self.produce(backlog);
        for log in self.logs.iter_mut().filter(|_| self.plan.bounded) {
            log.until = Some(log.offsets.end);
        }
        if self.plan.has(Fault::ForgedCommit) {
            self.forge_commit();
        }
        if !self.plan.keeps_maps() {
            self.journal.disrupt(Disruption::Replay, "no room for maps");
        }
        let storm = self.plan.storm.as_millis() as u64;
        let mut left = self.plan.records - backlog;
        while left > 0 {
            let (count, at) = (self.rng.usize(1..=left.min(30)), self.up_to(storm));
            self.after(at, Step::Produce(count));
            left -= count;
        }
        for fault in self.plan.faults.clone() {
            for _ in 0..self.rng.u8(1..=3) {
                let at = self.up_to(storm);
                self.after(at, Step::Strike(fault));
            }
        }
        for _ in 0..self.plan.members {
            let at = self.up_to(200);
            self.after(at, Step::Spawn);
        }
        self.after(ROUNDS, Step::Round);
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Produce(count) => self.produce(count),
            Step::Strike(fault) => self.strike(fault),
            Step::Round => {
                self.after(ROUNDS, Step::Round);
                self.operate();
                self.close_if_finished();
            }
            Step::Spawn if self.closing => {}
            Step::Spawn => self.spawn(),
            Step::Evict(member) => self.leave(member),
            Step::Reconcile => self.reconcile(),
            Step::Supersede => self.supersede(),
            Step::Transaction(writer, step) => self.take_transaction_step(writer, step),
            Step::Of(member, _) if !self.members[member].alive => {}
            Step::Of(member, step) => match step {
                MemberStep::Turn => self.turn(member),
                MemberStep::Arrive(input) => self.arrive(member, input),
                MemberStep::Fetch => self.fetch(member),
                MemberStep::Flush(line) => self.flush(member, line),
                MemberStep::EndCall(run) => self.end_call(member, run),
                MemberStep::LookUp(partitions) => self.look_up(member, partitions),
                MemberStep::Survey(survey) => self.survey(member, survey),
                MemberStep::Commit(request) => self.store_commit(member, request),
                MemberStep::Begin(writer) => self.take_begin(writer),
            },
        }
    }

    fn produce(&mut self, count: usize) {
        for _ in 0..count {
            let partition = self.rng.usize(..self.logs.len());
            self.append(partition);
        }
        self.wake_fetchers();
    }

    pub fn append(&mut self, partition: usize) {
        let log = &mut self.logs[partition];
        let mut record = Record::draw(&mut self.rng, &self.plan, partition, log.offsets.end);
        record.excused = log.until.is_some();
        log.append(self.records.len());
        if self.plan.has(Fault::Markers) && self.rng.u8(..4) == 0 {
            // An aborted transaction is a long gap to a reader of committed records.
            log.offsets.end += pick(&mut self.rng, [1, 1, 1, 7, 5_000]);
        }
        trace!(self, "wrote #{} {record:?}", self.records.len());
        self.records.push(record);
    }

    /// Once all is committed, every budget must be back at zero and every member must shut down.
    fn close_if_finished(&mut self) {
        let is_idle = |member: &Member| {
            let status = member.core.status();
            let held = status.buffered_bytes + status.output_bytes;
            status.calls_in_flight + status.outputs_in_flight + held == 0
                && (!self.plan.bounded || member.finish == Finish::Reached)
        };
        if self.closing
            || self.now <= self.plan.storm
            || !self.logs.iter().all(Log::is_consumed)
            || !self
                .members
                .iter()
                .filter(|member| member.alive)
                .all(is_idle)
        {
            return;
        }
        self.closing = true;
        for member in self.living() {
            self.arrive(member, Input::ShutDown);
        }
    }
}
