//! Time, memory, quotas, and the pool of instances.

use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use wasmill_sandbox::FailureKind::{Memory, Quota, Timeout, Trap};
use wasmill_sandbox::{End, Handler};

use crate::support::*;

/// Held by a test that counts the process's mappings, or makes thousands.
#[cfg(target_os = "linux")]
static MAPPINGS: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

#[cfg(target_os = "linux")]
fn mappings() -> usize {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    maps.lines().count()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn sleeping_guests_and_spinning_ones_on_every_thread_all_time_out() {
    let timeout = Duration::from_millis(500);
    let puppet = handler("puppet", |s| s.limits.timeout = timeout).await;
    let mut runs = JoinSet::new();
    for order in ["spin", "spin", "spin", "spin", "sleep=100000000"] {
        let puppet = puppet.clone();
        runs.spawn(async move {
            let began = Instant::now();
            let finish = run(&puppet, &["", order]).await;
            failed(&finish, Timeout, "500ms");
            assert_eq!(finish.done.len(), 1);
            assert!(began.elapsed() >= timeout);
        });
    }
    runs.join_all().await;
}

#[tokio::test]
async fn the_timeout_starts_anew_for_each_call_of_an_instance() {
    let puppet = handler("puppet", |s| s.limits.timeout = Duration::from_secs(1)).await;
    assert_eq!(completed(run(&puppet, &["sleep=100"; 12]).await).len(), 12);
}

#[tokio::test]
async fn a_hog_fails_by_name_and_gives_its_memory_back() {
    let engine = engine(1 << 30);
    let puppet = start(&engine, "puppet", settings()).await.unwrap();
    failed(&run(&puppet, &["hog"]).await, Memory, "[limits] memory");
    assert_eq!(engine.memory_used(), 0);
}

#[tokio::test]
async fn a_leaking_guest_is_replaced_before_any_record_fails() {
    let probe = handler("probe", |s| s.limits.memory = 8 << 20).await;
    let done = completed(run(&probe, &["leak 100000"; 2000]).await);
    assert_eq!(done.len(), 2000);
}

#[tokio::test]
async fn a_guest_that_loads_much_at_its_first_call_is_kept() {
    let probe = handler("probe", |s| s.limits.memory = 8 << 20).await;
    completed(run(&probe, &["leak 6000000"]).await);
    assert_eq!(ask(&probe, "calls").await, "2");
}

#[tokio::test]
async fn a_spent_memory_budget_is_the_hosts_failure() {
    let engine = engine(16 << 20);
    let mut settings = settings();
    let refusal = start(&engine, "probe", settings.clone()).await.err();
    assert!(refusal.unwrap().to_string().contains("budget"));

    settings.limits.memory = 16 << 20;
    let first = start(&engine, "probe", settings.clone()).await.unwrap();
    let second = start(&engine, "probe", settings).await.unwrap();
    completed(run(&first, &["leak 9000000"]).await);
    host_failed(run(&second, &["leak 9000000"]).await, "budget");
    drop(first);
    completed(run(&second, &["leak 9000000"]).await);
}

#[tokio::test]
async fn a_handler_that_cannot_start_within_its_memory_is_refused_at_once() {
    let mut settings = settings();
    settings.limits.memory = 64 << 10;
    let refusal = Handler::new(component("puppet"), settings).await.err();
    assert!(format!("{:#}", refusal.unwrap()).contains("[limits] memory"));
}

#[tokio::test]
async fn the_pool_grows_while_calls_wait_and_shrinks_when_idle() {
    let engine = engine(1 << 30);
    let mut settings = settings();
    settings.limits.idle = Duration::from_millis(100);
    let puppet = start(&engine, "puppet", settings).await.unwrap();
    let one = engine.memory_used();
    let waiting = Crowd::start(&puppet, 50, FOR_EVER);
    until(|| engine.memory_used() >= 50 * one).await;
    waiting.stop().await;

    completed(run(&puppet, &[""]).await);
    until(|| engine.memory_used() == 0).await;
}

#[tokio::test]
async fn each_endless_use_of_a_capability_ends_in_a_named_quota() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("file"), "").unwrap();
    for (what, quota) in [
        ("emit", "output limit"),
        ("log", "log quota"),
        ("print", "log quota"),
        ("series", "1000 metric series"),
        ("names", "1000 metric series"),
        ("/data/file", "64 open handles"),
    ] {
        let probe = handler("probe", |s| {
            s.limits.handles = 64;
            s.grants.dirs.insert("/data".into(), dir.path().into());
        })
        .await;
        let finish = run(&probe, &[&format!("flood {what}")]).await;
        failed(&finish, Quota, quota);
    }
}

#[tokio::test]
async fn the_output_limit_is_per_call_and_never_bars_a_plain_forward() {
    let puppet = handler("puppet", |s| s.limits.output_bytes = 1000).await;
    completed(run(&puppet, &["big=600", "big=600", &"x".repeat(5000)]).await);
    failed(&run(&puppet, &["big=1001"]).await, Quota, "emitted more");
    failed(&run(&puppet, &["big=9000000"]).await, Quota, "at once");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn twenty_thousand_traps_and_two_hundred_reloads_leave_nothing_behind() {
    let _alone = MAPPINGS.lock().await;
    // Other tests share the process. One mapping left for each trap would still stand out.
    let most_mappings = mappings() + 5000;
    let engine = engine(1 << 30);
    for _ in 0..200 {
        let mut settings = settings();
        settings.limits.log_bytes_per_second = 0;
        let plain = start(&engine, "plain", settings).await.unwrap();
        for _ in 0..100 {
            failed(&run(&plain, &["trap"]).await, Trap, "told to trap");
        }
        completed(run(&plain, &["fine"]).await);
    }
    assert_eq!(engine.memory_used(), 0);
    assert!(mappings() < most_mappings);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn four_thousand_calls_wait_at_once_and_past_the_mappings_the_pool_stops_growing() {
    let _alone = MAPPINGS.lock().await;
    let (budget, before) = (4000 * 7, mappings());
    let engine = engine_with(|config| config.mapping_budget = budget as u64);
    let mut settings = settings();
    settings.limits.timeout = 2 * PATIENCE;
    let puppet = start(&engine, "puppet", settings).await.unwrap();
    let mut waiting = Crowd::start(&puppet, 5000, FOR_EVER);
    for _ in 0..1000 {
        let finish = waiting.runs.join_next().await.unwrap().unwrap();
        host_failed(finish, "vm.max_map_count");
    }
    // Other tests share the process. One more for each instance would still stand out.
    assert!(mappings() < before + budget + 2000);
    waiting.stop().await;
    completed(run(&puppet, &[""]).await);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_large_initial_memory_counts_only_as_it_is_touched() {
    let huge_pages = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    if huge_pages.is_ok_and(|setting| setting.contains("[always]")) {
        return eprintln!("skipped: with huge pages always on, memory counts by its size");
    }
    let engine = engine(40 << 20);
    let mut roomy = Vec::new();
    for _ in 0..3 {
        let mut settings = settings();
        settings.limits.memory = 40 << 20;
        roomy.push(start(&engine, "roomy", settings).await.unwrap());
    }
    assert!(engine.memory_used() < 12 << 20);
    completed(run(&roomy[0], &["20"]).await);
    assert!((20 << 20..34 << 20).contains(&engine.memory_used()));
    // Whether or not its call ends first, an instance that does not fit is dropped.
    let finish = run(&roomy[1], &["30"]).await;
    assert!(matches!(finish.end, End::Complete | End::HostFailed(_)));
    assert!(engine.memory_used() < 34 << 20);
}
