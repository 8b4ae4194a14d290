//! What a handler can do with state, and what is kept of it.

use std::time::Duration;

use wasmill_record::RecordBuilder;
use wasmill_sandbox::{Call, End, FailureKind, Finish, Handler, MemoryState, Run, Settings};

use crate::support::{completed, failed, finish, handler, replacement};

struct Stateful(Handler, MemoryState);

impl Stateful {
    async fn new(guest: &'static str, adjust: impl FnOnce(&mut Settings)) -> Self {
        let handler = handler(guest, |settings| {
            settings.grants.state = true;
            adjust(settings);
        });
        Self(handler.await, MemoryState::default())
    }

    /// Each record is its key, or `-` for none, and perhaps a space and its `do` header.
    async fn run(&self, records: &[&str]) -> Finish {
        let calls = (0..).zip(records).map(|(offset, text)| {
            let (key, order) = text.split_once(' ').unwrap_or((text, ""));
            let key = (key != "-").then_some(key.as_bytes());
            let headers = [(&b"do"[..], Some(order.as_bytes()))];
            let record = RecordBuilder::default().build(offset, None, key, None, headers);
            Call { record, attempt: 1 }
        });
        let run = Run {
            calls: calls.collect(),
            state: Some(self.1.share()),
            ..Run::default()
        };
        finish(&self.0, run).await
    }

    async fn answers(&self, records: &[&str]) -> Vec<String> {
        let done = completed(self.run(records).await);
        let answered = done.iter().filter(|outputs| !outputs.is_empty());
        answered.map(replacement).collect()
    }
}

#[tokio::test]
async fn a_record_sees_the_writes_of_the_last_one_of_its_key() {
    for guest in ["counter", "batch-counter"] {
        let counter = Stateful::new(guest, |_| {}).await;
        let counts = counter.answers(&["a", "b", "a", "a", "b"]).await;
        assert_eq!(counts, ["1", "1", "2", "3", "2"], "{guest}");
    }
}

#[tokio::test]
async fn an_empty_value_is_not_a_deleted_one() {
    let counter = Stateful::new("counter", |_| {}).await;
    let records = ["a set=x:0", "a get=x", "b get=x", "a delete=x", "a get=x"];
    assert_eq!(counter.answers(&records).await, ["0", "none", "none"]);
    assert_eq!(counter.1.entries(), []);
}

#[tokio::test]
async fn a_call_that_fails_changes_nothing() {
    let timeout = |settings: &mut Settings| settings.limits.timeout = Duration::from_millis(300);
    let counter = Stateful::new("counter", timeout).await;
    for order in ["a retry", "a reject", "a trap", "a spin"] {
        let finish = counter.run(&[order]).await;
        assert!(matches!(finish.end, End::Failed(_)), "{order}");
    }
    assert_eq!(counter.1.entries(), []);
}

#[tokio::test]
async fn only_the_acknowledged_records_of_a_batch_change_state() {
    let counter = Stateful::new("batch-counter", |_| {}).await;
    let finish = counter.run(&["a", "b retry", "c"]).await;
    failed(&finish, FailureKind::Retry, "told to retry");
    let finish = counter.run(&["a", "b", "c trap"]).await;
    assert!(matches!(finish.end, End::BatchFailed(_)));
    assert_eq!(counter.answers(&["a", "b", "c"]).await, ["2", "1", "1"]);
}

#[tokio::test]
async fn a_value_is_gone_once_its_time_to_live_has_passed() {
    let ttl = |settings: &mut Settings| _ = settings.config.insert("ttl".into(), "1000".into());
    let counter = Stateful::new("counter", ttl).await;
    for (millis, count) in [(0, "1"), (999, "2"), (999, "3"), (1000, "1")] {
        counter.1.advance(Duration::from_millis(millis));
        assert_eq!(counter.answers(&["a"]).await, [count]);
    }
}

#[tokio::test]
async fn state_needs_its_grant_and_a_key() {
    let counter = Stateful::new("counter", |settings| settings.grants.state = false).await;
    let finish = counter.run(&["a"]).await;
    failed(&finish, FailureKind::Trap, "`state = true` under [allow]");

    let counter = Stateful::new("counter", |_| {}).await;
    failed(&counter.run(&["-"]).await, FailureKind::Reject, "no key");
    assert_eq!(counter.answers(&[""]).await, ["1"], "an empty key is a key");
}

#[tokio::test]
async fn each_quota_is_named_when_a_write_would_pass_it() {
    let counter = Stateful::new("counter", |_| {}).await;
    let long_name = format!("a set={}:1", "n".repeat(256));
    for (order, words) in [
        ("a set=x:262145", "[limits] state-value"),
        ("a hoard=10000", "[limits] state-key"),
        ("a hoard=0", "10000 values"),
        ("a flood=0", "in one call"),
        (&long_name, "name of a state value"),
    ] {
        failed(&counter.run(&[order]).await, FailureKind::Quota, words);
    }
    assert_eq!(counter.1.entries(), []);
}

#[tokio::test]
async fn full_state_still_takes_writes_that_need_no_more_room() {
    let small = |settings: &mut Settings| settings.limits.state_total_bytes = 150;
    let counter = Stateful::new("counter", small).await;
    let finish = counter.run(&["a set=x:100", "b set=x:100"]).await;
    failed(&finish, FailureKind::Quota, "[limits] state-total");
    counter.1.set(b"c", "over", &[0; 200], None);
    let records = ["a set=x:99", "c delete=over", "a delete=x", "b set=x:100"];
    completed(counter.run(&records).await);
    assert_eq!(counter.1.entries().len(), 1);
}
