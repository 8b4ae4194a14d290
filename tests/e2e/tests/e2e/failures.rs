//! A record that the handler cannot process.

use std::thread::available_parallelism;

use wasmill_e2e::{Kafka, Pipeline, Stored, now_ms, numbered, obeying};

fn impatient() -> Pipeline {
    let mut pipeline = Pipeline::new(1);
    pipeline
        .set("retry.attempts", 2)
        .set("retry.backoff", "10ms");
    pipeline
}

/// Runs a record with this order between two good ones of its key, and returns its dead letter.
fn lone_dead_letter(pipeline: &Pipeline, order: &str) -> Stored {
    pipeline.input.send([
        obeying(0, "k", ""),
        obeying(1, "k", order),
        obeying(2, "k", ""),
    ]);
    pipeline.run_to_end();
    assert_eq!(pipeline.output.texts(), ["0", "2"]);
    pipeline.history().assert_promises_kept();
    assert!(pipeline.caught_up());
    let [letter] = pipeline
        .dead_letters
        .read()
        .try_into()
        .expect("one dead letter");
    letter
}

#[track_caller]
fn assert_cause(letter: &Stored, cause: &str, attempts: &str) {
    let found = (
        letter.header("wasmill.cause"),
        letter.header("wasmill.attempts"),
    );
    assert_eq!(found, (Some(cause), Some(attempts)), "{letter:?}");
}

#[test]
fn a_trap_gives_one_dead_letter_that_says_where_it_came_from() {
    let (pipeline, start) = (impatient(), now_ms());
    let letter = lone_dead_letter(&pipeline, "trap");
    assert_cause(&letter, "trap", "2");
    assert_eq!(letter.header("wasmill.topic"), Some(&*pipeline.input.name));
    assert_eq!(letter.header("wasmill.partition"), Some("0"));
    assert_eq!(letter.header("wasmill.offset"), Some("1"));
    assert!(
        letter.header("wasmill.error").unwrap().contains("panicked"),
        "{letter:?}"
    );
    assert!(!letter.header("wasmill.component").unwrap().is_empty());
    assert!(letter.timestamp >= Some(start));
}

#[test]
fn a_spin_gives_one_dead_letter() {
    let letter = lone_dead_letter(impatient().set("limits.timeout", "1s"), "spin");
    assert_cause(&letter, "timeout", "2");
}

#[test]
fn an_endless_sleep_gives_one_dead_letter() {
    let letter = lone_dead_letter(impatient().set("limits.timeout", "1s"), "sleep=3600000");
    assert_cause(&letter, "timeout", "2");
}

#[test]
fn a_memory_hog_gives_one_dead_letter() {
    let letter = lone_dead_letter(impatient().set("limits.memory", "16MiB"), "hog");
    assert_cause(&letter, "memory", "2");
}

#[test]
fn a_rejection_gives_one_dead_letter_at_once() {
    assert_cause(&lone_dead_letter(&impatient(), "reject"), "reject", "1");
}

#[test]
fn exhausted_retries_give_one_dead_letter() {
    let letter = lone_dead_letter(impatient().set("retry.attempts", 4), "retry");
    assert_cause(&letter, "retry", "4");
}

#[test]
fn output_over_the_limit_gives_one_dead_letter() {
    let letter = lone_dead_letter(impatient().set("limits.output", "64KiB"), "big=100000");
    assert_cause(&letter, "quota", "2");
}

#[test]
fn a_topic_that_is_not_in_the_manifest_is_the_guests_error() {
    let mut pipeline = impatient();
    let forbidden = pipeline.add_topic("forbidden", 1, &[]);
    let letter = lone_dead_letter(&pipeline, &format!("route={}", forbidden.name));
    assert_eq!(letter.header("wasmill.cause"), Some("invalid-output"));
    assert!(
        letter
            .header("wasmill.error")
            .unwrap()
            .contains(&forbidden.name),
        "{letter:?}"
    );
    assert_eq!(forbidden.written(), 0);
}

#[test]
fn an_output_too_large_for_its_topic_gives_one_dead_letter() {
    let pipeline = impatient();
    pipeline.output.configure(&[("max.message.bytes", "2000")]);
    let letter = lone_dead_letter(&pipeline, "big=500000");
    assert_eq!(letter.header("wasmill.cause"), Some("refused"));
}

#[test]
fn an_output_that_the_broker_refuses_is_told_apart_from_its_batch() {
    let pipeline = impatient();
    pipeline
        .output
        .configure(&[("message.timestamp.before.max.ms", "3600000")]);
    let records = numbered(0..100, 5).enumerate();
    pipeline
        .input
        .send(records.map(|(n, record)| if n == 50 { record.at(1) } else { record }));
    pipeline.run_to_end();
    assert_eq!(pipeline.dead_letters.texts(), ["50"]);
    let mut history = pipeline.history();
    history.inputs[50].may_fail = true;
    history.assert_promises_kept();
}

