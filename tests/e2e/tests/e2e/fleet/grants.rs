//! What the operator's file gives a tenant, and takes away again.

use std::fs;
use std::os::unix::fs::symlink;

use wasmill_e2e::{Deployed, Exit, Fleet, Record, Run, miscounts, wasmill};

use super::{assert_flows, probe};

/// Deploys with more lines in the manifest than `set` can write.
fn deploy_with(pipeline: &Deployed, lines: &str) -> Exit {
    let file = pipeline.dir().join("wasmill.toml");
    fs::write(file, format!("{}\n{lines}", pipeline.manifest_text())).unwrap();
    let mut command = wasmill();
    command.arg("deploy").current_dir(pipeline.dir());
    command.env("WASMILL_TENANT", &pipeline.tenant);
    Run::start(command.env("DEPLOYERS", "deployers-own")).wait()
}

#[test]
fn the_operator_supplies_secrets_and_no_topic_ever_holds_one() {
    let mut fleet = Fleet::new();
    let tenant = fleet.add_tenant();
    fs::write(fleet.dir().join("token"), "operators-first\n").unwrap();
    fleet.grant(&tenant, "secrets.token.file", "token");
    fleet.grant(&tenant, "secrets.unnamed.file", "token");
    let (mut pipeline, host) = (fleet.pipeline(&tenant, "p", 1), fleet.serve());
    pipeline.use_guest("probe").set("kafka.linger.ms", 7);
    pipeline.set("kafka.sasl.password", "${DEPLOYERS}");
    let secrets = "# deployers-own\n[secrets]\ntoken = { env = 'DEPLOYERS' }";
    deploy_with(&pipeline, secrets).assert_success();
    deploy_with(&pipeline, "[secrets]\nother = { env = 'HOME' }").assert_error(&["`other`"]);

    assert_eq!(
        probe(&pipeline, &host, "secret token"),
        r#"Some("operators-first")"#
    );
    assert_eq!(probe(&pipeline, &host, "secret unnamed"), "None");
    assert_eq!(probe(&pipeline, &host, "tell-token reject"), "dead letter");
    fs::write(fleet.dir().join("token"), "operators-second").unwrap();
    assert!(fleet.reload(&host));
    host.wait_for_log("version swapped in");
    assert_eq!(
        probe(&pipeline, &host, "secret token"),
        r#"Some("operators-second")"#
    );

    let log = host.stop().stderr.clone();
    let records = [fleet.control(&tenant), fleet.status(&tenant)].map(|topic| topic.read());
    let values = records.iter().flatten().filter_map(|r| r.value.as_deref());
    let all = values.fold(log, |all, value| all + &String::from_utf8_lossy(value));
    assert!(all.contains("linger.ms") && all.contains("log [redacted]"));
    for private in ["operators-", "deployers-own", "DEPLOYERS", "sasl.password"] {
        assert!(!all.contains(private), "{private}");
    }
}

#[test]
fn a_version_is_not_to_blame_if_the_host_has_lost_the_tenants_directory() {
    let mut fleet = Fleet::new();
    let (tenant, root) = (fleet.add_tenant(), fleet.dir().join("root"));
    fs::create_dir(&root).unwrap();
    fleet.grant(&tenant, "dir", "root");
    let (pipeline, host) = (fleet.pipeline(&tenant, "p", 1), fleet.serve());
    pipeline.deploy();

    fs::remove_dir(&root).unwrap();
    deploy_with(&pipeline, "[allow.dirs]\n'/data' = 'lookup'")
        .assert_error(&["cannot open the tenant's directory"]);
    assert_flows(&pipeline, &host);
    let mended = fleet.dir().join("mended");
    fs::create_dir_all(mended.join("lookup")).unwrap();
    fs::rename(mended, root).unwrap();
    host.wait_until("the new version", || pipeline.on(&host)["version"] == 2);
}

