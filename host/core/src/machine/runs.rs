//! Hands records out in runs, and takes their results back.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::{Duration, Instant};

use super::Core;
use super::stops::Stop;
use crate::assignment::lanes::{SlotId, State};
use crate::assignment::{Assignment, MapLimit};
use crate::pace::Pace;
use crate::{CallResult, Epoch, Notice, Payload, Remedy, Run, RunEnd, RunId, Slow};

/// How long the number of runs stays where the host last failed to start one more.
const HOST_RECOVERY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Runs {
    pub open: BTreeMap<RunId, OpenRun>,
    pub paused: bool,
    /// How many of the open runs are taken to need a core.
    computing: usize,
    next_id: u64,
    last_served: Option<Epoch>,
    pace: Pace,
    /// The most runs that the host could carry, and until when that is believed.
    ceiling: Option<(usize, Instant)>,
}

pub struct OpenRun {
    pub epoch: Epoch,
    pub stop: Option<Stop>,
    slots: Vec<SlotId>,
    computing: bool,
    /// It was cut down to one slow call, so its end says nothing new about the pace.
    cut_down: bool,
    expects_wait: bool,
}

impl<P: Payload> Core<P> {
    /// The next run to start, if there is work and room for it.
    pub fn poll_run(&mut self) -> Option<Run<P>> {
        if !self.has_room_for_run() {
            return None;
        }
        let id = RunId(self.runs.next_id);
        let (epoch, slots) = match self.hold.probing() {
            Some(_) => self.pick_probe()?,
            None => self.pick_run(id)?,
        };
        let assignment = self.assignment(epoch);
        assignment.runs += 1;
        let call = |&slot: &SlotId| {
            let slot = &mut assignment.lanes[slot];
            slot.state = State::Running(id);
            (slot.record.clone(), slot.attempts_spent.saturating_add(1))
        };
        let calls = slots.iter().map(call).collect();
        let partition = assignment.partition.clone();
        let computing = !self.runs.pace.calls_wait();
        self.runs.computing += usize::from(computing);
        self.runs.next_id += 1;
        let expects_wait = !computing && slots.len() == 1;
        let run = OpenRun {
            expects_wait,
            epoch,
            stop: None,
            slots,
            computing,
            cut_down: false,
        };
        self.runs.open.insert(id, run);
        Some(Run {
            id,
            epoch,
            partition,
            calls,
            expects_wait,
        })
    }

    /// The run has finished `done`, and its next call is slow. The run is only that call from now
    /// on, and the rest is handed out again.
    pub fn handle_slow_call(&mut self, id: RunId, done: Vec<CallResult<P>>, slow: Slow) {
        let Some(run) = self.runs.open.get_mut(&id) else {
            return;
        };
        let count = done.len();
        let slow_call = vec![run.slots[count]];
        let slots = std::mem::replace(&mut run.slots, slow_call);
        self.runs.computing -= usize::from(run.computing);
        run.computing = slow == Slow::Computing;
        self.runs.computing += usize::from(run.computing);
        run.cut_down = true;
        let epoch = run.epoch;
        self.runs.pace.met_slow_call(count, slow);
        if !self.assignment(epoch).is_sealed() {
            self.hand_back(epoch, &slots[count + 1..]);
            self.take_results(epoch, &slots, done);
        }
    }

    /// The run has ended after finishing `done`.
    pub fn handle_run_end(&mut self, id: RunId, done: Vec<CallResult<P>>, end: RunEnd<P>) {
        let Some(run) = self.close_run(id) else {
            return;
        };
        let (epoch, count) = (run.epoch, done.len());
        let rest = &run.slots[count..];
        match (&end, run.stop) {
            (RunEnd::Stopped, Some(stop)) => {
                *self.counters.stops.entry(stop.cause).or_default() += 1
            }
            (RunEnd::HostFailed, _) => {
                self.runs.ceiling = Some((self.runs.open.len(), self.now + HOST_RECOVERY));
            }
            _ if run.cut_down => {}
            (RunEnd::Complete { waited: true }, _) if run.expects_wait => {}
            (RunEnd::Complete { waited }, _) if rest.is_empty() => {
                self.runs.pace.completed(count, *waited);
            }
            _ => self.runs.pace.cut_short(count),
        }
        if self.assignment(epoch).is_sealed() {
            return;
        }
        self.take_results(epoch, &run.slots, done);
        self.hand_back(epoch, rest);
        match (end, rest) {
            (RunEnd::Failed(failure, remedy), [slot, ..]) => {
                self.fail(epoch, *slot, failure, remedy)
            }
            (RunEnd::BatchFailed(failure), [slot]) => {
                self.fail(epoch, *slot, failure, Remedy::Retry(None));
            }
            (RunEnd::BatchFailed(_), _) => {
                let lanes = &mut self.assignment(epoch).lanes;
                for &slot in rest {
                    lanes[slot].batch_limit = rest.len().div_ceil(2) as u32;
                }
            }
            _ => {}
        }
    }

