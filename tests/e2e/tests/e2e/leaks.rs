//! The soak's judge, on a process with planted leaks.

#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use wasmill_e2e::{Footprint, Trend};

/// Keeps the value of each line that it reads.
const HOARDER: &str = "
import mmap, sys, threading
kept = []
for line in sys.stdin:
    kept.append(eval(line))
    print(flush=True)
";

/// What grows in a process that is told `step(N)` before each of 30 samples.
fn growing(step: impl Fn(usize) -> &'static str) -> Vec<&'static str> {
    let dir = tempfile::tempdir().unwrap();
    let mut command = Command::new("python3");
    command.args(["-c", HOARDER]).current_dir(dir.path());
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut orders = child.stdin.take().unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    let sample = |round| {
        writeln!(orders, "{}", step(round)).unwrap();
        answers.next().unwrap().unwrap();
        Footprint::of(child.id(), &[dir.path()])
    };
    let samples: Vec<_> = (0..30).map(sample).collect();
    drop(orders);
    child.wait().unwrap();
    let trends = Trend::of(&samples).into_iter();
    (trends
        .filter(|trend| !trend.levels_off())
        .map(|trend| trend.what))
    .collect()
}

#[test]
fn each_kind_of_leak_is_caught_and_neither_warming_up_nor_a_peak_is_one() {
    for (what, leak) in [
        ("KiB of memory", "b'x' * (2 << 20)"),
        (
            "threads",
            "threading.Thread(target=threading.Event().wait, daemon=True).start()",
        ),
        ("descriptors", "open('/dev/null')"),
        ("mappings", "[mmap.mmap(-1, 4096) for _ in range(10)]"),
        (
            "KiB of disk",
            "open(f'{len(kept)}', 'wb').write(__import__('os').urandom(1 << 19))",
        ),
    ] {
        assert!(growing(|_| leak).contains(&what), "{what}");
    }
    let level = growing(|round| match round {
        ..10 => "(b'x' * (4 << 20), open('/dev/null'))",
        25 => "[open('/dev/null') for _ in range(100)]",
        28 => "kept[25].clear()",
        _ => "None",
    });
    assert_eq!(level, [""; 0]);
}
