//! The handler, as the sandbox presents it: runs of calls that succeed, fail, wait and compute.

use std::time::Duration;

use wasmill_core::{CallResult, Effects, Remedy, Run, RunEnd, RunId, Slow};
use wasmill_guarantees::{CallEnd, Event};

use crate::journal::trace;
use crate::member::Input;
use crate::orders::ENDLESS;
use crate::plan::{Fault, pick};
use crate::records::{Flaw, Handle, Simulated};
use crate::world::{MemberId, MemberStep, Step, World};

const FAST_CALL: Duration = Duration::from_micros(20);
const SLOWEST_CALL_IN_CALM: Duration = Duration::from_millis(400);

/// A run that a guest is working on.
pub struct Job {
    is_batch: bool,
    /// The running call and those after it, last first.
    calls: Vec<(Handle, u32)>,
    done: Vec<(Handle, CallResult<Simulated>)>,
}

impl World {
    pub fn start_runs(&mut self, member: MemberId) {
        while let Some(run) = self.members[member].core.poll_run() {
            self.check_run(member, &run);
            let this = &mut self.members[member];
            let job = Job {
                is_batch: this.batching.is_some(),
                calls: run.calls.into_iter().rev().collect(),
                done: Vec::new(),
            };
            this.jobs.insert(run.id, job);
            let (used, limit) = (this.jobs.len(), self.plan.config.concurrency);
            self.journal.measure("calls in flight", used, limit);
            self.start_call(member, run.id);
        }
    }

    pub fn interrupt(&mut self, member: MemberId, run: RunId) {
        let Some(job) = self.members[member].jobs.get_mut(&run) else {
            return;
        };
        if job.is_batch {
            job.done.clear();
        }
        let (handle, _) = *job.calls.last().expect("a call is running");
        self.journal.reached.insert("interrupted call");
        self.note_call_end(member, handle, CallEnd::Interrupted);
        self.end_run(member, run, RunEnd::Stopped);
    }

    fn check_run(&mut self, member: MemberId, run: &Run<Simulated>) {
        let offset = |(handle, _): &(Handle, u32)| self.records[handle.serial].offset;
        let offsets: Vec<_> = run.calls.iter().map(offset).collect();
        trace!(
            self,
            "m{member} {:?} is {} {offsets:?}", run.id, run.partition
        );
        let (this, partition) = (&mut self.members[member], run.partition.index as usize);
        let last = *offsets.last().expect("no run is empty");
        let is_past_end = self.logs[partition]
            .until
            .is_some_and(|until| last >= until);
        if this.paused || is_past_end || !offsets.is_sorted_by(|a, b| a < b) {
            self.journal
                .find(format!("m{member} must not run {offsets:?}"));
        }
        if let Some(batching) = this.batching {
            self.journal
                .measure("records in a batch", offsets.len(), batching.records);
        }
        // Records start in offset order, so all that the map claims below these has been skipped.
        let Some(stream) = this.client.streams.get_mut(&partition) else {
            return;
        };
        let is_passed = |handle: &mut Handle| self.records[handle.serial].offset < last;
        while let Some(handle) = stream.claimed.pop_front_if(is_passed) {
            self.journal.reached.insert("skipped record");
            let (member, id) = (member as u32, self.records[handle.serial].id());
            self.journal
                .note_about(handle, Event::Skipped { member, id });
        }
    }

    fn start_call(&mut self, member: MemberId, run: RunId) {
        if self.spoils(Fault::HostFailures, 20) {
            return self.end_run(member, run, RunEnd::HostFailed);
        }
        let job = self.members[member].jobs.get_mut(&run).expect("it is open");
        let (handle, attempt) = *job.calls.last().expect("a call is left");
        let record = &self.records[handle.serial];
        let (id, partition, slow) = (record.id(), record.partition, record.slow);
        let event = Event::CallStarted {
            member: member as u32,
            id,
            epoch: handle.epoch.0,
            attempt,
        };
        self.journal.note_about(handle, event);
        if let Some((slow, _)) = slow.filter(|_| !job.is_batch) {
            job.calls = vec![(handle, attempt)];
            let done = std::mem::take(&mut job.done);
            let done = self.hand_in(member, done);
            self.arrive(member, Input::SlowCall(run, done, slow));
        }
        self.note_if_late(member, partition);
        self.check_sentence(member, handle);
        if let Some(attempts) = self.plan.config.retry.attempts {
            self.journal
                .measure("attempts", attempt as usize, attempts as usize);
        }
        let mut duration = slow.map_or(FAST_CALL, |(_, duration)| duration);
        if self.now > self.plan.storm {
            duration = duration.min(SLOWEST_CALL_IN_CALM);
        }
        self.after(duration, Step::Of(member, MemberStep::EndCall(run)));
    }

