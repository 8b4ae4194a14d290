//! `wasmill offsets`.

use serde_json::json;
use wasmill_e2e::{Pipeline, Record, numbered};

use super::{assert_says, attempt, blocking, object, said, with_stuck_key};

#[test]
fn a_reset_shows_its_plan_waits_for_the_members_to_go_and_clears_the_map() {
    let mut pipeline = blocking();
    let run = with_stuck_key(&pipeline, "reject");
    let shown = &object(&pipeline, "offsets show")["partitions"][0];
    assert_eq!(
        [&shown["holes"], &shown["done"]],
        [&json!([[5, 7]]), &json!([[7, 100]])]
    );
    assert_says(&said(&pipeline, "offsets show"), &["5-6"]);

    attempt(&pipeline, "offsets reset --to end --yes").assert_error(&["1 live member"]);
    run.stop();
    let before = pipeline.committed(0);
    for (to, offset, repeats, skips) in [("start", 0, 98, 0), ("end", 100, 0, 2), ("6", 6, 93, 1)] {
        let step = &object(&pipeline, &format!("offsets reset --to {to}"))["moves"][0];
        assert_eq!(
            [&step["to"], &step["repeats"], &step["skips"]],
            [offset, repeats, skips]
        );
    }
    attempt(&pipeline, "offsets reset --to 101 --yes").assert_error(&["no offset 101"]);
    attempt(
        &pipeline,
        "offsets reset --to 0 --partition 0 --partition 1 --yes",
    )
    .assert_error(&["no partition 1"]);
    assert_eq!(pipeline.committed(0), before);

    let text = said(&pipeline, "offsets reset --to 90 --yes");
    assert_says(&text, &["no state", "are reset"]);
    pipeline.set("config.obey", "false");
    assert_eq!(pipeline.run_to_end().count("records done"), 10);
}

#[test]
fn a_reset_to_a_time_of_one_partition_leaves_a_new_groups_others_at_their_start() {
    let mut pipeline = Pipeline::new(2);
    pipeline.set("input.start", "latest");
    let at = |n: i64| Record::new("k", n.to_string()).at(1_700_000_000_000 + 1000 * n);
    pipeline.input.send_to(0, (0..5).map(at));
    pipeline.input.send_to(1, numbered(5..9, 2));
    said(
        &pipeline,
        "offsets reset --to 2023-11-14T22:13:23Z --partition 0 --yes",
    );
    pipeline.run_to_end();
    assert_eq!(pipeline.output.texts(), ["3", "4"]);
}

#[test]
fn going_back_under_state_takes_a_flag_and_replay_is_refused() {
    let mut pipeline = Pipeline::new(1);
    let changelog = pipeline.use_counter();
    pipeline.input.send(numbered(0..4, 2));
    pipeline.run_to_end();
    let refused = attempt(&pipeline, "offsets reset --to start --yes");
    assert_says(&refused.stdout, &["State stays as it is", &changelog.name]);
    refused.assert_error(&["a second time", "--keep-state"]);
    said(&pipeline, "offsets reset --to start --yes --keep-state");
    assert_eq!(pipeline.committed_offset(0), Some(0));
    attempt(&pipeline, "dead-letters replay").assert_error(&["with state cannot replay"]);
}
