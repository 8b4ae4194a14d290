//! The `wasmill` binary as a child process.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};
use std::{env, thread};

use serde_json::Value;
use tempfile::TempDir;
use wasmill_cluster::{Process, Signal};

use crate::{http_get, wait_for};

/// The folder of the profile that this program was built with, such as `target/debug`.
pub fn profile_dir() -> PathBuf {
    let program = env::current_exe().unwrap();
    program
        .ancestors()
        .skip(1)
        .find(|dir| !dir.ends_with("deps"))
        .unwrap()
        .into()
}

pub fn target_dir() -> PathBuf {
    profile_dir().parent().unwrap().into()
}

/// The compile cache that tests share.
pub fn cache_dir() -> PathBuf {
    target_dir().join("compile-cache")
}

static BINARY: OnceLock<PathBuf> = OnceLock::new();

/// Makes [`wasmill`] run this binary, not the one of this program's profile.
pub fn use_binary(path: PathBuf) {
    BINARY.set(path).expect("no binary is in use yet");
}

/// The binary, with no arguments yet, and a compile cache that is not the user's.
pub fn wasmill() -> Command {
    let binary = BINARY.get_or_init(|| profile_dir().join("wasmill"));
    assert!(
        binary.exists(),
        "{} is missing; run `cargo xtask test build`",
        binary.display()
    );
    let mut command = Command::new(binary);
    command.env("WASMILL_CACHE_DIR", cache_dir());
    command
}

/// A running process, which is killed when this is dropped.
pub struct Run {
    process: Mutex<Process>,
    dir: TempDir,
    address: OnceLock<String>,
}

impl Run {
    pub fn start(command: &mut Command) -> Self {
        let dir = TempDir::new().unwrap();
        let file = |name| File::create(dir.path().join(name)).unwrap();
        let process = Process::spawn(command.stdout(file("stdout")).stderr(file("stderr")));
        Self {
            process: Mutex::new(process.unwrap()),
            dir,
            address: OnceLock::new(),
        }
    }

    pub fn id(&self) -> u32 {
        self.process.lock().unwrap().id()
    }

    pub fn signal(&self, signal: Signal) {
        self.process.lock().unwrap().signal(signal).unwrap();
    }

    pub fn is_running(&self) -> bool {
        self.process
            .lock()
            .unwrap()
            .exit_status()
            .unwrap()
            .is_none()
    }

    /// Waits for the process to end by itself.
    #[track_caller]
    pub fn wait(self) -> Exit {
        let exit_status = || self.process.lock().unwrap().exit_status().unwrap();
        Exit {
            code: wait_for("the process to exit", exit_status).code(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    /// Sends SIGTERM and requires a clean exit.
    #[track_caller]
    pub fn stop(self) -> Exit {
        self.signal(Signal::Term);
        self.wait().assert_success()
    }

    /// Ends it with SIGKILL.
    pub fn kill(self) {}

    /// As [`wait_for`], but fails at once if the process exits.
    #[track_caller]
    pub fn wait_for<T>(&self, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
        wait_for(what, || {
            let was_running = self.is_running();
            let value = probe();
            assert!(
                value.is_some() || was_running,
                "the process exited before {what}"
            );
            value
        })
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        self.wait_for(what, || condition().then_some(()));
    }

    /// Waits for a log line with this message, and returns its fields.
    #[track_caller]
    pub fn wait_for_log(&self, message: &str) -> Value {
        self.wait_for(&format!("the log line {message:?}"), || {
            self.logs(message).into_iter().next()
        })
    }

    /// The fields of each log line so far that has this message.
    pub fn logs(&self, message: &str) -> Vec<Value> {
        logs(&self.stderr(), message)
    }

    pub fn stdout(&self) -> String {
        read(&self.dir.path().join("stdout"))
    }

    pub fn stderr(&self) -> String {
        read(&self.dir.path().join("stderr"))
    }

    /// Where it listens.
    pub fn address(&self) -> &str {
        let listening = || {
            self.wait_for_log("listening")["address"]
                .as_str()
                .unwrap()
                .into()
        };
        self.address.get_or_init(listening)
    }

    /// The status code and body of an HTTP GET. Metrics come as OpenMetrics.
    pub fn get(&self, path: &str) -> (u16, String) {
        let headers = [
            ("host", self.address()),
            ("accept", "application/openmetrics-text"),
        ];
        http_get(self.address(), path, &headers).unwrap()
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.get("/status").1).unwrap()
    }

    /// The partitions that it owns, according to its status.
    pub fn partitions(&self) -> Vec<Value> {
        self.status()["partitions"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    }

    pub fn calls_in_flight(&self) -> u64 {
        self.status()["calls_in_flight"].as_u64().unwrap()
    }

    /// Whether its status gives a cause that has this text.
    pub fn blames(&self, text: &str) -> bool {
        self.status()["causes"].to_string().contains(text)
    }

    /// The records whose outputs it has had acknowledged.
    pub fn done(&self) -> u64 {
        self.metric(r#"wasmill_records_total{outcome="done"}"#)
    }

    /// The calls that it has interrupted for this cause.
    pub fn stops(&self, cause: &str) -> u64 {
        self.metric(&format!("wasmill_stops_total{{cause={cause:?}}}"))
    }

    /// The sum of a metric's series, or of those with one label: `wasmill_records_total` or
    /// `wasmill_records_total{outcome="done"}`. Panics if there is no metric of that name.
    #[track_caller]
    pub fn metric(&self, selector: &str) -> u64 {
        self.reading(selector) as u64
    }

    /// As [`metric`](Self::metric), for one that has fractions.
    #[track_caller]
    pub fn reading(&self, selector: &str) -> f64 {
        let (name, label) = selector.split_once('{').unwrap_or((selector, ""));
        let (_, text) = self.get("/metrics");
        let declared = format!("# TYPE {} ", name.trim_end_matches("_total"));
        assert!(
            text.contains(&declared),
            "there is no metric {name} in:\n{text}"
        );
        let value = |line: &str| {
            let (labels, value) = line
                .strip_prefix(name)?
                .strip_prefix('{')?
                .rsplit_once(' ')?;
            labels
                .contains(label.trim_end_matches('}'))
                .then(|| value.parse::<f64>().unwrap())
        };
        text.lines().filter_map(value).sum()
    }

    /// The folders in `/proc` of its threads of this name.
    pub fn threads(&self, name: &str) -> Vec<PathBuf> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id()));
        let threads = threads.into_iter().flatten().flatten();
        let is_named = |thread: &PathBuf| {
            fs::read_to_string(thread.join("comm")).is_ok_and(|own| own.trim_end() == name)
        };
        threads
            .map(|thread| thread.path())
            .filter(is_named)
            .collect()
    }

    /// The most memory that it has had resident, while it runs and where there is a `/proc`.
    pub fn peak_rss_bytes(&self) -> Option<u64> {
        peak_rss_bytes(self.id())
    }
}

/// As [`Run::peak_rss_bytes`], for any process.
pub fn peak_rss_bytes(id: u32) -> Option<u64> {
    Some(status_kib(id, "VmHWM")? * 1024)
}

pub(crate) fn status_kib(id: u32, field: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    line.trim_end_matches("kB").trim().parse().ok()
}

impl Drop for Run {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("The end of a process's log:\n{}", tail(&self.stderr()));
        }
    }
}