#[test]
fn a_record_that_succeeds_on_a_later_attempt_keeps_its_place() {
    let mut pipeline = impatient();
    pipeline.set("retry.attempts", 4);
    pipeline
        .input
        .send([obeying(0, "k", "fail=3"), obeying(1, "k", "")]);
    pipeline.run_to_end();
    assert_eq!(pipeline.output.texts(), ["0", "1"]);
    assert_eq!(pipeline.dead_letters.written(), 0);
}

#[test]
fn block_key_stops_the_key_alone_and_the_end_is_not_reached() {
    let mut pipeline = impatient();
    pipeline.set("retry.on-failure", "block-key");
    pipeline.input.send([
        obeying(0, "a", "trap"),
        obeying(1, "a", ""),
        obeying(2, "b", ""),
    ]);
    pipeline.try_to_end().assert_error(&["blocked"]);
    assert_eq!(pipeline.output.texts(), ["2"]);
    assert_eq!(pipeline.dead_letters.written(), 0);
    assert_eq!(pipeline.committed_offset(0), Some(0));

    pipeline.set("config.obey", "false").run_to_end();
    assert_eq!(pipeline.output.texts(), ["2", "0", "1"]);
}

#[test]
fn stop_ends_the_pipeline_with_the_record_unfinished() {
    let mut pipeline = impatient();
    pipeline.set("retry.on-failure", "stop");
    pipeline.input.send([
        obeying(0, "a", ""),
        obeying(1, "a", "reject"),
        obeying(2, "a", ""),
    ]);
    pipeline
        .start()
        .wait()
        .assert_error(&[&pipeline.input.name, "offset 1"]);
    assert_eq!(pipeline.output.texts(), ["0"]);
    assert_eq!(pipeline.dead_letters.written(), 0);
    assert_eq!(pipeline.committed_offset(0), Some(1));
}

#[test]
fn guests_that_spin_on_every_core_time_out_and_the_host_stays_in_its_group() {
    let spinners = 2 * available_parallelism().unwrap().get() as u64;
    let mut pipeline = Pipeline::new(1);
    pipeline
        .expire_members_quickly()
        .set("kafka.max.poll.interval.ms", "4000");
    pipeline
        .set("limits.timeout", "1s")
        .set("processing.drain", "1s");
    pipeline
        .set("retry.attempts", 1)
        .set("retry.hold-after", "never");
    let run = pipeline.start();
    run.wait_for_log("partitions granted");

    let sent = now_ms();
    let order = |n| if n == 0 { "sleep=3600000" } else { "spin" };
    pipeline
        .input
        .send((0..=spinners).map(|n| obeying(n, &n.to_string(), order(n))));
    run.wait_until("every call to end", || pipeline.caught_up());
    let letters = pipeline.dead_letters.read();
    assert_eq!(letters.len() as u64, spinners + 1);
    for letter in letters {
        assert_cause(&letter, "timeout", "1");
        // Never early, and well short of the default limit even on a crowded machine.
        let took = letter.timestamp.unwrap() - sent;
        assert!(
            (1_000..15_000).contains(&took),
            "a call ended after {took} ms"
        );
    }
    assert_eq!(run.metric("wasmill_rebalances_total"), 1);
    run.stop();
}

#[test]
fn the_dead_letter_topic_is_created_to_keep_what_it_is_given() {
    let pipeline = Pipeline::on(&Kafka::shared(), 1, &[("max.message.bytes", "2000000")]);
    lone_dead_letter(&pipeline, "reject");
    let number = |name| pipeline.dead_letters.setting(name).parse::<i64>().unwrap();
    assert_eq!(pipeline.dead_letters.setting("cleanup.policy"), "delete");
    let retention = number("retention.ms");
    assert!(
        retention == -1 || retention >= 30 * 24 * 3_600_000,
        "retention.ms is {retention}"
    );
    assert!(number("max.message.bytes") > 2_000_000);
}

#[test]
fn a_refused_dead_letter_blocks_its_key() {
    let mut pipeline = impatient();
    let cramped = pipeline.add_topic("cramped", 1, &[("max.message.bytes", "100")]);
    pipeline.set("output.dead-letters", &*cramped.name);
    pipeline
        .input
        .send([obeying(0, "a", "reject"), obeying(1, "b", "")]);
    pipeline.try_to_end().assert_error(&["blocked"]);
    assert_eq!(pipeline.output.texts(), ["1"]);
    assert_eq!(pipeline.committed_offset(0), Some(0));
}
