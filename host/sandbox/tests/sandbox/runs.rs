//! Runs of per-record handlers: outputs, failures, slow calls and stops.

use std::time::Duration;

use serde_json::json;
use wasmill_record::{Output, Overrides, RecordBuilder, Value};
use wasmill_sandbox::FailureKind::{InvalidOutput, Reject, Retry, Trap};
use wasmill_sandbox::{Call, End, Run, Stop};

use crate::support::*;

#[tokio::test]
async fn each_record_gets_its_own_outputs_in_order() {
    let puppet = handler("puppet", |_| {}).await;
    let done = completed(run(&puppet, &["", "skip", "emit=3", "route=other"]).await);
    let topics = |i: usize| done[i].iter().map(Output::topic).collect::<Vec<_>>();
    assert_eq!(done[0][..], [Output::default()]);
    assert_eq!([1, 2, 3].map(topics), [vec![], vec![0, 0, 0], vec![1]]);
}

#[tokio::test]
async fn null_empty_and_binary_fields_reach_the_guest_distinct() {
    let puppet = handler("puppet", |_| {}).await;
    for (field, hex, timestamp) in [
        (None, None, None),
        (Some(&b""[..]), Some(""), Some(0)),
        (Some(b"\xff\0"), Some("ff00"), Some(i64::MAX)),
    ] {
        let headers = [(&b"do"[..], Some(&b"trap"[..])), (b"do", Some(b"describe"))];
        let record = RecordBuilder::default().build(9, timestamp, field, field, headers);
        let calls = vec![Call { record, attempt: 4 }];
        let done = completed(
            finish(
                &puppet,
                Run {
                    calls,
                    ..run_of(&[])
                },
            )
            .await,
        );
        let seen: serde_json::Value = serde_json::from_str(&replacement(&done[0])).unwrap();
        let sent = json!({
            "topic": "in", "partition": 3, "offset": 9, "attempt": 4,
            "timestamp": timestamp, "key": hex, "value": hex,
        });
        assert_eq!(seen, sent);
    }
}

#[tokio::test]
async fn an_output_sets_topic_key_value_headers_and_timestamp() {
    let probe = handler("probe", |_| {}).await;
    let headers = [(&b"\xff"[..], None), (b"\xff", Some(&b""[..]))];
    let record = RecordBuilder::default().build(0, None, None, Some(b"rewrite other"), headers);
    let calls = vec![Call { record, attempt: 1 }];
    let done = completed(
        finish(
            &probe,
            Run {
                calls,
                ..run_of(&[])
            },
        )
        .await,
    );
    let output = |value, overrides| Output {
        value,
        overrides: Some(Box::new(overrides)),
    };
    let first = Overrides {
        topic: 1,
        key: Some(Some(b"k".into())),
        headers: Some(vec![
            (vec![0xff], None),
            (vec![0xff], Some(vec![])),
            (b"added".into(), Some(b"1".into())),
        ]),
        timestamp: Some(42),
    };
    let second = Overrides {
        key: Some(None),
        headers: Some(vec![]),
        ..Overrides::default()
    };
    let value = Value::Bytes(b"v".into());
    let expected = [output(Value::Tombstone, first), output(value, second)];
    assert_eq!(done[0][..], expected);
}

#[tokio::test]
async fn a_failure_ends_the_run_and_keeps_only_the_outputs_before_it() {
    for (guest, order, kind) in [
        ("puppet", "retry", Retry),
        ("puppet", "reject", Reject),
        ("puppet", "trap", Trap),
        ("plain", "reject", Reject),
        ("plain", "throw", Trap),
        ("plain", "trap", Trap),
    ] {
        let handler = handler(guest, |_| {}).await;
        let finish = run(&handler, &["a", "b", order, "c"]).await;
        failed(&finish, kind, &format!("told to {order}"));
        let counts: Vec<_> = finish.done.iter().map(|outputs| outputs.len()).collect();
        assert_eq!(counts, [1, 1], "{guest} {order}");
        assert_eq!(completed(run(&handler, &["c"]).await)[0].len(), 1);
    }
}

#[tokio::test]
async fn a_trap_has_the_panic_message_its_line_and_a_readable_backtrace() {
    let probe = handler("probe", |_| {}).await;
    let message = failed(&run(&probe, &["panic"]).await, Trap, "").message;
    let parts = ["src/lib.rs:", "told to panic", "\n    at probe::give_up\n"];
    let places = parts.map(|part| message.find(part).expect(&message));
    assert!(places.is_sorted(), "{message}");
}

