//! A core with just enough around it. Fetches, look-ups, surveys and commits are answered at once,
//! unless a test says otherwise. Calls and messages stay open until the test ends them.
//!
//! Methods that take a bare offset speak of partition 0.

mod driver;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use wasmill_core::*;

pub const TOPIC: TopicId = TopicId([1; 16]);
pub const RECORD_BYTES: usize = 800;
pub const MILLISECOND: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const NONE: [Offset; 0] = [];

pub struct Plain;

impl Payload for Plain {
    type Record = Offset;
    type Outputs = ();
    type Failure = &'static str;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub partition: i32,
    pub offset: Offset,
    pub attempt: u32,
}

#[derive(Clone, Copy)]
pub enum Verdict {
    Forward,
    Emit(u32),
    /// Outputs that the broker may well refuse.
    Doubtful(u32),
    Fail(Remedy),
    /// The call goes on.
    Hang,
}

pub const RETRY: Verdict = Verdict::Fail(Remedy::Retry(None));
pub const REJECT: Verdict = Verdict::Fail(Remedy::GiveUp);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sent {
    Output(Offset, usize),
    /// With the attempts that it states.
    DeadLetter(Offset, u32),
}

pub struct Message {
    ticket: Ticket,
    pub sent: Sent,
    pub alone: bool,
}

/// What the group's client was told to do.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Accept(Vec<i32>),
    Release(Vec<i32>),
    Commit(Vec<i32>),
    Purge,
    Rejoin,
    Restore(Epoch),
    Forget(Epoch),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Commits {
    #[default]
    Pass,
    Fail(CommitError),
    Hang,
}

/// One partition on the broker.
#[derive(Clone, Default)]
pub struct Stored {
    /// Each record's lane and leader epoch.
    pub records: BTreeMap<Offset, (Option<LaneKey>, i32)>,
    pub offsets: Range<Offset>,
    pub leader_epoch: i32,
    pub commit: Option<Commit>,
    pub until: Option<Offset>,
}

#[derive(Clone)]
pub struct Broker {
    pub topic: TopicId,
    pub partitions: [Stored; 4],
    pub commits: Commits,
    pub map_limit: usize,
    pub answers_fetches: bool,
    pub answers_begins: bool,
    /// Whether fetches and surveys say where the log ends.
    pub tells_log_end: bool,
}

struct Reader {
    epoch: Epoch,
    next: Offset,
    at_end: bool,
}

pub struct Rig {
    pub core: Core<Plain>,
    config: Config,
    pub now: Instant,
    pub broker: Broker,
    readers: BTreeMap<i32, Reader>,
    pub runs: BTreeMap<RunId, Vec<Call>>,
    /// Whether an interrupted run ends at once.
    pub obeys_interrupts: bool,
    pub interrupted: Vec<RunId>,
    /// Every call that has started.
    pub calls: Vec<Call>,
    /// The unanswered messages, and those that were acknowledged.
    pub messages: Vec<Message>,
    pub written: Vec<Sent>,
    /// What each committed transaction held, taken from `written`.
    pub transactions: Vec<Vec<Sent>>,
    pub steps: Vec<Step>,
    pub notices: Vec<Notice<Plain>>,
}

pub fn partitions(indexes: &[i32]) -> Vec<Partition> {
    indexes
        .iter()
        .map(|&index| Partition::new("input", index))
        .collect()
}

pub fn effects(count: u32, doubtful: bool) -> CallResult<Plain> {
    Ok(Effects {
        outputs: (),
        count,
        bytes: count as usize * RECORD_BYTES,
        doubtful,
    })
}

pub fn retrying(change: impl FnOnce(&mut Retry)) -> Config {
    let mut config = Config::default();
    change(&mut config.retry);
    config
}

