//! What wasmill keeps on disk, when that is full, damaged or no longer needed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use wasmill_e2e::{Exit, Fleet, Pipeline, Run, numbered, obeying};

/// Runs to the end with no room for a file of over `kib`, and a compile cache of the pipeline's own.
fn run_short_of_room(pipeline: &Pipeline, kib: u32) -> Exit {
    let own = pipeline.command();
    // Unlike a small file system, this takes no privilege. Writes fail as they do on a full disk.
    let script = format!(
        "trap '' XFSZ; ulimit -f {}; exec \"$@\" --until-end",
        2 * kib
    );
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, "sh"]).arg(own.get_program());
    shell
        .args(own.get_args())
        .env("WASMILL_CACHE_DIR", pipeline.dir());
    Run::start(shell.env("WASMILL_STATE_DIR", pipeline.state_dir())).wait()
}

#[test]
fn a_compile_cache_with_no_room_costs_a_warning_and_leaves_no_stub() {
    let mut pipeline = Pipeline::new(1);
    pipeline.use_guest("forward").input.send(numbered(0..10, 5));
    let exit = run_short_of_room(&pipeline, 32).assert_success();
    assert_eq!(exit.logs("cannot write to the compile cache").len(), 1);
    assert_eq!(
        fs::read_dir(pipeline.dir().join("compiled"))
            .unwrap()
            .count(),
        0
    );
    pipeline.history().assert_promises_kept();
}

#[test]
fn state_with_no_room_ends_the_pipeline_with_a_remedy_and_none_is_lost() {
    let mut pipeline = Pipeline::new(1);
    pipeline.use_counter();
    pipeline.set("state.cache", "1MiB");
    let large = (0..60).map(|n| obeying(n, &format!("large-{n}"), "set=v:200000"));
    let records = numbered(0..1, 1).chain(large).chain(numbered(1..2, 1));
    pipeline.input.send(records);
    let place = pipeline.state_dir().display().to_string();
    // While it saves, while it restores, and while it creates the file.
    for kib in [4096, 2048, 16] {
        run_short_of_room(&pipeline, kib).assert_error(&[&place, "no state is lost", "make room"]);
        fs::remove_dir_all(&place).unwrap();
    }
    pipeline.input.send([obeying(0, "large-0", "get=v")]);
    pipeline.run_to_end();
    let mut texts = pipeline.output.texts();
    texts.sort();
    assert_eq!(texts, ["1", "2", "200000"]);
}

fn serve_on(fleet: &Fleet, disk: &Path) -> Run {
    let host = Run::start(fleet.command().env("WASMILL_STATE_DIR", disk));
    host.wait_until("readiness", || host.get("/readyz").0 == 200);
    host
}

fn hosted_folder(disk: &Path, pipeline: &str) -> PathBuf {
    disk.join(format!("tenants/{pipeline}.0"))
}

#[test]
fn a_host_removes_the_cached_state_of_pipelines_deleted_while_it_runs_or_is_down() {
    let mut fleet = Fleet::new();
    let tenant = fleet.add_tenant();
    fleet.grant(&tenant, "state", true);
    let disk = tempfile::tempdir().unwrap();
    let serve = || serve_on(&fleet, disk.path());
    let folder = |name: &str| hosted_folder(disk.path(), name);

    let host = serve();
    let [first, second, kept] = ["first", "second", "kept"].map(|name| {
        let mut pipeline = fleet.pipeline(&tenant, name, 1);
        pipeline.use_counter();
        pipeline.input.send(numbered(0..10, 5));
        pipeline.deploy();
        host.wait_until("the counts", || pipeline.caught_up());
        assert!(folder(&pipeline.name).exists());
        pipeline
    });
    let mark = folder(&kept.name).join("mark");
    fs::write(&mark, "").unwrap();
    first.ask("delete");
    host.wait_until("the first to go", || !folder(&first.name).exists());
    host.stop();
    second.attempt("delete");
    let host = serve();
    host.wait_until("the second to go", || !folder(&second.name).exists());
    host.stop();
    assert!(mark.exists());
}

#[test]
fn a_host_removes_cached_state_once_its_grant_or_its_tenant_is_gone() {
    let mut fleet = Fleet::new();
    let tenants = [(); 4].map(|()| fleet.add_tenant());
    for tenant in &tenants {
        fleet.grant(tenant, "state", true);
    }
    let disk = tempfile::tempdir().unwrap();
    let is_cached = |name: &str| hosted_folder(disk.path(), name).exists();
    // A stopped pipeline's that is no tenant's, whatever its name suggests.
    let alone = disk.path().join("some.orders.0");
    fs::create_dir(&alone).unwrap();
    fs::write(alone.join(".lock"), "").unwrap();

    let host = serve_on(&fleet, disk.path());
    let [mut dropped, withdrawn, removed, missed] = tenants.each_ref().map(|tenant| {
        let mut pipeline = fleet.pipeline(tenant, "p", 1);
        pipeline.use_counter();
        pipeline.deploy();
        assert!(is_cached(&pipeline.name));
        pipeline
    });
    dropped.use_guest("puppet").unset("allow.state");
    dropped.deploy();
    host.wait_until("the dropped state to go", || !is_cached(&dropped.name));

    fleet.grant(&withdrawn.tenant, "state", false);
    assert!(
        fleet
            .unset(&format!("tenants.{}", removed.tenant))
            .reload(&host)
    );
    host.wait_until("the withdrawn state to go", || !is_cached(&withdrawn.name));
    host.wait_until("the removed tenant's to go", || !is_cached(&removed.name));
    host.stop();
    assert!(is_cached(&missed.name));

    fleet.unset(&format!("tenants.{}", missed.tenant));
    let host = serve_on(&fleet, disk.path());
    host.wait_until("the last to go", || !is_cached(&missed.name));
    host.stop();
    assert!(alone.exists());
}
