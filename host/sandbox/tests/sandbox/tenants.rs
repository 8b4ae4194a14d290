//! Tenants' quotas. Each test's runtime has one thread, so tenants have one core to share.

use std::cell::Cell;
use std::time::{Duration, Instant};

use wasmill_sandbox::FailureKind::{Memory, Timeout};
use wasmill_sandbox::{Engine, Handler, Quota, Settings, Tenant};

use crate::support::*;

const MIB: u64 = 1 << 20;

fn weighing(weight: u32) -> Quota {
    let weight = weight.try_into().unwrap();
    Quota {
        weight,
        ..Quota::default()
    }
}

fn with_calls(calls: usize) -> Quota {
    let calls = calls.try_into().ok();
    Quota {
        calls,
        ..Quota::default()
    }
}

fn with_memory(bytes: u64) -> Quota {
    let memory = Some(bytes);
    Quota {
        memory,
        ..Quota::default()
    }
}

async fn handler_of(
    (engine, tenant): (&Engine, &Tenant),
    guest: &str,
    adjust: impl FnOnce(&mut Settings),
) -> Handler {
    let mut settings = settings();
    settings.tenant = Some(tenant.clone());
    settings.limits.memory = 16 * MIB;
    settings.limits.timeout = 2 * PATIENCE;
    adjust(&mut settings);
    start(engine, guest, settings).await.unwrap()
}

async fn puppet_under(engine: &Engine, quota: Quota) -> (Tenant, Handler) {
    let tenant = engine.tenant("t", quota);
    let puppet = handler_of((engine, &tenant), "puppet", |_| {}).await;
    (tenant, puppet)
}

/// Waits until `heavy` has computed for a hundred turns' time with no turn for `light` between.
async fn outweighs(heavy: &Tenant, light: &Tenant) {
    let now = || (heavy.usage().cpu, light.usage().cpu);
    let since = Cell::new(now());
    until(|| {
        if now().1 != since.get().1 {
            since.set(now());
        }
        now().0 - since.get().0 > Duration::from_millis(200)
    })
    .await;
}

/// The exact shares are for the rota's own tests, and the benchmark.
#[tokio::test]
async fn cpu_goes_by_weight_and_not_by_the_number_of_calls() {
    let engine = engine(1 << 30);
    let (lone, lone_puppet) = puppet_under(&engine, weighing(u32::MAX)).await;
    let (crowd, crowd_puppet) = puppet_under(&engine, weighing(1)).await;
    let spinning = [
        Crowd::start(&lone_puppet, 1, "spin"),
        Crowd::start(&crowd_puppet, 20, "spin"),
    ];
    outweighs(&lone, &crowd).await;
    lone.set_quota(weighing(1));
    crowd.set_quota(weighing(u32::MAX));
    outweighs(&crowd, &lone).await;

    for calls in spinning {
        calls.stop().await;
    }
    // No call that was stopped in the queue has kept the core.
    completed(run(&lone_puppet, &[""]).await);
}

#[tokio::test]
async fn waiting_for_a_core_brings_no_timeout_nearer() {
    let (timeout, starved) = (Duration::from_secs(1), Duration::from_millis(500));
    let engine = engine(1 << 30);
    let (_, mighty) = puppet_under(&engine, weighing(u32::MAX)).await;
    let meek = engine.tenant("meek", weighing(1));
    let puppet = handler_of((&engine, &meek), "puppet", |s| s.limits.timeout = timeout).await;
    let spinning = Crowd::start(&mighty, 1, "spin");
    let starve = async {
        let mut used = None;
        while used.replace(meek.usage().cpu) != Some(meek.usage().cpu) {
            tokio::time::sleep(starved).await;
        }
        spinning.stop().await;
    };
    let spin = async {
        let began = Instant::now();
        failed(&run(&puppet, &["spin"]).await, Timeout, "1s");
        began.elapsed()
    };
    let (took, ()) = tokio::join!(spin, starve);
    assert!(took >= timeout + starved, "{took:?}");
}

#[tokio::test]
async fn calls_past_a_quota_wait_across_the_tenants_handlers_and_hold_up_no_other() {
    let engine = engine(1 << 30);
    let (tenant, first) = puppet_under(&engine, with_calls(3)).await;
    let second = handler_of((&engine, &tenant), "puppet", |_| {}).await;
    let (_, neighbour) = puppet_under(&engine, with_calls(3)).await;
    let settles_at = async |calls| {
        until(|| tenant.usage().calls >= calls).await;
        // Any call that could start has had its turn by the end of this one.
        completed(run(&neighbour, &["sleep=20"]).await);
        assert_eq!(tenant.usage().calls, calls);
    };
    let early = Crowd::start(&first, 5, FOR_EVER);
    settles_at(3).await;
    let late = Crowd::start(&second, 5, FOR_EVER);
    settles_at(3).await;
    tenant.set_quota(with_calls(5));
    settles_at(5).await;
    tenant.set_quota(with_calls(2));
    early.stop().await;
    settles_at(2).await;
    late.stop().await;
    settles_at(0).await;
}

