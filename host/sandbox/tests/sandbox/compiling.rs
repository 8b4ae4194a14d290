//! Limits on a child that compiles, with shell scripts in its place. The real one is part of the
//! binary, and is tested with it.

use std::fs;
use std::time::Duration;

use tokio::task::JoinSet;
use wasmill_sandbox::{ChildCompiler, Compiler, Engine, HostFailure, Quota};

use crate::support::*;

const PREAMBLE: &[u8] = b"\0asm\x0d\0\x01\0";

fn compiling_with(script: &str, adjust: impl FnOnce(&mut ChildCompiler)) -> Engine {
    let mut child = ChildCompiler::new("/bin/sh".into(), vec!["-c".into(), script.into()]);
    adjust(&mut child);
    engine_with(|config| (config.cache_dir, config.compiler) = (None, Compiler::Child(child)))
}

fn error_of(engine: Engine) -> String {
    // More than a pipe holds, so a child that reads none of it must not block its parent.
    let bytes = [PREAMBLE, &[0; 1 << 20]].concat();
    format!("{:#}", engine.compile(&bytes).unwrap_err())
}

#[test]
fn a_child_that_computes_or_sleeps_for_too_long_is_ended() {
    for script in ["while :; do :; done", "exec sleep 1000"] {
        let engine = compiling_with(script, |child| child.time = Duration::from_millis(30));
        assert!(error_of(engine).contains("longer to compile than the limit of 30ms"));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_child_that_takes_too_much_memory_is_ended() {
    let hog = "a=a; while :; do a=$a$a; done";
    let engine = compiling_with(hog, |child| child.memory = 32 << 20);
    assert!(error_of(engine).contains("more memory to compile than the limit of 32 MiB"));
}

#[test]
fn a_child_gets_no_environment_and_its_refusal_or_crash_is_an_error() {
    let refusal = compiling_with("echo \"no$HOME\" >&2; exit 1", |_| {});
    assert_eq!(error_of(refusal), "no");
    let crash = compiling_with("exit 134", |_| {});
    assert!(error_of(crash).contains("the compiler crashed"));
}

#[test]
fn a_child_that_is_killed_or_cannot_start_is_the_hosts_failure_and_one_that_crashes_is_not() {
    let is_hosts = |engine: Engine| engine.compile(PREAMBLE).unwrap_err().is::<HostFailure>();
    assert!(is_hosts(compiling_with("kill -9 $$", |_| {})));
    assert!(is_hosts(compiling_with("", |child| child
        .program
        .push("absent"))));
    assert!(!is_hosts(compiling_with("exit 134", |_| {})));
}

#[tokio::test]
async fn a_tenants_many_components_do_not_keep_anothers_from_compiling() {
    let dir = tempfile::tempdir().unwrap();
    let (started, go) = (dir.path().join("started"), dir.path().join("go"));
    let script = format!("wc -c >> {started:?}; until [ -e {go:?} ]; do sleep 0.01; done; exit 1");
    let engine = compiling_with(&script, |_| {});
    let [busy, other] = ["busy", "other"].map(|name| engine.tenant(name, Quota::default()));
    let mut compiles = JoinSet::new();
    let sizes = || fs::read_to_string(&started).unwrap_or_default();
    for (tenant, count, size) in [(busy, 4, 99), (other, 1, 199)] {
        for _ in 0..count {
            let (engine, tenant, mut bytes) = (engine.clone(), tenant.clone(), PREAMBLE.to_vec());
            bytes.resize(size, 0);
            compiles.spawn(async move { engine.compile_for(&tenant, bytes).await });
        }
        until(|| sizes().contains(&(size + 1).to_string())).await;
    }
    assert_eq!(sizes().lines().count(), 2);
    fs::write(go, "").unwrap();
    assert!(compiles.join_all().await.iter().all(Result::is_err));
}
