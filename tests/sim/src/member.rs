//! A member's driver. It wakes the core only for an input or at the time that the core names.

use std::collections::BTreeMap;
use std::time::Duration;

use wasmill_core::{
    Action, Batching, CallResult, Commit, CommitError, Core, Delivery, Epoch, Finish, Log,
    OffsetMap, Order, Partition, Question, RunEnd, RunId, Slow, Start, Ticket,
};
use wasmill_guarantees::Event;

use crate::consumer::{Client, News};
use crate::counters::Store;
use crate::guest::Job;
use crate::journal::trace;
use crate::orders::Condemned;
use crate::plan::pick;
use crate::producer::Producer;
use crate::records::Simulated;
use crate::world::{MemberId, MemberStep, Step, World};

pub struct Member {
    pub core: Core<Simulated>,
    pub alive: bool,
    inbox: Vec<Input>,
    last_turn: Duration,
    next_turn: Option<Duration>,
    /// The driver's thread stands still until then.
    pub frozen_until: Duration,
    pub client: Client,
    pub producer: Producer,
    pub jobs: BTreeMap<RunId, Job>,
    /// The first answer to each look-up, until its assignment begins to fetch.
    pub starts: BTreeMap<Epoch, Start>,
    pub stores: BTreeMap<Epoch, Store>,
    pub condemned: Condemned,
    pub batching: Option<Batching>,
    pub paused: bool,
    stopping_since: Option<Duration>,
    pub finish: Finish,
}

pub enum Input {
    /// For the client with this serial.
    News(u32, News),
    /// For the producer with this serial.
    Deliveries(u32, Vec<(Ticket, Delivery<Simulated>)>),
    Begun(u32),
    TransactionEnded(u32, Option<CommitError>),
    Restored(Epoch),
    Start(Epoch, Partition, Start),
    Log(Question, Log),
    SlowCall(RunId, Vec<CallResult<Simulated>>, Slow),
    RunEnded(RunId, Vec<CallResult<Simulated>>, RunEnd<Simulated>),
    BrokenProducer,
    Pause,
    Resume,
    Swap(Option<Batching>),
    /// For the records whose serials are multiples of this.
    Order(Order, usize),
    EndHold,
    ShutDown,
}

impl World {
    pub fn spawn(&mut self) {
        let member = self.members.len();
        trace!(self, "m{member} starts");
        let config = self.plan.config.clone();
        self.members.push(Member {
            batching: config.batching,
            core: Core::new(config, self.rng.u64(..), self.origin + self.now),
            alive: true,
            inbox: Vec::new(),
            last_turn: self.now,
            next_turn: None,
            frozen_until: Duration::ZERO,
            client: Client::default(),
            producer: Producer::default(),
            jobs: BTreeMap::new(),
            starts: BTreeMap::new(),
            stores: BTreeMap::new(),
            condemned: Condemned::new(),
            paused: false,
            stopping_since: None,
            finish: Finish::Working,
        });
        self.join(member);
        self.rouse(member);
    }

    /// The process ends, and another takes its place.
    pub fn end_member(&mut self, member: MemberId) {
        trace!(self, "m{member} ends");
        self.members[member].alive = false;
        self.close_client(member);
        let delay = self.up_to(1_000);
        self.after(delay, Step::Spawn);
    }

    pub fn arrive(&mut self, member: MemberId, input: Input) {
        self.members[member].inbox.push(input);
        self.rouse(member);
    }

    /// A turn that comes a little late finds several inputs at once.
    pub fn rouse(&mut self, member: MemberId) {
        let delay = Duration::from_micros(pick(&mut self.rng, [0, 50, 50, 2_000]));
        self.turn_by(member, self.now + delay);
    }

    fn turn_by(&mut self, member: MemberId, at: Duration) {
        let this = &mut self.members[member];
        let at = at.max(this.frozen_until).max(self.now);
        if this.next_turn.is_none_or(|next| at < next) {
            this.next_turn = Some(at);
            self.after(at - self.now, Step::Of(member, MemberStep::Turn));
        }
    }

    pub fn turn(&mut self, member: MemberId) {
        let this = &mut self.members[member];
        if this.next_turn.take_if(|at| *at == self.now).is_none() {
            return;
        } else if self.now < this.frozen_until {
            return self.turn_by(member, self.now);
        }
        if self.plan.checks_sleep {
            self.check_sleep(member);
        }
        self.members[member].last_turn = self.now;
        self.members[member].core.set_time(self.origin + self.now);
        for input in std::mem::take(&mut self.members[member].inbox) {
            self.take_input(member, input);
        }
        self.take_fetches(member);
        self.members[member].core.advance();
        self.act(member);
        self.send_outputs(member);
        self.start_runs(member);
        if self.plan.bounded {
            self.check_finish(member);
        }

        let this = &self.members[member];
        if this.core.has_shut_down() {
            if let Some(since) = this.stopping_since {
                self.measure_departure(member, "milliseconds to shut down", since);
            }
            self.end_member(member);
            self.leave(member);
        } else if self.has_records_to_take(member) {
            self.turn_by(member, self.now);
        } else if let Some(at) = this.core.wake_at() {
            self.turn_by(member, at - self.origin);
        }
    }

