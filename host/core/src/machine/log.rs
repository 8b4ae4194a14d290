//! Holds what the core believes against what the log holds: inherited maps, positions that the
//! broker refuses, recreated topics, and records that wait unfetched.

use std::time::{Duration, Instant};

use super::Core;
use crate::assignment::{Assignment, Fetching};
use crate::{Action, Epoch, Log, MapRefusal, Notice, Offset, Payload, Position, Question};

const URGENT_INTERVAL: Duration = Duration::from_secs(1);

pub struct Surveys {
    next_serial: u64,
    last_routine: Instant,
    next_urgent: Instant,
}

impl Surveys {
    pub fn new(now: Instant) -> Self {
        Self {
            next_serial: 0,
            last_routine: now,
            next_urgent: now,
        }
    }
}

impl<P: Payload> Core<P> {
    /// The broker refused the fetch position. If its leader epochs showed a truncation,
    /// `diverges_at` is the first offset that differs from what was read.
    pub fn handle_position_refused(&mut self, epoch: Epoch, diverges_at: Option<Offset>) {
        let Some(assignment) = self.staying(epoch) else {
            return;
        };
        match diverges_at {
            Some(end) if Some(end) < assignment.cursor.next() => self.truncate(epoch, end),
            _ => {
                self.halt(epoch, Fetching::Refused);
                self.ask_leader(epoch);
            }
        }
    }

    pub fn handle_log(&mut self, question: &Question, log: Log) {
        let epoch = question.epoch;
        let Some(assignment) = self.staying(epoch) else {
            return;
        };
        if assignment.topic.contradicts(log.topic) {
            return self.restart(epoch, None);
        }
        assignment.reported_end = Some(log.offsets.end);
        let awaited = assignment
            .needs_survey
            .take_if(|serial| *serial <= question.serial);
        if awaited.is_none() {
            return self.watch(epoch, log.offsets.end);
        }
        let log_end = log.offsets.end;
        assignment.claim.hold_against(log_end);
        if let Some(claimed) = assignment.claim.unproven() {
            self.refuse_map(epoch, 0, MapRefusal::BeyondLogEnd { claimed, log_end });
        }
        if self.assignment(epoch).fetching == Fetching::Refused {
            self.reposition(epoch, log);
        }
    }

    /// A fetch can confirm a map, but only the leader can refute one: the fetch may have come from
    /// a replica that lags.
    pub(super) fn fetch_answered(&mut self, epoch: Epoch, log_end: Option<Offset>) {
        let assignment = self.assignments.get_mut(&epoch).expect("the epoch is live");
        assignment.fetched_any = true;
        self.stalled.remove(&assignment.partition);
        if let Some(log_end) = log_end {
            assignment.claim.hold_against(log_end);
            assignment.reported_end = Some(log_end);
        }
        if assignment.claim.in_doubt() && assignment.needs_survey.is_none() {
            self.ask_leader(epoch);
        }
    }

    /// Stops believing the inherited map from offset `from` on. One that is in doubt goes whole, as
    /// any claim can be cut until it fits the log.
    pub(super) fn refuse_map(&mut self, epoch: Epoch, from: Offset, why: MapRefusal) {
        self.counters.maps_refused += 1;
        let assignment = self.assignment(epoch);
        let in_doubt = assignment.claim.in_doubt();
        assignment.retracting |= in_doubt;
        assignment.claim.cut(if in_doubt { 0 } else { from });
        let partition = assignment.partition.clone();
        let stops = self.config.bad_map.stops_for(&why);
        self.report(Notice::MapDiscarded(partition, why));
        if stops {
            self.abandon(epoch);
            self.shut_down();
        }
    }

    pub(super) fn advance_surveys(&mut self) {
        let staying = |a: &Assignment<P>| a.departure.is_none();
        let urgent = self.epochs_where(|a| staying(a) && a.needs_survey.is_some());
        if !urgent.is_empty() && self.is_due(self.surveys.next_urgent) {
            self.surveys.next_urgent = self.now + URGENT_INTERVAL;
            self.is_due(self.surveys.next_urgent);
            self.survey(urgent);
        }
        let interval = (self.config.survey_interval).min(self.config.stall_timeout / 4);
        if self.is_due(self.surveys.last_routine + interval) {
            self.surveys.last_routine = self.now;
            self.is_due(self.now + interval);
            self.survey(self.epochs_where(staying));
        }
    }

