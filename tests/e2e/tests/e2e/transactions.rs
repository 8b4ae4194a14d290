//! Exactly-once, as a reader of committed records sees it.

use std::collections::VecDeque;

use wasmill_e2e::{
    Api, Cluster, Event, Fault, Kafka, Pipeline, Protocol, Proxy, Record, Run, Signal, numbered,
    obeying, on_each_protocol,
};

use crate::rebalances::await_settled;
use crate::stops::FOREVER;

on_each_protocol!(records_that_finish_out_of_order_appear_once_through_revokes_and_kills);

/// A pipeline on which a single spent attempt makes a dead letter.
fn transactional(mut pipeline: Pipeline) -> Pipeline {
    pipeline
        .use_transactions()
        .set("retry.attempts", 1)
        .set("retry.hold-after", "never");
    pipeline
}

fn behind_proxy() -> (Pipeline, Proxy) {
    let mut pipeline = transactional(Pipeline::new(1));
    let proxy = Proxy::to(&pipeline.kafka);
    pipeline
        .use_protocol(Protocol::Cooperative, 2)
        .set("kafka.bootstrap.servers", proxy.bootstrap());
    (pipeline, proxy)
}

/// Starts a member, and sees record 0 through it.
fn start_warm(pipeline: &Pipeline) -> Run {
    let member = pipeline.start();
    pipeline.input.send(numbered(0..1, 1));
    member.wait_until("the first commit", || member.done() == 1);
    member
}

/// Waits for the end of the input, and holds the topics against the promises.
#[track_caller]
fn assert_each_once(pipeline: &Pipeline, member: &Run) {
    member.wait_until("the end of the input", || pipeline.caught_up());
    pipeline.history().assert_promises_kept();
}

/// Of an EndTxn, after the correlation id and the throttle time.
fn error_code(reply: &[u8]) -> i16 {
    i16::from_be_bytes([reply[8], reply[9]])
}

fn records_that_finish_out_of_order_appear_once_through_revokes_and_kills(protocol: Protocol) {
    let mut pipeline = transactional(Pipeline::new(4));
    pipeline
        .use_protocol(protocol, 2)
        .set("processing.drain", "100ms")
        .set("kafka.transaction.timeout.ms", "2000");
    let mut members: VecDeque<_> = (0..2).map(|_| pipeline.start()).collect();
    let record = |n: u64| {
        let order = match n % 40 {
            7 => "reject".into(),
            0 | 1 => "sleep=600".into(),
            _ => format!("sleep={}", n * 7 % 90),
        };
        obeying(n, &format!("key-{}", n % 37), &order)
    };
    pipeline.observing(|| {
        for round in 0..6 {
            await_settled(&pipeline, &members);
            let victim = members.pop_front().unwrap();
            let done = victim.done();
            pipeline
                .input
                .send((0..200).map(|n| record(200 * round + n)));
            victim.wait_until("work under way", || victim.done() > done);
            members.push_back(pipeline.start());
            match round % 3 {
                0 => victim.kill(),
                _ => drop(victim.stop()),
            }
        }
    });

    members[0].wait_until("the end of the input", || pipeline.caught_up());
    let history = pipeline.history();
    history.assert_promises_kept();
    let has_map = |event: &Event| matches!(event, Event::Committed(c) if !c.done.is_empty());
    assert!(history.events.iter().any(has_map));
    assert_eq!(pipeline.dead_letters.read().len(), 30);
}

#[test]
fn a_slow_call_holds_up_no_commit() {
    let mut pipeline = transactional(Pipeline::new(1));
    pipeline
        .set("limits.timeout", "1h")
        .set("processing.drain", "0s");
    let records = [obeying(0, "a", FOREVER), obeying(1, "b", "")];
    pipeline.input.send(records);
    let member = pipeline.start();
    member.wait_until("the other key", || pipeline.output.texts() == ["1"]);
    member.stop();

    pipeline.set("config.obey", "false").run_to_end();
    pipeline.output.await_stable();
    assert_eq!(pipeline.output.texts(), ["1", "0"]);
}

