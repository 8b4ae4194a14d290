//! Each ACL that a pipeline needs: missing at its start, and withdrawn while it runs.

use std::sync::Arc;

use wasmill_e2e::{Listener, Pipeline, Run, numbered, obeying};

use super::{Broker, assert_refused, broker};
use crate::operating::{assert_says, attempt};

/// A kind of resource, its name, an operation, and what the error says without it. `NAME` is the
/// pipeline's.
type Acl = [&'static str; 4];

const INPUT: Acl = ["topic", "NAME.in", "Read", "may not read `NAME.in`"];
const GROUP: Acl = ["group", "NAME", "Read", "allow it Read on the group"];
const OUTPUT: Acl = ["topic", "NAME.out", "Write", "may not write to `NAME.out`"];
const LETTERS: Acl = [
    "topic",
    "NAME.dead-letters",
    "Write",
    "may not write to `NAME.dead-letters`",
];
const NEW_LETTERS: Acl = [
    "topic",
    "NAME.dead-letters",
    "Create",
    "may not create `NAME.dead-letters`",
];
const TRANSACTIONS: Acl = [
    "transactional id",
    "NAME-*",
    "Write",
    "does not allow transactions",
];
const NEW_STATE: Acl = [
    "topic",
    "NAME.state.*",
    "Create",
    "may not create `NAME.state.NAME.in`",
];
const READ_STATE: Acl = [
    "topic",
    "NAME.state.*",
    "Read",
    "may not read `NAME.state.NAME.in`",
];
const WRITE_STATE: Acl = [
    "topic",
    "NAME.state.*",
    "Write",
    "may not write to `NAME.state.NAME.in`",
];
const SEE_STATE: Acl = [
    "topic",
    "NAME.state.*",
    "DescribeConfigs",
    "allow it DescribeConfigs",
];

const PLAIN: [Acl; 5] = [INPUT, GROUP, OUTPUT, LETTERS, NEW_LETTERS];
const STATEFUL: [Acl; 5] = [TRANSACTIONS, NEW_STATE, READ_STATE, WRITE_STATE, SEE_STATE];

struct Job {
    pipeline: Pipeline,
    broker: Arc<Broker>,
}

impl Job {
    /// Its login has these ACLs, and may see its topics.
    fn new(acls: &[Acl]) -> Self {
        let broker = broker();
        let mut pipeline = broker.pipeline(Listener::SaslPlaintext, "alice");
        // A member that may not use its group cannot leave it, nor end a transaction without its id.
        pipeline.set("kafka.session.timeout.ms", 3000);
        pipeline.set("kafka.heartbeat.interval.ms", 200);
        pipeline.set("kafka.transaction.timeout.ms", 4000);
        let job = Self { pipeline, broker };
        job.allow(["topic", "NAME.*", "Describe", ""]);
        acls.iter().for_each(|acl| job.allow(*acl));
        job
    }

    fn stateful() -> Self {
        let mut job = Self::new(&[PLAIN, STATEFUL].concat());
        job.pipeline.use_counter();
        job
    }

    fn named(&self, text: &str) -> String {
        text.replace("NAME", &self.pipeline.name)
    }

    fn allow(&self, [kind, name, operation, _]: Acl) {
        (self.broker.kafka).allow("alice", kind, &self.named(name), operation);
    }

    fn withdraw(&self, [kind, name, operation, _]: Acl) {
        (self.broker.kafka).withdraw("alice", kind, &self.named(name), operation);
    }

    /// Only a record that is meant for the dead letters is rejected.
    fn send(&self, acl: Acl) {
        let next = self.pipeline.input.written() as u64;
        let order = if acl == LETTERS { "reject" } else { "" };
        self.pipeline.input.send([obeying(next, "k", order)]);
    }

    fn start(&self) -> Run {
        self.send(INPUT);
        let run = self.pipeline.start();
        run.wait_until("the input to be done", || self.pipeline.caught_up());
        run
    }

    #[track_caller]
    fn assert_needed_to_start(&self, acl: Acl) {
        self.withdraw(acl);
        assert_refused(self.pipeline.try_to_end(), &[&self.named(acl[3])]);
        self.allow(acl);
    }

    #[track_caller]
    fn assert_needed_to_go_on(&self, acl: Acl) {
        let run = self.start();
        let letters = self.pipeline.dead_letters.written();
        self.withdraw(acl);
        self.send(acl);
        assert_refused(run.wait(), &[&self.named(acl[3])]);
        assert_eq!(self.pipeline.dead_letters.written(), letters);
        assert!(!self.pipeline.caught_up());
        self.allow(acl);
    }
}

#[test]
fn each_missing_acl_stops_the_start() {
    let job = Job::stateful();
    job.pipeline.input.send(numbered(0..10, 2));
    // Those that create a topic come before a start that would.
    let order = [NEW_LETTERS, NEW_STATE, INPUT, GROUP, OUTPUT, LETTERS];
    for acl in order
        .into_iter()
        .chain([SEE_STATE, READ_STATE, WRITE_STATE, TRANSACTIONS])
    {
        job.assert_needed_to_start(acl);
        assert_eq!(job.pipeline.output.written(), 0);
    }
    job.pipeline.run_to_end();
    assert_eq!(job.pipeline.output.read().len(), 10);
    assert_eq!(job.pipeline.dead_letters.written(), 0);
}

#[test]
fn a_topic_that_the_start_creates_must_be_writable_too() {
    let job = Job::new(&PLAIN);
    job.pipeline.input.send(numbered(0..1, 1));
    job.assert_needed_to_start(LETTERS);
    assert_eq!(job.pipeline.output.written(), 0);
}

#[test]
fn check_names_all_the_missing_acls_at_once() {
    let mut job = Job::new(&[]);
    job.pipeline.use_transactions();
    let missing = [INPUT, GROUP, OUTPUT, NEW_LETTERS, TRANSACTIONS];
    let text = attempt(&job.pipeline, "check").stdout.clone();
    for acl in missing {
        assert_says(&text, &[&job.named(acl[3])]);
        job.allow(acl);
    }
    attempt(&job.pipeline, "check").assert_success();
}

#[test]
fn a_withdrawn_acl_stops_the_pipeline_and_loses_nothing() {
    let job = Job::new(&PLAIN);
    for acl in [INPUT, GROUP, OUTPUT, LETTERS] {
        job.assert_needed_to_go_on(acl);
    }
    job.pipeline.run_to_end();
    assert_eq!(job.pipeline.dead_letters.read().len(), 1);
    let mut outputs = job.pipeline.output.texts();
    outputs.dedup();
    assert_eq!(outputs, ["0", "1", "2", "3", "4", "5", "6"]);
}

#[test]
fn a_withdrawn_acl_stops_a_stateful_pipeline_and_its_counts_stay_exact() {
    let job = Job::stateful();
    for acl in [OUTPUT, WRITE_STATE, INPUT, GROUP, TRANSACTIONS] {
        job.assert_needed_to_go_on(acl);
    }
    let pipeline = &job.pipeline;
    pipeline.run_to_end();
    let changelog = pipeline.changelog_of(&pipeline.input);
    let miscounts = wasmill_e2e::miscounts(&pipeline.input, &pipeline.output, &changelog);
    assert_eq!(miscounts, [""; 0]);
}