    /// Reports what starting records has turned up.
    pub(super) fn report_findings(&mut self) {
        for assignment in self.assignments.values_mut() {
            if self.transaction.is_none() {
                self.counters.add(std::mem::take(&mut assignment.finished));
            }
            self.counters.skipped += std::mem::take(&mut assignment.skipped);
            for range in assignment.missing.drain(..) {
                self.counters.offsets_lost += range.end.abs_diff(range.start);
                let notice = Notice::RecordsLost(assignment.partition.clone(), range);
                self.actions.push_back(Action::Report(notice));
            }
        }
    }

    fn staying(&mut self, epoch: Epoch) -> Option<&mut Assignment<P>> {
        self.assignments
            .get_mut(&epoch)
            .filter(|a| a.departure.is_none())
    }

    fn ask_leader(&mut self, epoch: Epoch) {
        self.assignment(epoch).needs_survey = Some(self.surveys.next_serial);
        self.surveys.next_urgent = self.now;
    }

    fn survey(&mut self, epochs: Vec<Epoch>) {
        let serial = self.surveys.next_serial;
        self.surveys.next_serial += 1;
        let question = |epoch| Question {
            epoch,
            partition: self.assignments[&epoch].partition.clone(),
            serial,
        };
        if !epochs.is_empty() {
            let survey = epochs.into_iter().map(question).collect();
            self.actions.push_back(Action::Survey(survey));
        }
    }

    /// Resumes a partition whose position the broker refused.
    fn reposition(&mut self, epoch: Epoch, log: Log) {
        let Log { offsets, .. } = log;
        let assignment = self.assignment(epoch);
        match assignment.cursor.next() {
            Some(next) if next > offsets.end => return self.truncate(epoch, offsets.end),
            Some(next) if next < offsets.start => {
                let lost = assignment.claim.unfinished_in(next..offsets.start);
                assignment.missing.extend(lost);
                assignment.lost_below = offsets.start;
            }
            _ => {}
        }
        assignment.cursor.pass_to(offsets.start);
        // The leader has vouched for the offset, so the epoch is not offered for refusal again.
        let position = assignment.cursor.next().map(Position::at);
        self.fetch_from(epoch, position);
    }

    fn truncate(&mut self, epoch: Epoch, end: Offset) {
        let assignment = self.assignment(epoch);
        let believed_end = assignment.cursor.next().max(assignment.claim.end());
        let range = end..believed_end.unwrap_or(end);
        let notice = Notice::Truncated(assignment.partition.clone(), range);
        // A map in doubt must not be cut to fit, and nothing has started under it.
        let judge_again = assignment.awaits_verdict() && assignment.lowest_unfinished() < end;
        self.report(notice);
        self.restart(epoch, Some(end).filter(|_| !judge_again));
    }

    /// The watchdog: a partition that has room must be fetched until it is at the end of the log.
    fn watch(&mut self, epoch: Epoch, log_end: Offset) {
        // A client fetches nothing while a revoke is open.
        let excused = !self.wants_records() || self.outputs_full() || self.group.is_releasing();
        let (now, timeout) = (self.now, self.config.stall_timeout);
        let assignment = self.assignment(epoch);
        let next = assignment.cursor.next();
        // Even at the end a first fetch must be answered, or the position is never checked.
        let is_current = assignment.fetched_any && next == Some(log_end);
        if excused || assignment.fetching != Fetching::On || is_current {
            assignment.starved = None;
            return;
        }
        match assignment.starved {
            Some((since, at)) if at == next && now >= since + timeout => {
                let partition = assignment.partition.clone();
                self.stalled.insert(partition.clone());
                self.report(Notice::Stalled(partition));
                self.rejoin();
            }
            Some((_, at)) if at == next => {}
            _ => assignment.starved = Some((now, next)),
        }
    }
}