#[tokio::test]
async fn an_instance_is_kept_after_a_retry_and_replaced_after_a_trap() {
    let probe = handler("probe", |_| {}).await;
    let failure = failed(&run(&probe, &["delay"]).await, Retry, "later");
    assert_eq!(failure.retry_after, Some(Duration::from_secs(7)));
    assert_eq!(ask(&probe, "calls").await, "2");
    for (command, words) in [
        ("exit", "exited with status 1"),
        ("recurse", "call stack exhausted"),
        ("bad-index", "record 1 of a call that has 1"),
        ("bad-next", "one outcome for each record"),
    ] {
        failed(&run(&probe, &[command]).await, Trap, words);
        assert_eq!(ask(&probe, "calls").await, "1");
    }
}

#[tokio::test]
async fn an_unlisted_topic_or_a_timestamp_below_one_is_an_invalid_output() {
    let probe = handler("probe", |_| {}).await;
    failed(&run(&probe, &["rewrite x"]).await, InvalidOutput, "\"x\"");
    failed(&run(&probe, &["timestamp 0"]).await, InvalidOutput, "0");
    completed(run(&probe, &["timestamp 1"]).await);
}

#[tokio::test]
async fn in_a_sink_forward_writes_nothing_and_any_other_output_is_invalid() {
    let puppet = handler("puppet", |s| s.output_topics.clear()).await;
    assert!(completed(run(&puppet, &[""]).await)[0].is_empty());
    for order in ["emit=1", "big=1"] {
        failed(&run(&puppet, &[order]).await, InvalidOutput, "no output");
    }
}

#[tokio::test]
async fn a_slow_call_gives_back_the_records_before_it_and_ends_the_run() {
    let probe = handler("probe", |_| {}).await;
    for (command, on_io) in [("sleep 50", true), ("compute 3000", false)] {
        // A busy machine may end the run before it reaches the slow call.
        let mut run = run_of(&["calls", "calls", command, "calls"]);
        loop {
            let (stop, mut told) = (Stop::default(), None);
            let finish = probe.run(run.clone(), &stop, |w| told = Some(w)).await;
            let before = told.as_ref().map_or(0, |waiting| waiting.done.len());
            run.calls.drain(..before + finish.done.len());
            if run.calls.len() < 2 {
                assert_eq!(run.calls.len(), 1, "the record behind it was run");
                assert_eq!(told.unwrap().computing, !on_io);
                assert_eq!(finish.waited, on_io);
                assert_eq!(completed(finish).len(), 1);
                break;
            }
        }
    }
}

#[tokio::test]
async fn a_long_or_bulky_run_ends_early() {
    for (guest, order, most) in [("probe", "compute 1", 9_999), ("puppet", "big=300000", 4)] {
        let handler = handler(guest, |_| {}).await;
        let (run, stop, mut done) = (run_of(&[order; 10_000]), Stop::default(), 0);
        let finish = handler.run(run, &stop, |w| done = w.done.len()).await;
        done += completed(finish).len();
        assert!((1..=most).contains(&done), "{order}: {done}");
    }
}

#[tokio::test]
async fn a_stop_interrupts_spinning_and_waiting_guests_and_is_no_failure() {
    let puppet = handler("puppet", |s| s.limits.timeout = PATIENCE).await;
    for order in ["spin", "sleep=100000000"] {
        let stop = Stop::default();
        let (tell, told) = tokio::sync::oneshot::channel();
        let running = puppet.run(run_of(&[order]), &stop, |_| tell.send(()).unwrap());
        // The runtime has one thread, so this runs only if the guest yields.
        let stopper = stop.clone();
        tokio::spawn(async move { told.await.map(|()| stopper.trigger()) });
        let finish = running.await;
        assert!(matches!(finish.end, End::Stopped), "{finish:?}");
        assert!(finish.done.is_empty());

        let finish = puppet.run(run_of(&[""]), &stop, drop).await;
        assert!(matches!(finish.end, End::Stopped) && finish.done.is_empty());
        completed(run(&puppet, &[""]).await);
    }
}

#[tokio::test]
async fn the_demo_masks_retries_traps_and_rejects() {
    let demo = handler("mask-orders", |_| {}).await;
    let order = r#"{"who":{"email":"ada@example.com"},"card":"4111 1111 1111 1234"}"#;
    let masked = r#"{"who":{"email":"a***@example.com"},"card":"**** 1234"}"#;
    assert_eq!(ask(&demo, order).await, masked);
    for (order, kind, words) in [
        (r#"{"payment":"pending"}"#, Retry, "pending"),
        (r#"{"items":[]}"#, Trap, "index out of bounds"),
        ("<order/>", Reject, "JSON"),
    ] {
        failed(&run(&demo, &[order]).await, kind, words);
    }
}
