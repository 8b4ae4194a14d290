//! Bringing state back from the disk and the changelog.

use std::fs;
use std::path::PathBuf;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use wasmill_e2e::{Api, DEADLINE, Exit, Fault, Proxy, Record, count_entry, numbered, obeying};

use super::{COMPACT, Counter};
use crate::seeing::await_stall;

impl Counter {
    /// The first member's file for partition 0.
    fn cache(&self) -> PathBuf {
        let file = format!("{}.0/{}/0.redb", self.name, self.changelog.name);
        self.state_dir().join(file)
    }

    /// Counts one more record for each of ten keys.
    fn run_a_round(&self) -> Exit {
        self.input.send(numbered(0..10, 10));
        self.run_to_end()
    }
}

fn replayed(exit: &Exit) -> u64 {
    exit.logs("state restored")[0]["records"].as_u64().unwrap()
}

fn kill_between_a_write_and_its_commit(keeps_disk: bool) {
    let mut counter = Counter::new(2);
    let proxy = Proxy::to(&counter.kafka);
    counter
        .expire_members_quickly()
        .set("kafka.transaction.timeout.ms", "3000")
        .set("kafka.bootstrap.servers", proxy.bootstrap());
    counter.input.send(numbered(0..500, 20));
    counter.run_to_end();

    proxy.fail(Api::EndTxn, Fault::Swallow);
    let logged = counter.changelog.written();
    counter.input.send(numbered(500..1000, 20));
    let run = counter.start();
    run.wait_until("state in an open transaction", || {
        proxy.hits() > 0 && counter.changelog.written() > logged
    });
    run.kill();
    proxy.heal();
    if !keeps_disk {
        fs::remove_dir_all(counter.state_dir()).unwrap();
    }
    counter.run_to_end();
    counter.assert_exact();
}

#[test]
fn a_kill_between_a_write_and_its_commit_leaves_counts_exact_on_the_same_disk() {
    kill_between_a_write_and_its_commit(true);
}

#[test]
fn a_kill_between_a_write_and_its_commit_leaves_counts_exact_on_an_empty_disk() {
    kill_between_a_write_and_its_commit(false);
}

#[test]
fn a_restart_replays_only_what_its_disk_lacks() {
    let counter = Counter::new(1);
    counter.input.send(numbered(0..1000, 1000));
    counter.run_to_end();
    let older = fs::read(counter.cache()).unwrap();
    assert_eq!(replayed(&counter.run_a_round()), 0);
    fs::write(counter.cache(), older).unwrap();
    assert_eq!(replayed(&counter.run_a_round()), 10);
    fs::remove_file(counter.cache()).unwrap();
    assert_eq!(replayed(&counter.run_a_round()), 1020);
    counter.assert_exact();
}

#[test]
fn a_cache_that_is_damaged_foreign_or_too_old_is_thrown_away() {
    let (counter, other) = (Counter::new(1), Counter::new(1));
    other.run_a_round();
    counter.run_a_round();
    counter.run_a_round();
    let discards_for = |reason: &str| {
        let discarded = counter.run_a_round().logs("state cache discarded");
        assert!(discarded[0]["reason"].as_str().unwrap().contains(reason));
    };

    // The file is as sound as ever, but for the digit of each count.
    let mut bytes = fs::read(counter.cache()).unwrap();
    for at in 0..bytes.len() {
        if bytes[at..].starts_with(b"count\x012") {
            bytes[at + 6] = b'7';
        }
    }
    fs::write(counter.cache(), bytes).unwrap();
    discards_for("");
    fs::write(counter.cache(), "not a database").unwrap();
    discards_for("");
    fs::copy(other.cache(), counter.cache()).unwrap();
    discards_for("of this changelog");
    (counter.changelog).configure(&[COMPACT[0], ("delete.retention.ms", "2")]);
    discards_for("dropped deletions");
    counter.assert_exact();
}

