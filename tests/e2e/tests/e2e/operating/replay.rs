//! `wasmill dead-letters replay`.

use wasmill_e2e::{Pipeline, Record, Run, Signal, now_ms, obeying, wait_until};

use super::{assert_says, attempt, command, objects, said};

/// Runs the records, and then mends the handler.
fn after_failures(mut pipeline: Pipeline, records: impl IntoIterator<Item = Record>) -> Pipeline {
    pipeline.input.send(records);
    pipeline.run_to_end();
    pipeline.set("config.obey", "false");
    pipeline
}

fn replays_once_and_leaves_the_input_alone(pipeline: Pipeline) {
    let failing = [
        obeying(0, "a", "reject").at(77),
        obeying(1, "a", "reject"),
        obeying(2, "b", ""),
    ];
    let pipeline = after_failures(pipeline, failing);
    let commit = pipeline.committed(0);

    let text = said(&pipeline, "dead-letters replay --dry-run");
    assert_says(&text, &["2 to replay, of which 0 may be overtaken"]);
    assert_eq!(pipeline.output.texts(), ["2"]);
    assert_says(
        &said(&pipeline, "dead-letters replay"),
        &["2 replayed, with 2 output(s)"],
    );
    assert_says(
        &said(&pipeline, "dead-letters replay"),
        &["0 replayed,", "2 replayed before"],
    );

    assert_eq!(pipeline.output.texts(), ["2", "0", "1"]);
    assert_eq!(
        pipeline.output.read()[1].record,
        pipeline.input.read()[0].record
    );
    assert_eq!(
        (pipeline.input.written(), pipeline.committed(0)),
        (3, commit)
    );
    assert_eq!(objects(&pipeline, "dead-letters list").len(), 0);
    assert_eq!(
        objects(&pipeline, "dead-letters list --all")[1]["replayed"],
        true
    );
}

#[test]
fn a_replay_runs_each_letter_once_in_key_order_and_leaves_the_input_alone() {
    replays_once_and_leaves_the_input_alone(Pipeline::new(1));
}

#[test]
fn so_does_a_replay_under_exactly_once() {
    let mut pipeline = Pipeline::new(1);
    pipeline.use_transactions();
    replays_once_and_leaves_the_input_alone(pipeline);
}

#[test]
fn a_letter_that_a_later_record_may_have_overtaken_takes_a_flag() {
    let keyless = Record::keyless("4").with_header("do", "reject");
    let rejected = |n, key| obeying(n, key, "reject");
    let records = [
        rejected(0, "gone"),
        rejected(1, "a"),
        rejected(2, "b"),
        obeying(3, "a", ""),
        keyless,
    ];
    let pipeline = after_failures(Pipeline::new(1), records);
    pipeline.input.delete_before(0, 1);

    attempt(&pipeline, "dead-letters replay").assert_error(&["2 of 4", "--overtaken"]);
    let text = said(&pipeline, "dead-letters replay --dry-run");
    assert_says(
        &text,
        &["\"a\": overtaken by offset 3", "\"gone\": maybe overtaken"],
    );
    assert_eq!(pipeline.output.texts(), ["3"]);
    said(&pipeline, "dead-letters replay --overtaken skip");
    assert_eq!(pipeline.output.texts(), ["3", "2", "4"]);
    said(&pipeline, "dead-letters replay --overtaken replay --key a");
    assert_eq!(pipeline.output.texts(), ["3", "2", "4", "1"]);
}

#[test]
fn a_letter_that_fails_again_ten_times_with_a_huge_error_does_not_grow() {
    let mut pipeline = Pipeline::new(1);
    pipeline.use_guest("probe");
    pipeline
        .input
        .send([Record::new("k", "shout").with_header("own", "1")]);
    pipeline.run_to_end();
    for _ in 0..10 {
        attempt(&pipeline, "dead-letters replay").assert_error(&["1 failed again"]);
    }

    let letters = pipeline.dead_letters.read();
    assert_eq!(letters.len(), 11);
    let names =
        |record: &Record| Vec::from_iter(record.headers.iter().map(|(name, _)| name.clone()));
    for (letter, attempts) in letters.iter().zip(1..) {
        assert_eq!(names(letter), names(&letters[0]));
        assert!((4096..=8192).contains(&letter.header("wasmill.error").unwrap().len()));
        assert_eq!(
            letter.header("wasmill.attempts"),
            Some(&*attempts.to_string())
        );
        assert_eq!(letter.header("wasmill.topic"), Some(&*pipeline.input.name));
        assert_eq!(letter.header("wasmill.offset"), Some("0"));
    }
    let left = objects(&pipeline, "dead-letters list");
    assert_eq!((left.len(), &left[0]["id"]), (1, &"10".into()));
}

#[test]
fn a_replay_into_an_outage_stops_and_leaves_the_rest() {
    let records = (0..30).map(|n| obeying(n, &n.to_string(), "reject"));
    let mut pipeline = after_failures(Pipeline::new(1), records);
    pipeline.set("config.fail-until", i64::MAX.to_string());
    attempt(&pipeline, "dead-letters replay").assert_error(&["20 letters in a row"]);
    assert_eq!(pipeline.dead_letters.written(), 50);
    said(pipeline.unset("config.fail-until"), "dead-letters replay");
    assert_eq!(pipeline.output.texts().len(), 30);
}

#[test]
fn under_exactly_once_a_second_replay_fences_the_first_and_no_output_appears_twice() {
    let mut pipeline = Pipeline::new(1);
    pipeline.use_transactions();
    let records = (0..60).map(|n| obeying(n, &n.to_string(), "reject"));
    let mut pipeline = after_failures(pipeline, records);
    let first = Run::start(&mut command(
        pipeline.set("config.sleep", "200"),
        "dead-letters replay",
    ));
    first.wait_until("its first lot", || pipeline.output.written() > 0);
    // So that it is still at work, however long the second takes to start.
    first.signal(Signal::Stop);

    pipeline.unset("config.sleep");
    wait_until("the second replay", || {
        attempt(&pipeline, "dead-letters replay").code == Some(0)
    });
    first.signal(Signal::Cont);
    first.wait().assert_error(&["the replay stopped"]);
    assert_eq!(pipeline.output.texts(), pipeline.input.texts());
}

#[test]
fn a_pipeline_with_state_replays_through_its_input_and_counts_each_record_once() {
    let mut pipeline = Pipeline::new(2);
    pipeline.use_counter();
    // Each key is in both partitions, so in one where no partitioner would put it.
    for partition in [0, 1] {
        let records = [
            obeying(0, "k", ""),
            obeying(1, "k", "reject").at(now_ms() - 9),
        ];
        pipeline.input.send_to(partition, records);
    }
    let pipeline = after_failures(pipeline, []);

    attempt(&pipeline, "dead-letters replay").assert_error(&["--via-input"]);
    for words in ["2 written to the input again", "2 replayed before"] {
        assert_says(
            &said(&pipeline, "dead-letters replay --via-input"),
            &[words],
        );
    }
    pipeline.run_to_end();

    let input = pipeline.input.read();
    for partition in [0, 1] {
        let records = Vec::from_iter(input.iter().filter(|stored| stored.partition == partition));
        assert_eq!(records.len(), 3);
        assert_eq!(records[2].record, records[1].record);
    }
    let mut counts = pipeline.output.texts();
    counts.sort();
    assert_eq!(counts, ["1", "1", "2", "2"]);
}