#[test]
fn none_of_a_calls_outputs_appears_if_one_is_too_large() {
    // A limit that is lowered later is known only to the broker, which refuses whole batches.
    for is_known in [true, false] {
        let pipeline = transactional(Pipeline::new(1));
        let lower_limit = || (pipeline.output).configure(&[("max.message.bytes", "50000")]);
        is_known.then(lower_limit);
        let member = start_warm(&pipeline);
        lower_limit();
        let record = |n| {
            let order = if n == 50 { "sandwich=100000" } else { "" };
            obeying(n, &format!("key-{}", n % 5), order)
        };
        pipeline.input.send((1..100).map(record));

        assert_each_once(&pipeline, &member);
        let letters = pipeline.dead_letters.read();
        let said = |name| letters[0].header(name);
        assert_eq!((letters.len(), letters[0].text()), (1, Some("50")));
        assert_eq!(said("wasmill.cause"), Some("refused"));
        assert_eq!(said("wasmill.attempts"), Some("1"));
        let aborts = member.metric("wasmill_transaction_aborts_total");
        assert_eq!(aborts == 0, is_known);
        member.wait_until("each record to count once", || member.done() == 99);
    }
}

#[test]
fn a_record_that_fits_only_compressed_is_forwarded_among_others() {
    let pipeline = transactional(Pipeline::new(1));
    let large = Record::new("large", format!("100{}", " ".repeat(3 << 20)));
    let settings = [
        ("compression.type", "gzip"),
        ("message.max.bytes", "9000000"),
    ];
    pipeline.input.send(numbered(0..50, 5));
    pipeline.input.writer(&settings).send([large]);
    pipeline.input.send(numbered(50..100, 5));
    let exit = pipeline.run_to_end();
    assert!(exit.logs("transaction aborted").is_empty());
    pipeline.history().assert_promises_kept();
}

#[test]
fn a_delayed_commit_request_cannot_end_the_next_transaction() {
    let (pipeline, proxy) = behind_proxy();
    proxy.fail_once(Api::EndTxn, Fault::Hold);
    let member = start_warm(&pipeline);

    // The next transaction now has its output, but not its offset.
    proxy.fail(Api::AddOffsetsToTxn, Fault::Disconnect);
    pipeline.input.send(numbered(1..2, 1));
    member.wait_until("the next commit to begin", || proxy.hits() > 1);
    assert_ne!(error_code(&proxy.release()), 0);

    member.wait_for_log("transaction aborted");
    proxy.heal();
    assert_each_once(&pipeline, &member);
}

#[test]
fn a_commit_whose_reply_is_lost_is_read_back_and_not_done_again() {
    let (mut pipeline, proxy) = behind_proxy();
    pipeline.set("kafka.transaction.timeout.ms", "2000");
    let member = start_warm(&pipeline);
    proxy.fail(Api::EndTxn, Fault::SwallowReply);
    pipeline.input.send(numbered(1..2, 1));
    member.wait_for_log("transaction aborted");
    assert_eq!(pipeline.output.texts(), ["0", "1"]);

    proxy.heal();
    pipeline.input.send(numbered(2..3, 1));
    assert_each_once(&pipeline, &member);
}

#[test]
fn a_commit_that_librdkafka_never_ends_is_given_up_and_its_client_closed() {
    let (mut pipeline, proxy) = behind_proxy();
    pipeline.set("kafka.transaction.timeout.ms", "2000");
    let member = pipeline.start();
    member.wait_until("the stored commits to be read", || {
        !member.partitions().is_empty()
    });
    let threads = member.threads("transactions");
    assert_eq!(threads.len(), usize::from(cfg!(target_os = "linux")));
    // A group's name is followed by the key type 0, which tells it from the transactional id.
    let group = format!("{}\0", pipeline.name);
    proxy.fail_containing(Api::FindCoordinator, &group, Fault::Disconnect);
    pipeline.input.send(numbered(0..5, 1));
    member.wait_for_log("a transaction's commit went unanswered");
    member.wait_for_log("transaction aborted");
    member.wait_until("the call's thread to end", || {
        !threads.iter().any(|thread| thread.exists())
    });

    proxy.heal();
    assert_each_once(&pipeline, &member);
    assert_eq!(member.stop().count("guest errors"), 0);
}