#[test]
fn a_restore_waits_for_an_open_transaction_and_holds_up_no_other_partition() {
    let counter = Counter::new(2);
    counter.create_changelog(2, COMPACT);
    let mut config = counter.kafka.client_config();
    config.set("transactional.id", format!("{}-former", counter.name));
    let former: BaseProducer = config.create().unwrap();
    former.init_transactions(DEADLINE).unwrap();
    former.begin_transaction().unwrap();
    let entry = count_entry("a", 41, 2).value.unwrap();
    let record = BaseRecord::to(&counter.changelog.name).partition(0);
    former.send(record.key("a").payload(&entry)).unwrap();
    former.flush(DEADLINE).unwrap();
    counter.changelog.send_to(1, [count_entry("b", 6, 2)]);
    for (partition, key) in [(0, "a"), (1, "b")] {
        counter.commit(partition, &Default::default());
        counter.input.send_to(partition, [obeying(0, key, "")]);
    }

    let run = counter.start();
    run.wait_until("the other partition's count", || run.done() == 1);
    run.wait_until("the restore to be named", || {
        run.blames("[0] is restoring state: 0 of 1 offsets")
    });
    assert_eq!(await_stall(&run, "restoring").0["partition"], 0);
    assert!(run.metric("wasmill_state_bytes") > 0);
    assert_eq!(run.get("/healthz").0, 200);
    assert_eq!(counter.output.texts(), ["7"]);
    former.commit_transaction(DEADLINE).unwrap();
    run.wait_until("the restored partition's count", || run.done() == 2);
    run.stop();
    let mut counts = counter.output.texts();
    counts.sort();
    assert_eq!(counts, ["42", "7"]);
}

#[test]
fn an_entry_of_a_newer_format_stops_its_partition_loudly_and_no_other() {
    let counter = Counter::new(2);
    let send = || {
        counter.input.send_to(0, [obeying(0, "a", "")]);
        counter.input.send_to(1, [obeying(0, "b", "")]);
    };
    send();
    counter.run_to_end();
    (counter.changelog).send_to(0, [Record::new("a", "\x02 from a newer release")]);
    send();

    let run = counter.start();
    run.wait_for_log("state unreadable");
    run.wait_until("the other partition's count", || run.done() == 1);
    assert!(run.blames("version 2 of the format"));
    assert_eq!(await_stall(&run, "state-unreadable").0["partition"], 0);
    let names_key = |host| {
        let (_, status) =
            wasmill_e2e::http_get(run.address(), "/status", &[("host", host)]).unwrap();
        status.contains(r#"key \"a\""#)
    };
    assert_eq!(
        ["localhost", "elsewhere.test"].map(names_key),
        [true, false]
    );
    run.stop();
    assert_eq!(counter.committed_offset(0), Some(1));
    counter.try_to_end().assert_error(&["version 2"]);
    counter.get(&["a"]).assert_error(&["version 2"]);

    counter.changelog.send_to(0, [count_entry("a", 1, 2)]);
    counter.run_to_end();
    counter.assert_exact();
}

#[test]
fn the_state_of_a_deleted_topic_is_not_applied_to_a_new_one_of_its_name() {
    let counter = Counter::new(1);
    counter.input.send(numbered(0..3, 1));
    counter.run_to_end();
    counter.input.delete();
    counter.kafka.create_topic(&counter.input.name, 1, &[]);
    counter.input.send(numbered(0..5, 1));
    let exit = counter.run_to_end();
    let warning = "state of an earlier topic of the same name is ignored";
    assert_eq!(exit.logs(warning).len(), 1);
    let counts = ["1", "2", "3", "1", "2", "3", "4", "5"];
    assert_eq!(counter.output.texts(), counts);
}

#[test]
fn a_broker_that_does_not_tell_the_partition_count_costs_no_transaction() {
    let mut counter = Counter::new(1);
    let proxy = Proxy::to(&counter.kafka);
    counter.set("kafka.bootstrap.servers", proxy.bootstrap());
    counter.input.send(numbered(0..10, 10));
    let run = counter.start();
    run.wait_until("the first counts", || run.done() == 10);
    proxy.fail_once(Api::Metadata, Fault::Swallow);
    counter.input.send(numbered(10..20, 10));
    run.wait_until("the next counts", || run.done() == 20);
    assert_eq!(proxy.hits(), 1);
    assert_eq!(run.metric("wasmill_transaction_aborts_total"), 0);
}
