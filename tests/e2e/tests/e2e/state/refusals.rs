//! What would give wrong answers in silence, and is refused with its reason.

use serde_json::json;
use wasmill_e2e::{Record, count_entry, numbered};

use super::{COMPACT, Counter};

#[test]
fn a_manifest_that_would_miscount_is_refused() {
    let mut counter = Counter::new(1);
    let (input, output) = (counter.input.name.clone(), counter.output.name.clone());
    for (key, value, reason) in [
        ("processing.guarantee", json!("at-least-once"), "twice"),
        ("processing.ordering", json!("none"), "lose an update"),
        ("input.topics", json!([input, "another"]), "per-topic"),
        ("input.topics", json!(["^orders"]), "per-topic"),
        ("input.group", json!("my group"), "changelog-prefix"),
        ("output.topics", json!([counter.changelog.name]), "hold"),
    ] {
        counter.set(key, value).try_to_end().assert_error(&[reason]);
        counter.unset(key).set("input.topics", [&*input]);
        counter.set("output.topics", [&*output]);
    }
    counter.unset("allow.state").set("state.per-topic", true);
    counter.try_to_end().assert_error(&["no effect"]);
    assert!(!counter.changelog.exists());
}

#[test]
fn a_record_with_no_key_is_a_dead_letter_at_once() {
    let counter = Counter::new(1);
    (counter.input).send([Record::keyless("0"), Record::new("", "1")]);
    counter.run_to_end();
    let letter = &counter.dead_letters.read()[0];
    assert_eq!(letter.header("wasmill.attempts"), Some("1"));
    assert!(letter.header("wasmill.error").unwrap().contains("no key"));
    assert_eq!(counter.output.texts(), ["1"]);
}

#[test]
fn a_changed_partition_count_is_refused_while_running_and_at_every_start() {
    let counter = Counter::new(1);
    counter.input.send(numbered(0..10, 10));
    let run = counter.start();
    run.wait_until("the counts", || run.done() == 10);
    counter.input.grow_to(2);
    let reason = ["partition count", "is 2", "is for 1"];
    counter.input.send_to(0, numbered(0..1, 1));
    run.wait().assert_error(&reason);
    assert_eq!(counter.committed_offset(0), Some(10));
    counter.try_to_end().assert_error(&reason);
    // That would part keys from their state just the same.
    counter.changelog.grow_to(2);
    counter.try_to_end().assert_error(&reason);
}

#[test]
fn a_changelog_that_would_lose_state_or_refuse_it_is_refused() {
    let counter = Counter::new(1);
    counter.create_changelog(1, &[("cleanup.policy", "compact,delete")]);
    counter.try_to_end().assert_error(&["would delete state"]);
    (counter.changelog).configure(&[COMPACT[0], ("max.message.bytes", "1000")]);
    counter.try_to_end().assert_error(&["max.message.bytes"]);
}

#[test]
fn state_whose_group_has_lost_its_commits_is_not_counted_into_again() {
    let mut counter = Counter::new(1);
    counter.create_changelog(1, COMPACT);
    counter.input.send(numbered(0..5, 1));
    counter.changelog.send([count_entry("key-0", 5, 1)]);
    // A refusal must leave no commit behind, which would let the next start through.
    for start in ["earliest", "2020-01-01T00:00:00Z", "earliest"] {
        counter.set("input.start", start);
        counter.try_to_end().assert_error(&["has no commit"]);
    }
    assert_eq!(counter.output.written(), 0);
}