#[test]
fn no_link_leads_out_of_the_tenants_directory() {
    let mut fleet = Fleet::new();
    let tenant = fleet.add_tenant();
    let (root, outside) = (fleet.dir().join("root"), fleet.dir().join("outside"));
    for (dir, text) in [(&root.join("lookup"), "inside"), (&outside, "outside")] {
        fs::create_dir_all(dir).unwrap();
        fs::write(dir.join("note"), text).unwrap();
    }
    symlink("../outside", root.join("link")).unwrap();
    symlink(outside.join("note"), root.join("lookup/link")).unwrap();
    fleet.grant(&tenant, "dir", "root");
    let (mut pipeline, host) = (fleet.pipeline(&tenant, "p", 1), fleet.serve());
    pipeline.use_guest("probe").set("retry.attempts", 1);
    let deploy = |path: &str| deploy_with(&pipeline, &format!("[allow.dirs]\n'/data' = '{path}'"));

    deploy("./lookup").assert_success();
    deploy("../outside").assert_error(&["not granted"]);
    deploy(outside.to_str().unwrap()).assert_error(&["not granted"]);
    deploy("link").assert_error(&["\"link\" within the tenant's directory"]);
    assert_eq!(probe(&pipeline, &host, "read /data/note"), "inside");
    assert_eq!(probe(&pipeline, &host, "read /data/link"), "dead letter");

    // The panic makes the host open the directory again, for a new instance.
    fs::rename(root.join("lookup"), root.join("moved")).unwrap();
    symlink(&outside, root.join("lookup")).unwrap();
    assert_eq!(probe(&pipeline, &host, "panic"), "dead letter");
    assert_eq!(probe(&pipeline, &host, "read /data/note"), "inside");
}

#[test]
fn a_withdrawn_grant_stops_only_what_used_it_until_it_is_given_back() {
    let mut fleet = Fleet::new();
    let tenant = fleet.add_tenant();
    fleet.grant(&tenant, "http", ["https://api.test"]);
    let (mut user, other) = (
        fleet.pipeline(&tenant, "a", 1),
        fleet.pipeline(&tenant, "b", 1),
    );
    let host = fleet.serve();
    user.deploy();
    user.set("allow.http", ["https://api.test"]);
    user.deploy();
    other.deploy();
    assert_flows(&user, &host);

    assert!(fleet.unset(&format!("tenants.{tenant}.http")).reload(&host));
    host.wait_until("the pipeline to stop", || {
        user.on(&host)["state"] == "failed"
    });
    assert!(
        user.on(&host)["failure"]
            .to_string()
            .contains("https://api.test")
    );
    user.input.send([Record::new("k", "10")]);
    assert_flows(&other, &host);
    assert_eq!(user.output.written(), 10);
    assert_eq!((host.get("/readyz").0, host.get("/healthz").0), (200, 200));

    assert!(
        fleet
            .grant(&tenant, "http", ["https://api.test"])
            .reload(&host)
    );
    assert_flows(&user, &host);
    assert_eq!(user.on(&host)["version"], 2);
    assert_eq!(host.logs("version stopped").len(), 1);
    assert_eq!(host.logs("version swapped in").len(), 1);
    user.history().assert_promises_kept();
}

#[test]
fn state_needs_its_grant_and_outlasts_a_deploy_and_a_host() {
    let (mut fleet, mut pipeline, host) = super::one_host(2);
    let changelog = pipeline.use_counter();
    (pipeline.attempt("deploy")).assert_error(&["state is not granted"]);
    host.stop();

    fleet.grant(&pipeline.tenant, "state", true);
    for _ in 0..2 {
        let host = fleet.serve();
        pipeline.deploy();
        assert_flows(&pipeline, &host);
        host.stop();
    }
    assert!(
        changelog
            .name
            .starts_with(&format!("{}.p.state.", pipeline.tenant))
    );
    assert_eq!(
        miscounts(&pipeline.input, &pipeline.output, &changelog),
        [""; 0]
    );
}

#[test]
fn a_tenant_runs_in_its_pool_and_moves_when_the_operator_says() {
    let mut fleet = Fleet::new();
    let tenant = fleet.add_tenant();
    let pipeline = fleet.pipeline(&tenant, "p", 1);
    let (usual, special) = (
        fleet.serve(),
        Run::start(fleet.command().args(["--pool", "eu"])),
    );
    special.wait_for_log("listening");
    assert_eq!(special.logs("no tenant is in this pool").len(), 1);
    assert_eq!(pipeline.deploy()["hosts"].as_array().unwrap().len(), 1);
    assert_flows(&pipeline, &usual);
    assert!(pipeline.on(&special).is_null());

    fleet.grant(&tenant, "pools", ["eu"]);
    assert!(fleet.reload(&usual));
    usual.wait_for_log("tenant no longer served");
    assert!(fleet.reload(&special));
    assert_flows(&pipeline, &special);
    assert!(pipeline.on(&usual).is_null());
    pipeline.history().assert_promises_kept();
}
