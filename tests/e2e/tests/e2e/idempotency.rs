//! The key by which a server can recognise a repeated request.

use std::collections::HashSet;

use wasmill_e2e::{Pipeline, Record, StoredCommit, now_ms, unique};

#[test]
fn a_record_keeps_its_key_when_it_runs_again_and_shares_it_with_no_other_record_or_pipeline() {
    let mut pipeline = Pipeline::new(1);
    let twin = Record::new("k", "idempotency-key").at(now_ms());
    pipeline.input.send([twin.clone(), twin]);
    pipeline.use_guest("probe").run_to_end();
    pipeline.commit(0, &StoredCommit::default());
    pipeline.run_to_end();
    pipeline.set("input.group", unique("other")).run_to_end();

    let keys = pipeline.output.texts();
    assert_eq!(keys.len(), 6);
    assert_eq!(keys[..2], keys[2..4]);
    assert_eq!(keys[2..].iter().collect::<HashSet<_>>().len(), 4);
}