impl Rig {
    /// A member that owns nothing yet.
    pub fn new(config: Config) -> Self {
        let now = Instant::now();
        Self {
            core: Core::new(config.clone(), 1, now),
            config,
            now,
            broker: Broker {
                topic: TOPIC,
                partitions: Default::default(),
                commits: Commits::Pass,
                map_limit: 4096,
                answers_fetches: true,
                answers_begins: true,
                tells_log_end: true,
            },
            readers: BTreeMap::new(),
            runs: BTreeMap::new(),
            obeys_interrupts: true,
            interrupted: Vec::new(),
            calls: Vec::new(),
            messages: Vec::new(),
            written: Vec::new(),
            transactions: Vec::new(),
            steps: Vec::new(),
            notices: Vec::new(),
        }
    }

    /// A member that owns partition 0, which holds `keys`.
    pub fn with(config: Config, keys: &str) -> Self {
        let mut rig = Self::new(config);
        rig.write(0, keys);
        rig.grant(&[0]);
        rig
    }

    /// Another process on the same broker, which owns nothing yet.
    pub fn successor(&self) -> Self {
        Self {
            broker: self.broker.clone(),
            ..Self::new(self.config.clone())
        }
    }

    /// What follows a kill.
    pub fn restarted(&self) -> Self {
        let mut rig = self.successor();
        rig.grant(&[0]);
        rig
    }

    /// Appends a record for each character, which is its key. `-` has no key, and `.` is a marker.
    pub fn write(&mut self, partition: usize, keys: &str) {
        let log = &mut self.broker.partitions[partition];
        for key in keys.chars() {
            if key != '.' {
                let lane = (key != '-').then_some(LaneKey(key.into()));
                log.records
                    .insert(log.offsets.end, (lane, log.leader_epoch));
            }
            log.offsets.end += 1;
        }
        self.settle();
    }

    pub fn log(&mut self) -> &mut Stored {
        &mut self.broker.partitions[0]
    }

    pub fn grant(&mut self, indexes: &[i32]) {
        self.tell(|core| core.handle_rebalance(Rebalance::Granted(partitions(indexes))));
    }

    pub fn revoke(&mut self, indexes: &[i32]) {
        self.tell(|core| core.handle_rebalance(Rebalance::Revoked(partitions(indexes))));
    }

    pub fn lose(&mut self, indexes: &[i32]) {
        self.tell(|core| core.handle_rebalance(Rebalance::Lost(partitions(indexes))));
    }

    pub fn tell(&mut self, input: impl FnOnce(&mut Core<Plain>)) {
        input(&mut self.core);
        self.settle();
    }

    pub fn epoch(&self) -> Epoch {
        self.readers[&0].epoch
    }

    pub fn running(&self) -> Vec<Offset> {
        let mut offsets: Vec<_> = self
            .runs
            .values()
            .flatten()
            .map(|call| call.offset)
            .collect();
        offsets.sort_unstable();
        offsets
    }

    pub fn called(&self) -> Vec<Offset> {
        self.calls.iter().map(|call| call.offset).collect()
    }

    pub fn attempts(&self, offset: Offset) -> Vec<u32> {
        let calls = self.calls.iter().filter(|call| call.offset == offset);
        calls.map(|call| call.attempt).collect()
    }

    pub fn unanswered(&self) -> Vec<Sent> {
        self.messages.iter().map(|message| message.sent).collect()
    }

    pub fn dead_letters(&self) -> Vec<Offset> {
        let offset = |sent: &Sent| match sent {
            Sent::DeadLetter(offset, _) => Some(*offset),
            Sent::Output(..) => None,
        };
        self.written.iter().filter_map(offset).collect()
    }

    /// The stored offset, and the offsets that its map calls done.
    pub fn committed(&self) -> Option<(Offset, Vec<Offset>)> {
        let Commit { position, metadata } = self.broker.partitions[0].commit.as_ref()?;
        let map = OffsetMap::decode(metadata, position.offset).unwrap_or_default();
        Some((position.offset, map.done.into_iter().flatten().collect()))
    }