    /// Routine timers would hide a missed wake-up as a mere delay. So go back to the last moment
    /// of the sleep, at which the core must still have nothing to do.
    fn check_sleep(&mut self, member: MemberId) {
        let this = &mut self.members[member];
        let (core, now) = (&mut this.core, self.origin + self.now);
        let Some(end) = core.wake_at().map(|at| at.min(now)) else {
            return;
        };
        if end <= self.origin + this.last_turn {
            return;
        }
        let wanted_records = core.wants_records();
        core.set_time(end - Duration::from_nanos(1));
        core.advance();
        let action = core.poll_action().map(|action| describe(&action));
        let missed = [
            (core.wants_records() != wanted_records, "room for records"),
            (action.is_some(), action.as_deref().unwrap_or_default()),
            (core.poll_send().is_some(), "a message"),
            (core.poll_run().is_some(), "a run"),
        ];
        for (_, what) in missed.into_iter().filter(|(missed, _)| *missed) {
            self.journal
                .find(format!("m{member} slept through: {what}"));
        }
    }

    fn take_input(&mut self, member: MemberId, input: Input) {
        let this = &mut self.members[member];
        match input {
            Input::News(client, news) if client == this.client.serial => {
                self.take_news(member, news)
            }
            Input::Deliveries(producer, answers) if producer == this.producer.serial => {
                for (ticket, delivery) in answers {
                    this.core.handle_delivery(ticket, delivery);
                }
            }
            Input::Begun(producer) if producer == this.producer.serial => this.core.handle_begun(),
            Input::TransactionEnded(producer, error) if producer == this.producer.serial => {
                let failed = error.map(|error| (Partition::new("input", 0), error));
                this.core.handle_commit(failed.as_slice());
            }
            Input::News(..)
            | Input::Deliveries(..)
            | Input::Begun(_)
            | Input::TransactionEnded(..) => {}
            Input::Restored(epoch) => this.core.handle_restored(epoch),
            Input::Start(epoch, partition, start) => {
                let streams = &this.client.streams;
                if streams.values().all(|stream| stream.epoch != epoch) {
                    this.starts.entry(epoch).or_insert(start.clone());
                }
                this.core.handle_start(epoch, &partition, start);
                self.act(member);
            }
            Input::Log(question, log) => {
                let (partition, end) = (question.partition.index, log.offsets.end);
                self.journal.note(Event::LogEndSeen {
                    member: member as u32,
                    partition,
                    end,
                });
                this.core.handle_log(&question, log);
            }
            Input::SlowCall(run, done, slow) => this.core.handle_slow_call(run, done, slow),
            Input::RunEnded(run, done, end) => this.core.handle_run_end(run, done, end),
            Input::BrokenProducer => this.core.purge(),
            Input::Pause => {
                this.paused = true;
                this.core.pause();
            }
            Input::Resume => {
                this.paused = false;
                this.core.resume();
            }
            Input::Swap(batching) => {
                this.batching = batching;
                this.core.swap(batching);
            }
            Input::Order(order, every) => self.take_order(member, order, every),
            Input::EndHold => self.end_hold(member),
            Input::ShutDown => {
                this.stopping_since.get_or_insert(self.now);
                this.core.shut_down();
                trace!(self, "m{member} shuts down");
            }
        }
    }

    pub fn act(&mut self, member: MemberId) {
        while let Some(action) = self.members[member].core.poll_action() {
            trace!(self, "m{member} {}", describe(&action));
            match action {
                Action::Accept(partitions) => self.accept(member, &partitions),
                Action::Release(partitions) => self.release(member, &partitions),
                Action::Rejoin => {
                    self.journal.reached.insert("new client");
                    self.close_client(member);
                    self.join(member);
                }
                Action::LookUp(partitions) => self.send(member, MemberStep::LookUp(partitions)),
                Action::Survey(survey) => self.send(member, MemberStep::Survey(survey)),
                Action::Fetch(epoch, partition, from) => {
                    self.seek(member, epoch, partition.index as usize, from)
                }
                Action::Halt(partition) => self.halt(member, partition.index as usize),
                Action::Commit(commits) => self.send_commit(member, commits),
                Action::Interrupt(run) => self.interrupt(member, run),
                Action::Purge => self.purge(member),
                Action::Begin { alone } => self.begin(member, alone),
                Action::Committed => {}
                Action::Restore(epoch, partition, topic) => {
                    self.restore(member, epoch, partition, topic)
                }
                Action::Forget(epoch) => self.forget(member, epoch),
                Action::Report(notice) => self.take_notice(member, notice),
            }
        }
    }
}

fn describe(action: &Action<Simulated>) -> String {
    match action {
        Action::Accept(partitions) => format!("accepts {partitions:?}"),
        Action::Release(partitions) => format!("releases {partitions:?}"),
        Action::Rejoin => "rejoins".into(),
        Action::LookUp(partitions) => format!("looks up {partitions:?}"),
        Action::Survey(survey) => format!("surveys {} partitions", survey.len()),
        Action::Fetch(epoch, partition, from) => {
            format!("fetches {partition} from {from:?} in {epoch:?}")
        }
        Action::Halt(partition) => format!("halts {partition}"),
        Action::Commit(commits) => {
            let described = commits
                .iter()
                .map(|(partition, Commit { position, metadata })| {
                    let done = OffsetMap::decode(metadata, position.offset).map(|map| map.done);
                    format!("{partition} at {position:?} with {done:?}")
                });
            format!("commits {}", described.collect::<Vec<_>>().join(", "))
        }
        Action::Interrupt(run) => format!("interrupts {run:?}"),
        Action::Purge => "purges".into(),
        Action::Begin { alone } => format!("begins a transaction, alone: {alone}"),
        Action::Committed => "knows of its commit".into(),
        Action::Restore(epoch, partition, _) => format!("restores {partition} in {epoch:?}"),
        Action::Forget(epoch) => format!("forgets {epoch:?}"),
        Action::Report(_) => "reports".into(),
    }
}
