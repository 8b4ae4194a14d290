//! What a handler's writes come to.

use serde_json::{Value, json};
use wasmill_e2e::{Record, Signal, count_entry, numbered, obeying};

use super::{COMPACT, Counter};

#[test]
fn the_check_of_counts_finds_a_repeat_a_loss_and_a_wrong_changelog() {
    let counter = Counter::new(1);
    counter.create_changelog(1, COMPACT);
    for (key, counts, stored) in [
        ("exact", &["1", "2"][..], 2),
        ("lost", &["1"], 2),
        ("repeated", &["1", "1"], 2),
        ("stale", &["1", "2"], 1),
    ] {
        (counter.input).send([Record::new(key, ""), Record::new(key, "")]);
        (counter.output).send(counts.iter().map(|count| Record::new(key, *count)));
        counter.changelog.send([count_entry(key, stored, 1)]);
    }
    let wrong = counter.miscounts();
    let keys: Vec<_> = wrong
        .iter()
        .flat_map(|text| text.split(' ').next())
        .collect();
    assert_eq!(keys, ["lost", "repeated", "stale"]);
}

#[test]
fn counts_are_exact_though_calls_wait_and_fail_and_a_key_is_logged_once_for_many_writes() {
    let counter = Counter::new(3);
    let order = |n: u64| ["fail=1", "sleep=20", ""][(n % 499).min(2) as usize];
    let record = |n| obeying(n, &format!("key-{}", n % 13), order(n));
    counter.input.send((0..5000).map(record));
    counter.run_to_end();
    counter.assert_exact();
    assert!(counter.changelog.read().len() < 1000);
    assert_eq!(counter.changelog.setting("cleanup.policy"), "compact");
    assert_eq!(counter.changelog.partitions(), 3);
}

#[test]
fn a_record_that_becomes_a_dead_letter_leaves_no_state_behind() {
    let mut counter = Counter::new(1);
    counter.set("retry.attempts", 1);
    // The last succeeds as a call, and it is its output that cannot be written.
    let orders = [
        "",
        "reject",
        "",
        "trap",
        "",
        "flood=100",
        "",
        "big=2000000",
        "",
    ];
    (counter.input).send((0..).zip(orders).map(|(n, order)| obeying(n, "a", order)));
    counter.run_to_end();
    assert_eq!(counter.output.texts(), ["1", "2", "3", "4", "5"]);
    let letters = counter.dead_letters.read();
    let causes: Vec<_> = letters
        .iter()
        .flat_map(|l| l.header("wasmill.cause"))
        .collect();
    assert_eq!(causes, ["reject", "trap", "quota", "refused"]);
    assert!((letters[2].header("wasmill.error").unwrap()).contains("more state in one call"));
}

#[test]
fn state_follows_a_rebalance_and_survives_a_swap() {
    let mut counter = Counter::new(4);
    counter.install_guest("counter");
    counter.set("kafka.heartbeat.interval.ms", "200");
    let first = counter.start();
    let second = counter.pipeline.with_traffic(500, || {
        first.wait_until("the first counts", || first.done() > 200);
        let second = counter.start();
        second.wait_until("its share of the work", || second.done() > 100);
        std::fs::copy(
            wasmill_e2e::guest("batch-counter"),
            counter.dir().join("handler.wasm"),
        )
        .unwrap();
        second.signal(Signal::Hup);
        second.wait_for_log("swapping");
        first.stop();
        second.wait_until("every partition", || {
            second.logs("state restored").len() >= 4
        });
        let done = second.done();
        second.wait_until("more counts", || second.done() > done + 200);
        second
    });
    second.wait_until("the end of the input", || counter.caught_up());
    second.stop();
    counter.assert_exact();
}

#[test]
fn state_many_times_the_size_of_its_memory_is_exact() {
    let mut counter = Counter::new(2);
    counter.set("state.cache", "1MiB");
    counter.input.send(numbered(0..60_000, 30_000));
    counter.run_to_end();
    counter.assert_exact();
}

#[test]
fn an_expired_value_leaves_the_store_and_the_changelog_with_no_more_input() {
    let mut counter = Counter::new(1);
    counter.set("config.ttl", "300");
    counter.input.send(numbered(0..20, 20));
    let run = counter.start();
    let tombstones = || {
        let entries = counter.changelog.read();
        entries.iter().filter(|entry| entry.value.is_none()).count()
    };
    run.wait_until("the counts", || run.done() == 20);
    run.wait_until("a tombstone for each key", || tombstones() == 20);
    run.stop();

    counter.input.send(numbered(0..1, 20));
    let exit = counter.run_to_end();
    let restored = &exit.logs("state restored")[0];
    assert_eq!(
        (&restored["records"], &restored["bytes"]),
        (&json!(0), &json!(0))
    );
    assert_eq!(counter.output.texts(), ["1"; 21]);
}

#[test]
fn each_topic_of_a_pattern_has_its_own_state_and_no_changelog_is_taken_for_an_input() {
    let mut counter = Counter::new(1);
    let pattern = format!("^{}[.].*", counter.name);
    counter
        .set("input.topics", [pattern])
        .set("state.per-topic", true)
        .set("kafka.topic.metadata.refresh.interval.ms", "200");
    counter.input.send(numbered(0..2, 1));
    let run = counter.start();
    run.wait_until("the first topic's counts", || run.done() == 2);
    let later = counter.add_input("later", 2);
    later.send(numbered(0..3, 1));
    run.wait_until("the later topic's counts", || run.done() == 5);
    run.stop();
    assert_eq!(counter.output.texts(), ["1", "2", "1", "2", "3"]);
    assert!(!counter.changelog_of(&counter.changelog).exists());

    counter.get(&["key-0"]).assert_error(&["several topics"]);
    let shown = counter.get(&["key-0", "--topic", &later.name]);
    assert!(shown.assert_success().stdout.contains("count  3"));
    counter.changelog_of(&later).delete();
}

#[test]
fn state_get_shows_a_keys_committed_values() {
    let mut counter = Counter::new(3);
    counter.get(&["a"]).assert_error(&["has not run"]);
    counter.set("config.ttl", "7200000");
    let orders = ["", "", "set=note\u{1b}:3"];
    (counter.input).send_to(2, orders.map(|order| obeying(0, "a", order)));
    counter.run_to_end();

    let shown = |args: &[&str]| counter.get(args).assert_success().stdout.clone();
    assert_eq!(
        shown(&["a"]),
        "partition 2\n  count  2  (expires in 2 hours)\n  note\\u{1b}  xxx  (expires in 2 hours)\n"
    );
    let lines = shown(&["YQ==", "--base64", "--json", "--partition", "2"]);
    let first: Value = serde_json::from_str(lines.lines().next().unwrap()).unwrap();
    assert_eq!(
        (&first["name"], &first["value"]),
        (&json!("count"), &json!("2"))
    );
    assert_eq!(shown(&["b"]), "The key has no state.\n");
    (counter.get(&["a", "--partition", "3"])).assert_error(&["no such partition"]);
}
