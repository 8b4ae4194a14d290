//! Secrets, HTTP and a handler's metrics, from the manifest to the topics and the telemetry.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use wasmill_e2e::{Pipeline, Record, Run};

/// A record's first failure is its last.
fn probing() -> Pipeline {
    let mut pipeline = Pipeline::new(1);
    pipeline.use_guest("probe").set("retry.attempts", 1);
    pipeline
}

/// Answers one request with each status in turn. Gives its origin, and at last when each came.
fn serve(statuses: &'static [u16]) -> (String, JoinHandle<Vec<Instant>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let answer = move |status| {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream)
            .lines()
            .find(|line| line.as_ref().unwrap().is_empty());
        let came = Instant::now();
        let head = format!("HTTP/1.1 {status} -\r\nretry-after: 1\r\nconnection: close");
        write!(stream, "{head}\r\ncontent-length: 3\r\n\r\n{status}").unwrap();
        came
    };
    (
        origin,
        thread::spawn(move || statuses.iter().map(answer).collect()),
    )
}

#[test]
fn a_secret_s_file_reads_the_same_from_any_editor_or_is_refused() {
    let pipeline = probing();
    let secrets = "\n[secrets]\ntoken = { file = \"my token\" }\n";
    let file = |name| pipeline.dir().join(name);
    std::fs::write(file("wasmill.toml"), pipeline.manifest_text() + secrets).unwrap();
    let run_with = |bytes: &[u8]| {
        std::fs::write(file("my token"), bytes).unwrap();
        let mut command = wasmill_e2e::wasmill();
        Run::start(command.args(["run", "--until-end"]).arg(pipeline.dir())).wait()
    };
    for utf16 in [&b"\xff\xfea\0b\0"[..], b"a\0b\0"] {
        run_with(utf16).assert_error(&["my token", "save it as UTF-8"]);
    }
    run_with(&vec![b'a'; (1 << 20) + 1]).assert_error(&["my token", "1 MiB"]);
    pipeline.input.send([Record::new("k", "secret token")]);
    run_with("\u{feff}\r\n one\r\ntwo\r\n\r\n".as_bytes()).assert_success();
    assert_eq!(pipeline.output.texts(), [r#"Some(" one\ntwo")"#]);
}

#[test]
fn a_secret_reaches_the_handler_but_not_the_log_the_metrics_or_a_dead_letter() {
    const SECRET: &str = "correct horse battery";
    let pipeline = probing();
    let commands = ["secret token", "tell-token reject", "tell-token panic"];
    pipeline
        .input
        .send(commands.map(|command| Record::new("k", command)));
    let manifest = pipeline.dir().join("wasmill.toml");
    let secrets = "\n[secrets]\ntoken = { env = \"TEST_TOKEN\" }\n";
    std::fs::write(&manifest, pipeline.manifest_text() + secrets).unwrap();
    let mut command = wasmill_e2e::wasmill();
    command
        .arg("run")
        .arg(manifest)
        .args(["--log-format", "json", "--listen", "127.0.0.1:0"]);
    let run = Run::start(command.env("TEST_TOKEN", SECRET));
    run.wait_until("the end of the input", || pipeline.caught_up());
    let metrics = run.get("/metrics").1;
    let exit = run.stop();

    assert_eq!(pipeline.output.texts(), [format!("Some({SECRET:?})")]);
    let letters = pipeline.dead_letters.read();
    assert_eq!(letters.len(), 2);
    let errors = letters
        .iter()
        .map(|letter| letter.header("wasmill.error").unwrap());
    for text in errors.chain([&*exit.stderr, &*metrics]) {
        assert!(
            text.contains("[redacted]") && !text.contains(SECRET),
            "{text}"
        );
    }
}

#[test]
fn retry_after_on_429_and_503_is_obeyed_and_spends_no_attempt() {
    let (origin, server) = serve(&[429, 503, 200, 500]);
    let mut pipeline = probing();
    let get = Record::new("k", format!("get {origin}/"));
    pipeline.input.send([get.clone(), get]);
    pipeline.set("allow.http", [origin]).run_to_end();

    assert_eq!(pipeline.output.texts(), ["200"]);
    let [letter] = pipeline
        .dead_letters
        .read()
        .try_into()
        .expect("one dead letter");
    assert_eq!(letter.header("wasmill.error"), Some("HTTP status 500"));
    let times = server.join().unwrap();
    assert!(
        times[..3]
            .windows(2)
            .all(|pair| pair[1] - pair[0] >= Duration::from_secs(1))
    );
}

#[test]
fn a_handlers_own_metrics_are_served_with_the_hosts() {
    let pipeline = probing();
    let commands = ["count seen", "count seen", "observe delay"];
    pipeline.input.send(commands.map(Record::keyless));
    let run = pipeline.start();
    run.wait_until("the end of the input", || pipeline.caught_up());
    let label = format!("{{pipeline=\"{}\"}}", pipeline.name);
    assert_eq!(run.metric(&format!("wasmill_handler_seen_total{label}")), 4);
    let (_, text) = run.get("/metrics");
    assert!(
        text.contains(&format!("wasmill_handler_delay_sum{label} 0.25\n")),
        "{text}"
    );
    assert!(text.ends_with("# EOF\n"));
    run.stop();
}
