//! Batch handlers and their cumulative acknowledgement.

use std::time::Duration;

use wasmill_record::Output;
use wasmill_sandbox::FailureKind::{Memory, Quota, Reject, Retry, Timeout, Trap};
use wasmill_sandbox::{End, Finish, Handler, Stop};

use crate::support::*;

async fn batch(handler: &Handler, orders: &[&str]) -> Finish {
    let never = |_| panic!("a batch was said to be waiting");
    handler.run(run_of(orders), &Stop::default(), never).await
}

#[tokio::test]
async fn a_batch_is_one_call_with_outputs_kept_by_record_however_long_it_waits() {
    let puppet = handler("batch-puppet", |_| {}).await;
    let finish = batch(&puppet, &["sleep=50", "emit=2", "skip", "batch"]).await;
    assert!(finish.waited);
    let done = completed(finish);
    assert_eq!(done[0][..], [Output::default()]);
    assert_eq!((done[1].len(), done[2].len()), (2, 0));
    assert_eq!(replacement(&done[3]), "[0,1,2,3]");
}

#[tokio::test]
async fn only_the_acknowledged_prefix_is_done() {
    let puppet = handler("batch-puppet", |_| {}).await;
    let done = completed(batch(&puppet, &["", "", "defer", ""]).await);
    assert_eq!(done.len(), 2);
    for (order, kind) in [("retry", Retry), ("reject", Reject)] {
        let finish = batch(&puppet, &["", order, ""]).await;
        failed(&finish, kind, order);
        assert_eq!(finish.done.len(), 1);
    }
}

#[tokio::test]
async fn a_trap_or_limit_fails_the_whole_batch_unless_its_record_stands_alone() {
    for (order, kind) in [
        ("trap", Trap),
        ("spin", Timeout),
        ("hog", Memory),
        ("emit=1000000", Quota),
    ] {
        let puppet = handler("batch-puppet", |s| {
            if kind == Timeout {
                s.limits.timeout = Duration::from_millis(200);
            }
        })
        .await;
        let finish = batch(&puppet, &["", order]).await;
        let whole = matches!(&finish.end, End::BatchFailed(failure) if failure.kind == kind);
        assert!(whole && finish.done.is_empty(), "{finish:?}");
        failed(&batch(&puppet, &[order]).await, kind, "");
    }
}
