//! `wasmill status`, and the help that leads to it.

use serde_json::json;
use wasmill_e2e::{Pipeline, Record, Run, now_ms, numbered, wasmill};

use super::{assert_says, attempt, blocking, object, said, with_stuck_key};

#[test]
fn the_broker_alone_tells_the_true_backlog_from_the_lag() {
    let pipeline = blocking();
    let run = with_stuck_key(&pipeline, "reject");

    let status = object(&pipeline, "status");
    let partition = &status["partitions"][0];
    let figures = [
        "committed",
        "log_end",
        "lag",
        "backlog",
        "holes",
        "oldest_offset",
    ];
    assert_eq!(figures.map(|name| &partition[name]), [5, 100, 95, 2, 2, 5]);
    let stamped = pipeline.input.read()[5].timestamp;
    assert_eq!(partition["oldest_timestamp_ms"], json!(stamped));
    assert_eq!(partition["owner"]["host"], "127.0.0.1");
    assert_eq!(status["members"], 1);
    run.stop();

    let text = said(&pipeline, "status --host 127.0.0.1:9464/x");
    assert_says(
        &text,
        &[
            "0 member(s), backlog 2, lag 95",
            "cannot be asked",
            "--listen",
        ],
    );
}

#[test]
fn a_group_that_has_never_run_has_the_backlog_that_its_start_gives_it() {
    let mut pipeline = Pipeline::new(3);
    let old = now_ms() - 2 * 3_600_000 - 5_000;
    pipeline
        .input
        .send_to(0, [Record::new("k", "0").at(old), Record::new("k", "1")]);
    pipeline.input.send_to(2, numbered(2..12, 3));
    let text = said(&pipeline, "status");
    assert_says(&text, &["backlog 12, lag 12", "offset 0, 2h old"]);
    pipeline.set("input.start", "latest");
    assert_eq!(object(&pipeline, "status")["backlog"], 0);
    pipeline.set("input.topics", ["absent-topic"]);
    attempt(&pipeline, "status").assert_error(&["absent-topic", "does not exist"]);
}

#[test]
fn the_owner_is_known_under_kip_848_too() {
    let mut pipeline = Pipeline::new(1);
    pipeline.set("kafka.group.protocol", "consumer");
    let run = pipeline.start();
    run.wait_until("an owner in the status", || {
        object(&pipeline, "status")["partitions"][0]["owner"].is_object()
    });
}

#[test]
fn each_command_has_an_example_and_completes_in_each_shell() {
    let output = |args: &[&str]| {
        Run::start(wasmill().args(args))
            .wait()
            .assert_success()
            .stdout
            .clone()
    };
    let mut pending = vec![Vec::<String>::new()];
    while let Some(path) = pending.pop() {
        let args = Vec::from_iter(path.iter().map(String::as_str).chain(["--help"]));
        let help = output(&args);
        let Some((_, listed)) = help.split_once("Commands:\n") else {
            assert_says(
                &help,
                &["Example", &format!("  wasmill {}", path.join(" "))],
            );
            continue;
        };
        let names = listed
            .lines()
            .map_while(|line| line.split_whitespace().next());
        let names = names.filter(|name| *name != "help");
        pending.extend(names.map(|name| [path.clone(), vec![name.into()]].concat()));
    }
    for shell in ["bash", "zsh", "fish"] {
        assert_says(
            &output(&["completions", shell]),
            &["dead-letters", "dry-run"],
        );
    }
}

#[test]
fn on_three_brokers_check_names_a_lax_topic_and_status_outlives_a_leader() {
    let (mut cluster, kafka) = crate::replication::three_brokers();
    let name = wasmill_e2e::unique("test");
    let input = kafka.create_replicated(&format!("{name}.in"), 3, 1, &[]);
    let output = kafka.create_topic(&format!("{name}.out"), 1, &[("min.insync.replicas", "1")]);
    let pipeline = Pipeline::between(&name, input, output);
    // Or the first question about a group would wait for the broker to make its topic.
    pipeline.committed(0);
    let lax = format!("too few in-sync replicas are required for `{name}.out`");
    assert_says(&said(&pipeline, "check"), &[&lax]);

    let victim = (0..3).find(|&p| pipeline.input.leader(p) == 3).unwrap();
    cluster.kill(3);
    let status = wasmill_e2e::wait_for("the status to do without the broker", || {
        let exit = attempt(&pipeline, "status --json");
        serde_json::from_str::<serde_json::Value>(&exit.stdout).ok()
    });
    assert_eq!(
        status["unanswered"],
        json!([format!("{name}.in[{victim}]")])
    );
    assert_eq!(status["partitions"].as_array().unwrap().len(), 2);
}