    pub fn end_call(&mut self, member: MemberId, run: RunId) {
        let Some(job) = self.members[member].jobs.get_mut(&run) else {
            return;
        };
        let (handle, _) = job.calls.pop().expect("a call is running");
        let record = &mut self.records[handle.serial];
        let waited = matches!(record.slow, Some((Slow::Waiting, _)));
        let longest = self.plan.has(Fault::Orders).then_some(ENDLESS);
        let delay = pick(
            &mut self.rng,
            [None, longest, Some(Duration::from_millis(700))],
        );
        let failed = |remedy| Some(RunEnd::Failed((), remedy));
        let failure = match record.flaw {
            _ if self.now < self.guests_fail_until => failed(Remedy::Retry(None)),
            Some(Flaw::Flaky(times)) if record.failures < times => failed(Remedy::Retry(delay)),
            Some(Flaw::Traps) if job.is_batch => Some(RunEnd::BatchFailed(())),
            Some(Flaw::Fails | Flaw::Traps) => failed(Remedy::Retry(None)),
            Some(Flaw::Rejected) => failed(Remedy::GiveUp),
            Some(Flaw::Throttled) => failed(Remedy::Wait(delay)),
            _ => None,
        };
        if let Some(end) = failure {
            // Neither patience nor a failure that names no record may cost an attempt.
            let is_free = match end {
                RunEnd::Failed(_, Remedy::Wait(_)) => {
                    (record.flaw, record.was_throttled) = (None, true);
                    true
                }
                RunEnd::BatchFailed(()) => {
                    std::mem::take(&mut job.done).len() + job.calls.len() > 0
                }
                _ => false,
            };
            record.failures += u32::from(!is_free);
            let cost = if is_free {
                CallEnd::Interrupted
            } else {
                CallEnd::Failed
            };
            self.note_call_end(member, handle, cost);
            return self.end_run(member, run, end);
        }
        let is_writable = record.flaw != Some(Flaw::Unwritable);
        let effects = Effects {
            outputs: (),
            count: record.outputs,
            bytes: record.outputs as usize * record.bytes,
            doubtful: record.flaw == Some(Flaw::Refused { expected: true }),
        };
        job.done
            .push((handle, is_writable.then_some(effects).ok_or(())));
        // A batch handler may acknowledge only the records so far.
        let is_over = job.calls.is_empty() || (job.is_batch && self.rng.u8(..10) == 0);
        let end = if is_writable {
            CallEnd::Succeeded
        } else {
            CallEnd::Failed
        };
        self.note_call_end(member, handle, end);
        if is_over {
            self.end_run(member, run, RunEnd::Complete { waited });
        } else {
            self.start_call(member, run);
        }
    }

    pub fn note_call_end(&mut self, member: MemberId, handle: Handle, end: CallEnd) {
        trace!(self, "m{member} #{} {end:?}", handle.serial);
        if end == CallEnd::Failed {
            self.note_failure(member, handle);
            self.maybe_order(member);
        }
        let (member, id) = (member as u32, self.records[handle.serial].id());
        self.journal
            .note_about(handle, Event::CallEnded { member, id, end });
    }

    fn end_run(&mut self, member: MemberId, run: RunId, end: RunEnd<Simulated>) {
        let job = self.members[member].jobs.remove(&run).expect("it is open");
        let done = self.hand_in(member, job.done);
        self.arrive(member, Input::RunEnded(run, done, end));
    }

    fn hand_in(
        &mut self,
        member: MemberId,
        done: Vec<(Handle, CallResult<Simulated>)>,
    ) -> Vec<CallResult<Simulated>> {
        let (calls, results) = done.into_iter().unzip();
        self.count(member, calls);
        results
    }
}
