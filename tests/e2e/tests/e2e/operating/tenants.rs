//! The commands, for a pipeline that is deployed to a fleet.

use std::fs;

use wasmill_e2e::{Fleet, Run, obeying, wasmill};

use super::{assert_says, attempt, object, objects, said};

#[test]
fn a_deployed_pipeline_is_checked_shown_steered_replayed_and_reset() {
    let mut fleet = Fleet::new();
    let tenant = fleet.add_tenant();
    let (mut pipeline, host) = (fleet.pipeline(&tenant, "p", 1), fleet.serve());
    let line = |text: &str| format!("{text} --tenant {tenant}");
    pipeline.set("retry.on-failure", "block-key");
    assert_says(
        &said(&pipeline, &line("check")),
        &["ok       grants", "only one replica"],
    );
    assert_says(
        &pipeline.attempt("deploy").assert_success().stderr,
        &["only one replica"],
    );
    pipeline
        .input
        .send([obeying(0, "stuck", "reject"), obeying(1, "k", "")]);

    let at = format!("--host {}", host.address());
    host.wait_until("the blocked key", || {
        let status = object(&pipeline, &line(&format!("status {at}")));
        let oldest = &status["partitions"][0]["host"]["oldest"];
        status["backlog"] == 1 && oldest["key"] == "stuck" && oldest["phase"] == "blocked"
    });
    said(
        &pipeline,
        &line(&format!("stuck dead-letter --key stuck {at}")),
    );
    host.wait_until("the end of the input", || pipeline.caught_up());
    let by_name = Run::start(&mut fleet.client(&tenant, &["dead-letters", "list", "p"])).wait();
    assert_says(&by_name.assert_success().stdout, &["told to reject"]);

    // It is the deployed component that runs, and not the one that was built last.
    pipeline.use_guest("forward");
    attempt(&pipeline, &line("dead-letters replay")).assert_error(&["1 failed again"]);
    attempt(&pipeline, "dead-letters list").assert_error(&["add --tenant"]);
    assert_says(&said(&pipeline, "status"), &["add --tenant"]);
    pipeline.deploy();
    said(&pipeline, &line("dead-letters replay"));
    assert_eq!(pipeline.output.texts(), ["1", "0"]);
    assert_eq!(objects(&pipeline, &line("dead-letters list")).len(), 0);

    pipeline.ask("delete");
    said(&pipeline, &line("offsets reset --to start --yes"));
    assert_eq!(pipeline.committed_offset(0), Some(0));
    pipeline.set("output.topics", ["not-granted"]);
    attempt(&pipeline, &line("check")).assert_error(&["not granted"]);
}

#[test]
fn a_folder_stands_for_its_manifest_but_never_turns_a_name_into_another() {
    let mut fleet = Fleet::new();
    let tenant = fleet.add_tenant();
    fleet.grant(&tenant, "state", true);
    let (mut pipeline, host) = (fleet.pipeline(&tenant, "p", 1), fleet.serve());
    pipeline.use_counter();
    pipeline.input.send([obeying(0, "k", "")]);
    for folder in ["p", "other"].map(|name| pipeline.dir().join(name)) {
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("wasmill.toml"), pipeline.manifest_text()).unwrap();
    }
    let ask = |line: &str| {
        let mut command = wasmill();
        command.args(line.split(' ')).args(["--tenant", &tenant]);
        Run::start(command.current_dir(pipeline.dir())).wait()
    };

    for line in [
        "check other",
        "deploy other",
        "list other",
        "history other/",
        "status p",
    ] {
        ask(line).assert_success();
    }
    host.wait_until("the count", || pipeline.caught_up());
    assert_says(&ask("state get k p").assert_success().stdout, &["count  1"]);
    ask("delete other").assert_error(&["no pipeline `other`"]);
}
