//! `docs/tutorial.md`, followed as it is written, with Apache Kafka's own tools.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;
use wasmill_e2e::{Kafka, Run, Signal, profile_dir, unique, wait_until, wasmill};
use wasmill_manual::{Exchange, Page};

/// These only look, and a reader would repeat them until the pipeline has caught up.
const REPEATED: &[&str] = &["wasmill list", "wasmill dead-letters list"];
/// These run until they are interrupted.
const LASTING: &[&str] = &["wasmill dev", "wasmill serve"];
const INTERRUPT: &str = "^C";

struct Terminal {
    dir: PathBuf,
    /// The page's sample words, and ours.
    stand_ins: Vec<(&'static str, String)>,
    background: Vec<Run>,
}

impl Terminal {
    fn ours(&self, text: &str) -> String {
        let replace = |text: String, (sample, ours): &(&str, String)| text.replace(sample, ours);
        self.stand_ins.iter().fold(text.into(), replace)
    }

    fn start(&self, line: &str) -> Run {
        let ours = [profile_dir(), wasmill_cluster::scripts().unwrap()];
        let others = env::var_os("PATH").unwrap();
        let path = env::join_paths(ours.into_iter().chain(env::split_paths(&others)));
        let mut shell = Command::new("sh");
        shell.args(["-c", line]).current_dir(&self.dir);
        for (name, value) in wasmill().get_envs() {
            shell.env(name, value.unwrap());
        }
        Run::start(shell.env("PATH", path.unwrap()))
    }

    fn enter(&mut self, exchange: &Exchange) {
        let line = self.ours(&exchange.command);
        eprintln!("$ {line}");
        let shown = exchange.output.iter().filter(|line| *line != INTERRUPT);
        let shown = Vec::from_iter(shown.map(|line| self.ours(line)));
        let is_one_of = |starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
        if let Some(folder) = line.strip_prefix("cd ") {
            self.dir.push(folder);
        } else if is_one_of(LASTING) {
            let run = self.start(&format!("exec {line}"));
            run.wait_until(&format!("{shown:?}"), || {
                missing(&shown, &(run.stdout() + &run.stderr())).is_none()
            });
            if exchange.output.iter().any(|line| line == INTERRUPT) {
                run.signal(Signal::Int);
                run.wait().assert_success();
            } else {
                self.background.push(run);
            }
        } else {
            let fails = shown.iter().any(|line| line.starts_with("error:"));
            wait_until(&format!("{shown:?}"), || {
                let exit = self.start(&line).wait();
                assert_eq!(exit.code, Some(fails.into()));
                let missing = missing(&shown, &format!("{}{}", exit.stdout, exit.stderr));
                assert!(missing.is_none() || is_one_of(REPEATED), "no {missing:?}");
                missing.is_none()
            });
        }
    }
}

/// The first of the lines shown that was not printed. Spacing is free, and `…` stands for any text.
fn missing<'a>(shown: &'a [String], printed: &str) -> Option<&'a String> {
    let squeezed = |line: &str| String::from_iter(line.split_whitespace());
    let fits = |pattern: &str, line: &str| {
        let (pattern, line) = (
            format!("^{}$", squeezed(pattern)),
            format!("^{}$", squeezed(line)),
        );
        let mut parts = pattern.split('…');
        (parts.try_fold(&*line, |rest, part| Some(rest.split_once(part)?.1))).is_some()
    };
    (shown.iter()).find(|pattern| !printed.lines().any(|line| fits(pattern, line)))
}

#[test]
fn a_line_that_is_shown_must_be_printed_whole() {
    let shown = ["1 passed,  … failed".to_owned()];
    assert_eq!(missing(&shown, "ok\n1 passed, 0 failed\n"), None);
    for printed in ["11 passed, 0 failed", "1 passed, 0 failed twice", ""] {
        assert!(missing(&shown, printed).is_some());
    }
}

#[test]
fn the_tutorial_works_as_it_is_written() {
    let (kafka, home) = (Kafka::shared(), TempDir::new().unwrap());
    let mut terminal = Terminal {
        dir: home.path().into(),
        stand_ins: vec![
            ("acme", unique("acme")),
            ("convert", unique("convert")),
            ("127.0.0.1:9092", kafka.bootstrap().into()),
            ("127.0.0.1:9464", "127.0.0.1:0".into()),
        ],
        background: Vec::new(),
    };
    for block in Page::read("docs/tutorial.md").blocks {
        if let Some(name) = &block.title {
            fs::write(terminal.dir.join(name), terminal.ours(&block.text)).unwrap();
            continue;
        }
        assert_eq!(block.language, "console", "{}", block.text);
        for exchange in block.exchanges() {
            terminal.enter(&exchange);
        }
    }
    terminal.background.pop().unwrap().stop();

    let topic = |name| kafka.topic(&terminal.ours(name));
    assert!(
        topic("acme.euros")
            .texts()
            .last()
            .unwrap()
            .contains(r#""id":4"#)
    );
    // Keeps the shared broker small.
    for name in [
        "acme.orders",
        "acme.euros",
        "wasmill.acme.control",
        "wasmill.acme.status",
    ] {
        topic(name).delete();
    }
}
