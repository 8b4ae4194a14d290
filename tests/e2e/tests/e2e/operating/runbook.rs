//! Each entry of `docs/runbook.md`, followed on its fault with the commands as they are written.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use wasmill_e2e::{Fleet, Pipeline, Record, Run, StoredCommit, numbered, obeying, wasmill};

use super::{assert_says, blocking, with_stuck_key};

/// The commands of one entry, which a test must take in their order, and all of them.
struct Entry {
    commands: Vec<&'static str>,
    next: usize,
    /// The page's sample words, and ours.
    stand_ins: Vec<(&'static str, String)>,
}

impl Entry {
    fn new(title: &str) -> Self {
        let page = include_str!("../../../../../docs/runbook.md");
        let section = page
            .split("\n## ")
            .find(|section| section.starts_with(title));
        let lines = section.unwrap().lines();
        Self {
            commands: lines
                .filter_map(|line| line.trim().strip_prefix("wasmill "))
                .collect(),
            next: 0,
            stand_ins: Vec::new(),
        }
    }

    fn on(mut self, run: &Run) -> Self {
        self.stand_ins
            .push(("127.0.0.1:9464", run.address().into()));
        self
    }

    fn start(&self, pipeline: &Pipeline) -> Run {
        let ours = |word: &str| {
            let stand_in = self.stand_ins.iter().find(|(sample, _)| *sample == word);
            stand_in.map_or(word, |(_, ours)| ours.as_str()).to_owned()
        };
        // A member that an earlier step started may be reading the file.
        fs::rename(
            pipeline.manifest_file(),
            pipeline.dir().join("wasmill.toml"),
        )
        .unwrap();
        let words = self.commands[self.next].split(' ').map(ours);
        Run::start(wasmill().args(words).current_dir(pipeline.dir()))
    }

    /// Runs the next command, which must say these things.
    #[track_caller]
    fn step(&mut self, pipeline: &Pipeline, parts: &[&str]) {
        assert_says(&self.start(pipeline).wait().assert_success().stdout, parts);
        self.next += 1;
    }

    /// Repeats the next command until it says these things.
    #[track_caller]
    fn watch(&mut self, pipeline: &Pipeline, parts: &[&str]) {
        wasmill_e2e::wait_until(&format!("{parts:?}"), || {
            let exit = self.start(pipeline).wait().assert_success();
            parts.iter().all(|part| exit.stdout.contains(part))
        });
        self.next += 1;
    }

    fn finish(self) {
        assert_eq!(self.commands[self.next..], [""; 0]);
    }
}

#[test]
fn a_stuck_key() {
    let mut pipeline = blocking();
    pipeline
        .set("retry.attempts", 2)
        .set("retry.backoff", "1ms");
    let run = with_stuck_key(&pipeline, "trap");
    let mut entry = Entry::new("A stuck key").on(&run);
    entry
        .stand_ins
        .extend([("c-17", "stuck".into()), ("17", "0".into())]);

    let stuck = "offset 5, key \"stuck\": blocked, 2 attempt(s)";
    entry.watch(
        &pipeline,
        &["backlog 2, lag 95", stuck, "told to trap", "blocked-key"],
    );
    entry.step(&pipeline, &["offset 5 is retried"]);
    run.wait_until("the key to block again", || {
        run.metric("wasmill_guest_errors_total") == 4
    });
    run.wait_until("the block", || run.partitions()[0]["blocked"] == 1);
    entry.step(&pipeline, &["offset 5 goes to the dead letters"]);
    run.wait_until("the end of the input", || pipeline.caught_up());
    entry.step(&pipeline, &["trap", "offset 5", "1 dead letter(s)"]);
    entry.step(&pipeline, &["1 case(s) added"]);
    entry.finish();
    pipeline.history().assert_promises_kept();
}

/// Answers 500 until the flag is set. It ends with the tests.
fn service() -> (String, Arc<AtomicBool>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let is_up = Arc::new(AtomicBool::new(false));
    let flag = is_up.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            _ = stream.read(&mut [0; 4096]);
            let status = if flag.load(SeqCst) { 200 } else { 500 };
            let answer =
                format!("HTTP/1.1 {status} X\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok");
            _ = stream.write_all(answer.as_bytes());
        }
    });
    (origin, is_up)
}