/// What a process left.
pub struct Exit {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Exit {
    #[track_caller]
    pub fn assert_success(self) -> Self {
        assert_eq!(self.code, Some(0), "the process did not succeed");
        self
    }

    /// Requires exit code 1, and an error that has each of these texts, in either case.
    #[track_caller]
    pub fn assert_error(self, texts: &[&str]) -> Self {
        assert_eq!(self.code, Some(1), "the process did not end with an error");
        // Not the lines on progress, which name topics and files too.
        let is_progress =
            |line: &&str| line.contains(r#""level":"INFO""#) || line.contains(r#""level":"WARN""#);
        let error: Vec<_> = self
            .stderr
            .lines()
            .filter(|line| !is_progress(line))
            .collect();
        let error = error.join("\n").to_lowercase();
        for text in texts {
            assert!(
                error.contains(&text.to_lowercase()),
                "the error does not say {text:?}"
            );
        }
        self
    }

    /// Whether it warned of anything but the test broker's single replicas.
    pub fn has_warned(&self) -> bool {
        let mut lines = self.stderr.lines();
        lines.any(|line| {
            line.contains(r#""level":"WARN""#) && !line.contains(r#""check":"replicas""#)
        })
    }

    /// The count in a row of the closing summary.
    #[track_caller]
    pub fn count(&self, label: &str) -> u64 {
        let row = self
            .stdout
            .lines()
            .find_map(|line| line.trim().strip_prefix(label));
        let count = row.and_then(|row| row.split_whitespace().next());
        count
            .expect("the summary has the row")
            .replace(',', "")
            .parse()
            .unwrap()
    }

    pub fn logs(&self, message: &str) -> Vec<Value> {
        logs(&self.stderr, message)
    }
}

impl Drop for Exit {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!(
                "A process printed:\n{}\n{}",
                tail(&self.stderr),
                tail(&self.stdout)
            );
        }
    }
}

fn logs(stderr: &str, message: &str) -> Vec<Value> {
    let lines = stderr.lines().filter(|line| line.contains(message));
    let lines = lines.filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let flatten = |mut line: Value| {
        if let Value::Object(fields) = line["fields"].take() {
            line.as_object_mut().unwrap().extend(fields);
        }
        line
    };
    lines
        .map(flatten)
        .filter(|line| line["message"] == message)
        .collect()
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
}

fn tail(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| format!("  {line:.600}")).collect();
    lines[lines.len().saturating_sub(60)..].join("\n")
}
