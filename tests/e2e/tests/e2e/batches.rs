//! What a batch handler is given, and what its answer means.

use std::collections::BTreeSet;

use wasmill_e2e::{Pipeline, Record, numbered, obeying};

fn batching(partitions: i32) -> Pipeline {
    let mut pipeline = Pipeline::new(partitions);
    pipeline
        .use_guest("batch-puppet")
        .set("retry.backoff", "10ms");
    pipeline
}

/// Its output keeps the key, and lists the offsets of its batch.
fn reporting(key: impl ToString) -> Record {
    Record::new(key.to_string(), vec![b'.'; 1000]).with_header("do", "batch")
}

/// The batches that reporting records were in.
fn batches(pipeline: &Pipeline) -> BTreeSet<Vec<i64>> {
    let texts = pipeline.output.texts();
    (texts.iter().filter(|text| text.starts_with('[')))
        .map(|text| serde_json::from_str(text).unwrap())
        .collect()
}

#[test]
fn a_batch_is_of_one_partition_in_offset_order_and_bounded_by_count() {
    let mut pipeline = batching(3);
    // Each partition's offsets are its own, so a batch that mixed them would show.
    for partition in 0..3 {
        let start = 100 * i64::from(partition);
        pipeline
            .input
            .send_to(partition, numbered(0..start as u64, 1));
        pipeline.input.delete_before(partition, start);
        let records = (0..40).map(|n| reporting(format!("{partition}-{}", n % 7)));
        pipeline.input.send_to(partition, records);
    }
    pipeline
        .set("processing.batch-records", 10)
        .set("processing.batch-wait", "2s")
        .run_to_end();

    let batches = batches(&pipeline);
    for batch in &batches {
        assert!(
            batch.is_sorted() && batch[0] / 100 == batch[batch.len() - 1] / 100,
            "{batch:?}"
        );
    }
    assert_eq!(batches.iter().map(Vec::len).max(), Some(10));
    let mut offsets: Vec<_> = batches.into_iter().flatten().collect();
    offsets.sort_unstable();
    assert_eq!(
        offsets,
        (0..40).chain(100..140).chain(200..240).collect::<Vec<_>>()
    );
}

#[test]
fn a_batch_is_bounded_by_bytes_and_a_larger_record_goes_alone() {
    let mut pipeline = batching(1);
    let large = Record::new("large", vec![b'.'; 20_000]).with_header("do", "batch");
    pipeline.input.send((0..30).map(reporting).chain([large]));
    pipeline.set("processing.batch-bytes", "5500B").run_to_end();
    let batches = batches(&pipeline);
    let longest = batches.iter().map(Vec::len).max().unwrap();
    assert!((2..=5).contains(&longest), "{batches:?}");
    assert!(batches.contains(&vec![30]), "{batches:?}");
    assert_eq!(pipeline.output.written(), 31);
}

#[test]
fn a_batch_gathers_records_until_it_is_full_or_has_waited() {
    let mut pipeline = batching(1);
    pipeline.set("processing.batch-records", 3);
    let run = pipeline.set("processing.batch-wait", "1h").start();
    let mut buffered = 0;
    for key in 0..2 {
        pipeline.input.send([reporting(key)]);
        buffered = run.wait_for("the record to be fetched", || {
            run.status()["buffered_bytes"]
                .as_u64()
                .filter(|&now| now > buffered)
        });
    }
    pipeline.input.send([reporting(2)]);
    run.wait_until("the full batch", || pipeline.caught_up());
    run.stop();

    pipeline.input.send([reporting(3)]);
    let run = pipeline.set("processing.batch-wait", "100ms").start();
    run.wait_until("the short batch", || pipeline.caught_up());
    run.stop();
    assert_eq!(batches(&pipeline), [vec![0, 1, 2], vec![3]].into());
}

#[test]
fn records_after_an_acknowledgement_come_again_at_no_cost() {
    let mut pipeline = batching(1);
    let orders = ["batch", "", "defer", "batch", "describe"];
    pipeline
        .input
        .send((0..).zip(orders).map(|(n, order)| obeying(n, "k", order)));
    pipeline
        .set("processing.batch-records", 5)
        .set("processing.batch-wait", "2s")
        .run_to_end();
    let texts = pipeline.output.texts();
    assert_eq!(texts[..4], ["[0,1,2,3,4]", "1", "2", "[2,3,4]"]);
    assert!(
        texts.len() == 5 && texts[4].contains(r#""attempt":1"#),
        "{texts:?}"
    );
}

#[test]
fn a_key_stays_in_order_across_batches_that_wait_stop_short_and_retry() {
    let mut pipeline = batching(2);
    let order = |n| match n % 97 {
        13 => "fail=2",
        31 | 32 => "defer",
        59 => "sleep=20",
        _ => "",
    };
    let records = (0..2000).map(|n| obeying(n, &format!("key-{}", n * n % 23), order(n)));
    pipeline.input.send(records);
    pipeline.set("processing.batch-records", 16).run_to_end();
    pipeline.history().assert_promises_kept();
    assert_eq!(pipeline.output.written(), 2000);
}

#[test]
fn after_a_trap_only_the_bad_record_spends_attempts() {
    let mut pipeline = batching(1);
    let order = |n| if n == 41 { "trap" } else { "describe" };
    pipeline
        .input
        .send((0..100).map(|n| obeying(n, &format!("key-{}", n % 10), order(n))));
    pipeline
        .set("retry.attempts", 2)
        .set("processing.batch-records", 64)
        .run_to_end();

    let [letter] = pipeline
        .dead_letters
        .read()
        .try_into()
        .expect("one dead letter");
    let facts =
        ["offset", "cause", "attempts"].map(|name| letter.header(&format!("wasmill.{name}")));
    assert_eq!(facts, [Some("41"), Some("trap"), Some("2")]);
    let texts = pipeline.output.texts();
    assert_eq!(texts.len(), 99);
    assert_eq!(
        texts.iter().find(|text| !text.contains(r#""attempt":1,"#)),
        None
    );
}