    /// Whether enough records are queued to fill the next run.
    pub fn has_a_run_queued(&self) -> bool {
        let startable = self.assignments.values().filter(|a| a.has_work());
        let mut queued = startable.map(|a| a.queue.len());
        let length = self.run_limits().0;
        match self.config.batching {
            // A batch waits until it is full, and only its own partition's records fill it.
            Some(_) => queued.any(|queued| queued >= length),
            None => queued.sum::<usize>() >= length,
        }
    }

    /// The most records and bytes in the next run.
    fn run_limits(&self) -> (usize, usize) {
        match self.config.batching {
            Some(batching) => (batching.records, batching.bytes),
            None => (self.runs.pace.length(), usize::MAX),
        }
    }

    pub(super) fn close_run(&mut self, id: RunId) -> Option<OpenRun> {
        let run = self.runs.open.remove(&id)?;
        self.runs.computing -= usize::from(run.computing);
        self.assignment(run.epoch).runs -= 1;
        Some(run)
    }

    fn has_room_for_run(&mut self) -> bool {
        let open = self.runs.open.len();
        if let Some((ceiling, until)) = self.runs.ceiling
            && open >= ceiling
            && !self.is_due(until)
        {
            return false;
        }
        !self.runs.paused
            && !self.outputs_full()
            && open < self.config.concurrency
            && (self.runs.pace.calls_wait() || self.runs.computing < self.config.parallelism)
    }

    /// Serves the partitions in turn.
    fn pick_run(&mut self, id: RunId) -> Option<(Epoch, Vec<SlotId>)> {
        for _ in 0..self.assignments.len() {
            let after = self
                .runs
                .last_served
                .map_or(Bound::Unbounded, Bound::Excluded);
            let later = self.assignments.range((after, Bound::Unbounded));
            let (&epoch, _) = later.chain(&self.assignments).find(|(_, a)| a.has_work())?;
            self.runs.last_served = Some(epoch);
            if self.is_gathering(epoch) {
                continue;
            }
            let (records, bytes) = self.run_limits();
            let limit = self.commits.map_limit;
            let slots = fill_run(self.assignment(epoch), id, records, bytes, limit);
            if !slots.is_empty() {
                return Some((epoch, slots));
            }
        }
        None
    }

    /// Whether the partition's next batch should wait to grow.
    fn is_gathering(&mut self, epoch: Epoch) -> bool {
        let Some(batching) = self.config.batching else {
            return false;
        };
        let now = self.now;
        let assignment = self.assignment(epoch);
        let queue = &assignment.queue;
        let has_waited_or_is_full = assignment.lanes.has_offers()
            || queue.len() >= batching.records
            || queue.iter().map(|fetched| fetched.bytes).sum::<usize>() >= batching.bytes;
        let since = *assignment.gathering_since.get_or_insert(now);
        if has_waited_or_is_full || self.is_due(since + batching.wait) {
            self.assignment(epoch).gathering_since = None;
            return false;
        }
        true
    }

    fn take_results(&mut self, epoch: Epoch, slots: &[SlotId], done: Vec<CallResult<P>>) {
        if !done.is_empty() && self.hold.success() {
            self.report(Notice::HoldEnded);
        }
        for (&slot, result) in slots.iter().zip(done) {
            match result {
                Ok(effects) => self.ship_outputs(epoch, slot, effects),
                Err(failure) if self.config.stateful => self.unwind(epoch, slot, failure),
                Err(failure) => self.fail(epoch, slot, failure, Remedy::GiveUp),
            }
        }
    }

    fn hand_back(&mut self, epoch: Epoch, slots: &[SlotId]) {
        let lanes = &mut self.assignment(epoch).lanes;
        for &slot in slots {
            lanes[slot].state = State::Waiting;
            lanes.offer(slot, None);
        }
    }
}

/// Takes the lowest records that can start together: first those that had to wait, then new ones.
fn fill_run<P: Payload>(
    assignment: &mut Assignment<P>,
    run: RunId,
    mut most_records: usize,
    most_bytes: usize,
    map_limit: MapLimit,
) -> Vec<SlotId> {
    let mut slots = Vec::with_capacity(most_records.min(assignment.unfinished()));
    let mut bytes = 0;
    while slots.len() < most_records {
        let offer = assignment.lanes.take_offer(run);
        let Some(id) = offer.or_else(|| assignment.admit(map_limit)) else {
            break;
        };
        let lanes = &mut assignment.lanes;
        if !lanes.can_start(id, Some(run)) {
            continue;
        }
        bytes += lanes[id].bytes;
        most_records = most_records.min(lanes[id].batch_limit as usize);
        if !slots.is_empty() && (bytes > most_bytes || slots.len() >= most_records) {
            lanes.offer(id, None);
            break;
        }
        lanes[id].state = State::Running(run);
        slots.push(id);
        if let Some(after) = lanes.after(id) {
            lanes.offer(after, Some(run));
        }
    }
    slots
}