    pub fn count_notices(&self, test: impl Fn(&Notice<Plain>) -> bool) -> usize {
        self.notices.iter().filter(|notice| test(notice)).count()
    }

    pub fn run_of(&self, offset: Offset) -> RunId {
        let mut runs = self.runs.iter();
        let run = runs.find(|(_, calls)| (calls[0].partition, calls[0].offset) == (0, offset));
        *run.expect("a run starts with that record").0
    }

    pub fn end(&mut self, offset: Offset, verdict: Verdict) {
        self.end_call(self.run_of(offset), verdict);
        self.settle();
    }

    pub fn end_run(&mut self, id: RunId, done: usize, end: RunEnd<Plain>) {
        self.runs.remove(&id);
        let done = (0..done).map(|_| effects(1, false)).collect();
        self.tell(|core| core.handle_run_end(id, done, end));
    }

    pub fn answer(&mut self, sent: Sent, delivery: Delivery<Plain>) {
        let index = self
            .messages
            .iter()
            .position(|message| message.sent == sent);
        let message = self
            .messages
            .remove(index.expect("that message is unanswered"));
        if matches!(delivery, Delivery::Acknowledged) {
            self.written.push(sent);
        }
        self.tell(|core| core.handle_delivery(message.ticket, delivery));
    }

    /// Refuses the unanswered messages as one batch.
    pub fn refuse_all(&mut self, reason: &'static str) {
        for message in std::mem::take(&mut self.messages) {
            self.core
                .handle_delivery(message.ticket, Delivery::Refused(reason));
        }
        self.settle();
    }

    pub fn acknowledge_all(&mut self) {
        self.serve(Duration::ZERO, |_| Verdict::Hang);
    }

    /// Ends a call well, and acknowledges every message.
    pub fn finish(&mut self, offset: Offset) {
        self.end(offset, Verdict::Forward);
        self.acknowledge_all();
    }

    /// Lets time pass, waking the core only when it asks for that.
    pub fn wait(&mut self, duration: Duration) {
        let end = self.now + duration;
        while self.sleep(end) {}
    }

    /// Lets time pass while `handler` ends calls at once and every message is acknowledged.
    pub fn serve(&mut self, duration: Duration, mut handler: impl FnMut(Call) -> Verdict) {
        let end = self.now + duration;
        loop {
            let mut moved = !self.messages.is_empty();
            for message in std::mem::take(&mut self.messages) {
                self.written.push(message.sent);
                self.core
                    .handle_delivery(message.ticket, Delivery::Acknowledged);
            }
            let open: Vec<_> = self
                .runs
                .iter()
                .map(|(id, calls)| (*id, calls[0]))
                .collect();
            for (id, call) in open {
                moved |= self.end_call(id, handler(call));
            }
            if moved {
                self.settle();
            } else if !self.sleep(end) {
                return;
            }
        }
    }

    fn end_call(&mut self, id: RunId, verdict: Verdict) -> bool {
        let complete = RunEnd::Complete { waited: true };
        let (done, end) = match verdict {
            Verdict::Forward => (vec![effects(1, false)], complete),
            Verdict::Emit(count) => (vec![effects(count, false)], complete),
            Verdict::Doubtful(count) => (vec![effects(count, true)], complete),
            Verdict::Fail(remedy) => (Vec::new(), RunEnd::Failed("it failed", remedy)),
            Verdict::Hang => return false,
        };
        self.runs.remove(&id);
        self.core.handle_run_end(id, done, end);
        true
    }

    /// Sleeps until the core is due or until `end`, and returns whether it was the core.
    fn sleep(&mut self, end: Instant) -> bool {
        let due = self.core.wake_at().filter(|at| *at <= end);
        self.now = due.unwrap_or(end);
        self.core.set_time(self.now);
        if due.is_some() {
            self.settle();
        }
        due.is_some()
    }
}