#[test]
fn a_successor_waits_for_the_outcome_of_a_killed_members_commit() {
    let (mut pipeline, proxy) = behind_proxy();
    pipeline.set("kafka.transaction.timeout.ms", "100000");
    let member = start_warm(&pipeline);
    proxy.fail(Api::EndTxn, Fault::Hold);
    pipeline.input.send(numbered(1..2, 1));
    member.wait_until("the commit", || proxy.hits() > 0);
    member.kill();
    proxy.heal();

    let successor = pipeline.start();
    successor.wait_for_log("partitions granted");
    let asked = proxy.seen(Api::OffsetFetch);
    successor.wait_until("it to ask again", || {
        proxy.seen(Api::OffsetFetch) > asked + 1
    });
    assert_eq!(error_code(&proxy.release()), 0);
    pipeline.input.send(numbered(2..3, 1));
    assert_each_once(&pipeline, &successor);
}

#[test]
fn a_member_that_thaws_after_its_successor_has_run_commits_nothing() {
    let (mut pipeline, proxy) = behind_proxy();
    // So that it is the group that fences it, and not the transaction's timeout.
    pipeline.set("kafka.transaction.timeout.ms", "100000");
    let sleeper = start_warm(&pipeline);
    proxy.fail(Api::TxnOffsetCommit, Fault::Disconnect);
    pipeline.input.send(numbered(1..20, 3));
    sleeper.wait_until("the commit to begin", || proxy.hits() > 0);
    sleeper.signal(Signal::Stop);
    proxy.heal();

    let successor = pipeline.start();
    successor.wait_until("the end of the input", || pipeline.caught_up());
    sleeper.signal(Signal::Cont);
    sleeper.wait_for_log("transaction aborted");
    assert_each_once(&pipeline, &successor);
}

#[test]
fn a_record_after_the_transactional_id_has_expired_appears_once_and_costs_no_attempt() {
    let options = Cluster::options()
        .set("transactional.id.expiration.ms", "2000")
        .set(
            "transaction.remove.expired.transaction.cleanup.interval.ms",
            "200",
        );
    let cluster = options.start().unwrap();
    let pipeline = transactional(Pipeline::on(&Kafka::at(&cluster.bootstrap()), 1, &[]));
    let member = start_warm(&pipeline);
    member.wait_until("the id to expire", || {
        !pipeline.kafka.knows_transactional_id(&pipeline.name)
    });

    pipeline.input.send([obeying(1, "k", "describe")]);
    member.wait_until("the end of the input", || pipeline.caught_up());
    pipeline.output.await_stable();
    let texts = pipeline.output.texts();
    assert!(
        texts.len() == 2 && texts[1].contains(r#""attempt":1"#),
        "{texts:?}"
    );
    assert!(member.metric("wasmill_transaction_aborts_total") > 0);
    assert_eq!(member.metric("wasmill_guest_errors_total"), 0);
}

#[test]
fn timeouts_that_cannot_work_are_refused() {
    let mut pipeline = transactional(Pipeline::new(1));
    pipeline.input.send(numbered(0..1, 1));
    pipeline.set("processing.commit-interval", "6s");
    let setting = "transaction.timeout.ms";
    pipeline
        .try_to_end()
        .assert_error(&["commit-interval", setting]);
    pipeline.set("kafka.transaction.timeout.ms", "2000000000");
    pipeline
        .try_to_end()
        .assert_error(&["the broker refuses", setting]);
}