#[test]
fn a_downstream_outage() {
    let ((origin, is_up), mut pipeline) = (service(), Pipeline::new(1));
    pipeline
        .use_guest("probe")
        .set("allow.http", [origin.as_str()]);
    pipeline
        .set("retry.attempts", 2)
        .set("retry.backoff", "200ms")
        .set("retry.hold-after", 5);
    let call = |n: u64| Record::new(n.to_string(), format!("get {origin}/"));
    // Too few for a hold, so this one becomes a dead letter.
    pipeline.input.send([call(0)]);
    let run = pipeline.start();
    run.wait_until("the dead letter", || pipeline.caught_up());
    run.stop();
    let run = pipeline.set("retry.attempts", 5).start();
    pipeline.input.send((1..30).map(call));

    let mut entry = Entry::new("A downstream outage").on(&run);
    entry.watch(&pipeline, &["backlog 29", "hold: ", "500"]);
    is_up.store(true, SeqCst);
    entry.watch(&pipeline, &["backlog 0", "nothing is stuck"]);
    entry.step(&pipeline, &["1 to replay"]);
    entry.step(&pipeline, &["1 replayed"]);
    assert_eq!(pipeline.output.texts(), ["ok"; 30]);

    pipeline
        .input
        .send((0..5).map(|n| Record::new(format!("bad-{n}"), "panic")));
    run.wait_until("the second hold", || run.status()["holding"] == true);
    entry.step(&pipeline, &["has ended"]);
    run.wait_until("the end of the input", || pipeline.caught_up());
    assert_eq!(pipeline.dead_letters.written(), 6);
    entry.finish();
}

#[test]
fn a_bad_deploy() {
    let mut fleet = Fleet::new();
    let tenant = fleet.add_tenant();
    let (mut pipeline, host) = (fleet.pipeline(&tenant, "p", 1), fleet.serve());
    pipeline.use_guest("forward");
    pipeline.deploy();
    // It rejects, which causes no hold, so its trial does not catch it.
    pipeline.use_guest("puppet");
    pipeline.deploy();
    pipeline
        .input
        .send((0..10).map(|n| obeying(n, &format!("key-{}", n % 3), "reject")));
    host.wait_until("the dead letters", || pipeline.caught_up());

    let mut entry = Entry::new("A bad deploy");
    entry.stand_ins.push(("acme", tenant));
    entry.step(&pipeline, &["told to reject", "10 dead letter(s)"]);
    entry.step(&pipeline, &["current"]);
    entry.step(&pipeline, &["version 3"]);
    entry.step(&pipeline, &["10 to replay, of which 0 may be overtaken"]);
    entry.step(&pipeline, &["10 replayed"]);
    entry.finish();
    assert_eq!(pipeline.output.texts(), pipeline.input.texts());
}

#[test]
fn a_growing_backlog() {
    let mut pipeline = Pipeline::new(2);
    pipeline
        .set("config.sleep", "500")
        .set("processing.concurrency", 1);
    pipeline.input.send(numbered(0..600, 600));
    let slow = pipeline.start();
    let mut entry = Entry::new("A growing backlog").on(&slow);
    entry.watch(&pipeline, &["1 member(s)", ": running"]);

    slow.stop();
    pipeline.set("processing.concurrency", 200);
    entry.step(&pipeline, &["ok       manifest"]);
    entry
        .stand_ins
        .insert(0, ("127.0.0.1:9464", "127.0.0.1:0".into()));
    let _wide = entry.start(&pipeline);
    entry.next += 1;
    entry.watch(&pipeline, &["backlog 0"]);
    entry.finish();
    pipeline.history().assert_promises_kept();
}

#[test]
fn a_refused_map() {
    let mut pipeline = Pipeline::new(1);
    pipeline.set("input.bad-map", "stop");
    pipeline.input.send(numbered(0..10, 3));
    let foreign = StoredCommit {
        offset: 4,
        metadata: b"another program's".into(),
        ..StoredCommit::default()
    };
    pipeline.commit(0, &foreign);
    pipeline
        .try_to_end()
        .assert_error(&["offset map", "is refused"]);

    let mut entry = Entry::new("A refused map");
    entry.step(&pipeline, &["is refused", "another program"]);
    entry.step(&pipeline, &["Nothing has changed"]);
    entry.step(&pipeline, &["are reset"]);
    entry.finish();
    assert_eq!(pipeline.run_to_end().count("records done"), 6);
}
