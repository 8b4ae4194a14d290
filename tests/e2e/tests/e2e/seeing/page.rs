//! The status page, in headless Chromium.

use std::process::Command;

use wasmill_cluster::programs::{chromium, is_root};
use wasmill_e2e::{Fleet, Run, numbered, obeying};

use super::{await_stuck, stuck_on};

const MARKUP: &str = "<img src=x onerror=alert(1)>";
const AS_TEXT: &str = "&lt;img src=x onerror=alert(1)&gt;";

/// The page's document once it has been open for a few of its polls.
fn open(run: &Run, fragment: &str) -> String {
    let profile = tempfile::tempdir().unwrap();
    let mut browser = Command::new(chromium().unwrap());
    browser
        .args([
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-sync",
        ])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
        ])
        .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .args(is_root().then_some("--no-sandbox"))
        .args([
            "--enable-logging=stderr",
            "--virtual-time-budget=3500",
            "--dump-dom",
        ])
        .arg(format!("http://{}/{fragment}", run.address()));
    let exit = Run::start(&mut browser).wait().assert_success();
    // Where a script's error goes, and each breach of the content security policy.
    assert!(!exit.stderr.contains(":CONSOLE"), "the page has complained");
    exit.stdout.clone()
}

#[track_caller]
fn assert_has(document: &str, parts: &[&str]) {
    for part in parts {
        assert!(document.contains(part), "no {part:?} in {document}");
    }
}

#[test]
fn the_page_draws_a_stuck_pipeline_and_keys_and_errors_stay_text() {
    let pipeline = stuck_on(MARKUP);
    // Its error quotes the topic.
    pipeline
        .input
        .send([obeying(103, "other", &format!("route={MARKUP}"))]);
    let run = pipeline.start();
    await_stuck(&run);
    run.wait_until("both errors", || run.metric("wasmill_blocked_keys") == 2);

    let document = open(&run, "");
    assert!(!document.contains("<img"));
    let digest = run.status()["component"].take();
    assert_has(
        &document,
        &[
            &format!("<h1>{}</h1>", pipeline.name),
            &digest.as_str().unwrap()[..19],
            &format!("<span>offset 1</span><code>{AS_TEXT}</code>"),
            &format!("emitted to the topic \"{AS_TEXT}\""),
            "2 attempts",
            ">blocked-key<",
            "told to trap",
            "\n    at ",
            "<code>key-0</code>",
            "<title>offsets 1 to 104</title>",
            r#"<path class="good" d="M"#,
        ],
    );
}

#[test]
fn the_page_lists_a_hosts_pipelines_and_asks_for_its_token() {
    let mut fleet = Fleet::new();
    let tenant = fleet.add_tenant();
    let [one, two] = ["one", "two"].map(|name| fleet.pipeline(&tenant, name, 1));
    two.input
        .send(numbered(0..20, 2).chain([obeying(20, "alice", "reject")]));
    let host = Run::start(
        fleet
            .command()
            .env("WASMILL_TOKEN", "a-token-for-this-test"),
    );
    host.wait_until("readiness", || host.get("/readyz").0 == 200);
    one.deploy();
    two.deploy();
    host.wait_until("the end of the input", || two.caught_up());

    let document = open(&host, &format!("#{tenant}.two"));
    assert_has(
        &document,
        &[
            &format!(r##"<a href="#{tenant}.one">"##),
            &format!("<h1>{tenant}.two</h1>"),
            "version 1",
            "offset 20",
            r#"<form id="unlock" class="notice">"#,
        ],
    );
    assert!(!document.contains("alice") && !document.contains("told to reject"));
}
