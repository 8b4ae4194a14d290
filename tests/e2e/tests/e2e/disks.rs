//! What wasmill keeps on disk, when that is full, damaged or no longer needed.

use std::fs;

use wasmill_e2e::{Fleet, Run, numbered};

#[test]
fn a_host_removes_the_cached_state_of_pipelines_deleted_while_it_runs_or_is_down() {
    let mut fleet = Fleet::new();
    let tenant = fleet.add_tenant();
    fleet.grant(&tenant, "state", true);
    let disk = tempfile::tempdir().unwrap();
    let serve = || {
        let host = Run::start(fleet.command().env("WASMILL_STATE_DIR", disk.path()));
        host.wait_until("readiness", || host.get("/readyz").0 == 200);
        host
    };
    let folder = |name: &str| disk.path().join(format!("{name}.0"));
    // A stopped pipeline's that is no tenant's.
    fs::create_dir(folder("alone")).unwrap();
    fs::write(folder("alone").join(".lock"), "").unwrap();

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
    assert!(mark.exists() && folder("alone").exists());
}
