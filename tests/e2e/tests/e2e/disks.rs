//! What wasmill keeps on disk, when that is full, damaged or no longer needed.

use std::fs;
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
