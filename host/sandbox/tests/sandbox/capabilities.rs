//! Config, secrets, logs, metrics, directories, and all that is not granted.

use std::fs;
use std::io::ErrorKind;

use wasmill_sandbox::FailureKind::{Reject, Retry, Trap};
use wasmill_sandbox::{Grants, Handler};

use crate::support::*;

fn metrics_of(handler: &Handler) -> String {
    let mut text = String::new();
    handler.encode_metrics(&mut text);
    text
}

#[tokio::test]
async fn a_guest_reads_its_config_and_secrets_and_nothing_of_the_process() {
    let probe = handler("probe", |s| {
        s.config.insert("mode".into(), "fast".into());
        s.secrets.insert("token".into(), "hunter2".into());
    })
    .await;
    assert_eq!(ask(&probe, "config mode").await, r#"Some("fast")"#);
    assert_eq!(ask(&probe, "secret token").await, r#"Some("hunter2")"#);
    assert_eq!(ask(&probe, "config token").await, "None");
    assert_eq!(ask(&probe, "secret PATH").await, "None");
    assert_eq!(ask(&probe, "environment").await, "0 0");
}

#[tokio::test]
async fn a_guest_cannot_open_a_socket_even_to_a_granted_origin() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    let origin = format!("http://{address}").parse().unwrap();
    let probe = handler("probe", |s| s.grants.http.push(origin)).await;
    let finish = run(&probe, &[&format!("connect {address}")]).await;
    failed(&finish, Retry, "denied");
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[tokio::test]
async fn fresh_instances_draw_different_random_numbers() {
    let first = ask(&handler("probe", |_| {}).await, "random").await;
    assert_ne!(first, ask(&handler("probe", |_| {}).await, "random").await);
}

#[tokio::test]
async fn a_secret_reaches_no_log_metric_failure_or_debug_output() {
    let mut settings = settings();
    settings.secrets.insert("token".into(), "hunter2".into());
    let probe = Handler::new(component("probe"), settings.clone());
    let probe = probe.await.unwrap();
    let rejected = failed(&run(&probe, &["tell-token reject"]).await, Reject, "");
    let trapped = failed(&run(&probe, &["tell-token"]).await, Trap, "");
    let log = log_of(&settings.pipeline);
    for text in [rejected.message, trapped.message, metrics_of(&probe), log] {
        let redacted = text.contains("[redacted]") && !text.contains("hunter");
        assert!(redacted, "{text}");
    }
    assert!(!format!("{settings:?}").contains("hunter"));
}

#[tokio::test]
async fn a_log_line_names_its_record_and_stays_one_inert_line() {
    let probe = handler("probe", |s| s.pipeline = "escapes".into()).await;
    completed(run(&probe, &["log a\nb\x1b[2J", "print c\rd"]).await);
    let log = log_of("escapes");
    let fields = r#"pipeline="escapes" topic="in" partition=3 offset"#;
    assert!(
        log.contains(&format!(r"a\nb\u{{1b}}[2J {fields}=0")),
        "{log}"
    );
    assert!(log.contains(&format!(r"c\rd {fields}=1")), "{log}");
}

#[tokio::test]
async fn a_failure_message_is_capped_and_escaped() {
    let probe = handler("probe", |_| {}).await;
    let failure = failed(&run(&probe, &["shout"]).await, Reject, r"\u{1b}");
    assert!(failure.message.len() < 9000 && !failure.message.contains('\x1b'));
}

#[tokio::test]
async fn log_lines_past_the_rate_are_dropped_and_counted_and_fail_no_record() {
    let probe = handler("probe", |s| {
        s.pipeline = "chatty".into();
        s.limits.log_bytes_per_second = 1000;
    })
    .await;
    let began = std::time::Instant::now();
    while !log_of("chatty").contains("lines dropped") {
        assert!(began.elapsed() < PATIENCE);
        completed(run(&probe, &["log chatter"; 1000]).await);
    }
    let lines = log_of("chatty").matches("chatter").count() as u64;
    assert!((15..=15 * (began.elapsed().as_secs() + 2)).contains(&lines));
}

#[tokio::test]
async fn counters_and_histograms_are_served_under_the_pipelines_name() {
    let probe = handler("probe", |s| s.pipeline = "metered".into()).await;
    completed(run(&probe, &["count seen", "count seen_total", "observe wait"]).await);
    let text = metrics_of(&probe);
    for line in [
        r#"wasmill_handler_seen_total{pipeline="metered",a="1",b="say \"hi\""} 4"#,
        r#"wasmill_handler_wait_bucket{pipeline="metered",le="0.1"} 0"#,
        r#"wasmill_handler_wait_bucket{pipeline="metered",le="0.5"} 1"#,
    ] {
        assert!(text.lines().any(|l| l == line), "{line} is not in {text}");
    }
    assert!(!text.contains("# EOF"));
    for command in ["count a-b", "count 1a", "count", "observe seen"] {
        failed(&run(&probe, &[command]).await, Trap, "bad metric");
    }
}

#[tokio::test]
async fn a_granted_directory_can_be_read_but_not_written_or_left() {
    let root = tempfile::tempdir().unwrap();
    let (inside, outside) = (root.path().join("lookup"), root.path().join("private"));
    fs::create_dir(&inside).unwrap();
    fs::write(inside.join("table"), "rows").unwrap();
    fs::write(&outside, "hidden").unwrap();
    std::os::unix::fs::symlink(&outside, inside.join("link")).unwrap();
    let mut grants: Grants = serde_json::from_str(r#"{"dirs": {"/data": "lookup"}}"#).unwrap();
    grants.rebase(root.path());

    let probe = handler("probe", |s| s.grants = grants).await;
    assert_eq!(ask(&probe, "read /data/table").await, "rows");
    for command in [
        "write /data/table",
        "write /data/new",
        "read /data/../private",
        "read /data/link",
        &format!("read {}", outside.display()),
    ] {
        failed(&run(&probe, &[command]).await, Retry, "src/lib.rs:");
    }
    assert_eq!(fs::read(inside.join("table")).unwrap(), b"rows");
    assert!(!inside.join("new").exists());
}

#[tokio::test]
async fn a_grant_that_cannot_be_honoured_is_refused_at_the_start() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("empty.pem"), "").unwrap();
    for (grants, words) in [
        (r#"{"dirs": {"/data": "absent"}}"#, "[allow] dirs"),
        (r#"{"http-ca": "empty.pem"}"#, "no PEM certificate"),
        (r#"{"http-rate": {"http://127.0.0.1": 5}}"#, "not granted"),
    ] {
        let mut settings = settings();
        settings.grants = serde_json::from_str(grants).unwrap();
        settings.grants.rebase(dir.path());
        let refusal = Handler::new(component("probe"), settings).await.err();
        let refusal = format!("{:#}", refusal.unwrap());
        assert!(refusal.contains(words), "{refusal}");
    }
    assert!(serde_json::from_str::<Grants>(r#"{"htpp": []}"#).is_err());
}