#[tokio::test]
async fn waiting_for_a_place_brings_no_timeout_nearer() {
    let engine = engine(1 << 30);
    let (tenant, blocker) = puppet_under(&engine, with_calls(1)).await;
    let timeout = Duration::from_secs(1);
    let puppet = handler_of((&engine, &tenant), "puppet", |s| s.limits.timeout = timeout).await;
    let blocking = Crowd::start(&blocker, 1, FOR_EVER);
    until(|| tenant.usage().calls == 1).await;
    let unblock = async {
        tokio::time::sleep(timeout).await;
        blocking.stop().await;
    };
    completed(tokio::join!(run(&puppet, &["sleep=20"]), unblock).0);
}

#[tokio::test]
async fn a_spent_memory_quota_blames_no_record_and_frees_only_the_tenants_idle_instances() {
    let engine = engine(1 << 30);
    let [tenant, other] = ["a", "b"].map(|name| engine.tenant(name, with_memory(16 * MIB)));
    let mut probes = Vec::new();
    for owner in [&other, &tenant, &tenant] {
        probes.push(handler_of((&engine, owner), "probe", |_| {}).await);
    }
    completed(run(&probes[0], &["leak 9000000"]).await);
    completed(run(&probes[1], &["leak 9000000"]).await);
    host_failed(
        run(&probes[2], &["leak 9000000"]).await,
        "tenant's memory quota",
    );
    completed(run(&probes[2], &["leak 9000000"]).await);
    assert_eq!(ask(&probes[0], "calls").await, "2");
    failed(
        &run(&probes[2], &["leak 99000000"]).await,
        Memory,
        "[limits]",
    );

    other.set_quota(with_memory(4 * MIB));
    assert_eq!(other.usage().memory, 0);
    let tenant = Some(other);
    let refusal = start(
        &engine,
        "probe",
        Settings {
            tenant,
            ..settings()
        },
    )
    .await;
    assert!(refusal.err().unwrap().to_string().contains("memory quota"));
}

#[tokio::test]
async fn a_tenant_with_no_quota_leaves_its_neighbour_memory_and_mappings() {
    for (memory, mappings, cause) in [(64 * MIB, 9999, "budget"), (1 << 30, 280, "mappings")] {
        let engine = engine_with(|c| (c.memory_budget, c.mapping_budget) = (memory, mappings));
        let (greedy, flood) = puppet_under(&engine, Quota::default()).await;
        let (modest, puppet) = puppet_under(&engine, Quota::default()).await;
        let mut flooding = Crowd::start(&flood, 100, FOR_EVER);
        // At the first failure, others may still be half made and count as instances.
        while flooding.runs.len() >= 50 {
            host_failed(flooding.runs.join_next().await.unwrap().unwrap(), cause);
        }
        assert!(greedy.usage().instances >= 25);
        let waiting = Crowd::start(&puppet, 10, FOR_EVER);
        until(|| modest.usage().instances == 10).await;
        waiting.stop().await;
    }
}

#[tokio::test]
async fn a_log_quota_covers_all_of_a_tenants_handlers() {
    let engine = engine(1 << 30);
    let log_bytes_per_second = Some(0);
    let tenant = engine.tenant(
        "t",
        Quota {
            log_bytes_per_second,
            ..Quota::default()
        },
    );
    let mut pipeline = String::new();
    let probe = handler_of((&engine, &tenant), "probe", |s| {
        pipeline.clone_from(&s.pipeline)
    })
    .await;
    completed(run(&probe, &["log hushed"]).await);
    tenant.set_quota(Quota::default());
    completed(run(&probe, &["log heard"]).await);
    let log = log_of(&pipeline);
    assert!(log.contains("heard") && !log.contains("hushed"), "{log}");
}

#[tokio::test]
async fn a_tenant_reads_files_in_its_own_turn() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("file"), "text").unwrap();
    let engine = engine(1 << 30);
    let tenant = engine.tenant("t", Quota::default());
    let grant = |s: &mut Settings| _ = s.grants.dirs.insert("/data".into(), dir.path().into());
    let probe = handler_of((&engine, &tenant), "probe", grant).await;
    let finish = run(&probe, &["read /data/file"]).await;
    assert!(!finish.waited);
    assert_eq!(replacement(&completed(finish)[0]), "text");
}
