//! Bad input is refused with its cause, and disturbs nothing that runs.

use std::fs::{self, File};

use serde_json::{Value, json};
use wasmill_e2e::{Fleet, Record, Run, guest};

use super::{assert_flows, forged, one_host, version_records};

#[test]
fn deploy_stores_nothing_of_a_bad_component_or_a_manifest_beyond_its_grants() {
    let (fleet, mut pipeline, host) = one_host(1);
    pipeline.deploy();
    let file = |name: &str| pipeline.dir().join(name);
    File::create(file("huge"))
        .unwrap()
        .set_len((128 << 20) + 1)
        .unwrap();
    fs::write(file("cut"), &fs::read(guest("puppet")).unwrap()[..5000]).unwrap();
    fs::write(file("text"), "not wasm").unwrap();
    let cases: [(&str, Value, &str); 16] = [
        ("component", "huge".into(), "too large"),
        ("component", "cut".into(), "damaged"),
        ("component", "text".into(), "not a WebAssembly component"),
        ("component", guest("mistyped").to_str().into(), "wrong type"),
        ("limits.memory", "64KiB".into(), "memory"),
        ("input.topics", ["other.in"].into(), "may read only"),
        ("input.topics", ["^.*"].into(), "could match topics"),
        ("output.topics", ["other.out"].into(), "may write only"),
        ("output.dead-letters", "other.dead".into(), "not granted"),
        ("allow.http", ["https://api.test"].into(), "not granted"),
        ("config.home", "${HOME}".into(), "the variable HOME"),
        ("config.long", "x".repeat(70_000).into(), "limit of 64 KiB"),
        ("kafka.plugin.library.paths", "x".into(), "cannot set"),
        ("processing.buffer", "1GiB".into(), "quota of 512"),
        ("processing.drain", "1h".into(), "quota of 10s"),
        ("allow.state", true.into(), "state is not granted"),
    ];
    for (path, value, cause) in cases {
        let before = pipeline.get(path).cloned();
        pipeline.set(path, value);
        pipeline.attempt("deploy").assert_error(&[cause]);
        match before {
            Some(value) => pipeline.set(path, value),
            None => pipeline.unset(path),
        };
    }
    let control = fleet.control(&pipeline.tenant);
    assert_eq!(control.offsets(1).end, 1);
    assert_eq!(version_records(&fleet, &pipeline.tenant).len(), 1);
    assert_flows(&pipeline, &host);
}

#[test]
fn a_host_refuses_a_bad_version_whatever_client_wrote_it() {
    let (fleet, pipeline, host) = one_host(1);
    pipeline.deploy();
    let control = fleet.control(&pipeline.tenant);
    let good = version_records(&fleet, &pipeline.tenant).remove(0);
    let with = |lines: &str| {
        let mut version = good.clone();
        let input = &pipeline.input.name;
        version["release"]["manifest"] = format!("input.topics = ['{input}']\n{lines}").into();
        version
    };
    let of = |digest: &str| {
        let mut version = good.clone();
        version["release"]["component"] = json!({"digest": digest, "size": 3, "offset": 0});
        version
    };
    let abc = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let (zeros, ones) = (format!("sha256:{:064}", 0), format!("sha256:{:064}", 1));
    let chunk = |digest: &str| Record::new(format!("chunk/{digest}/0"), "abc");
    control.send_to(1, [chunk(abc), chunk(&zeros)]);
    let cases = [
        (with("output.topics = ['other.out']"), "may write only"),
        (with("secrets.t.env = 'HOME'"), "only names its secrets"),
        (with("config.home = '${HOME}'"), "the variable HOME"),
        (with("allow.dirs.a = '/'"), "not granted"),
        (
            with("kafka.bootstrap.servers = '127.0.0.1:1'"),
            "cannot set",
        ),
        (with("name = 'other.p'"), "cannot set `name`"),
        (with("["), "not valid"),
        (of(abc), "not a WebAssembly component"),
        (of(&zeros), "corrupt"),
        (of(&ones), "incomplete"),
    ];
    for (number, (version, cause)) in (2..).zip(cases) {
        control.send_to(0, [forged(version, number)]);
        let mark = host.wait_for("the version to be marked", || {
            let mut marks = host.logs("version marked bad").into_iter();
            marks.find(|mark| mark["version"] == number)
        });
        assert!(mark["reason"].to_string().contains(cause), "{mark}");
        host.wait_until("the mark to be stored", || {
            let key = format!("bad/p/{number}");
            (super::stored(&fleet, &pipeline.tenant, 0).iter()).any(|(other, _)| *other == key)
        });
    }
    let listed = pipeline.ask("list");
    assert_eq!(
        (&listed[0]["version"], &listed[0]["state"]),
        (&json!(1), &json!("running"))
    );
    assert!(
        listed[0]["reason"]
            .to_string()
            .contains("version 11 is bad")
    );
    assert_flows(&pipeline, &host);
    assert!(host.logs("swapping").is_empty() && host.logs("version stopped").is_empty());
    pipeline.history().assert_promises_kept();
}

#[test]
fn a_host_that_starts_and_finds_a_bad_version_runs_the_last_that_worked() {
    let (fleet, pipeline, host) = one_host(1);
    pipeline.deploy();
    host.stop();
    let mut version = version_records(&fleet, &pipeline.tenant).remove(0);
    version["release"]["manifest"] = "input.topics = ['other.in']".into();
    (fleet.control(&pipeline.tenant)).send_to(0, [forged(version, 2)]);
    let host = fleet.serve();
    assert_flows(&pipeline, &host);
    assert_eq!(super::states(&pipeline.ask("history")), ["current", "bad"]);
}

#[test]
fn a_malformed_record_or_a_half_written_deploy_changes_nothing() {
    let (fleet, pipeline, host) = one_host(1);
    pipeline.deploy();
    let control = fleet.control(&pipeline.tenant);
    let good = version_records(&fleet, &pipeline.tenant).remove(0);
    let (mut newer, mut huge) = (good.clone(), good.clone());
    newer["format"] = 2.into();
    huge["release"]["component"]["size"] = (1u64 << 40).into();
    let digest = format!("sha256:{:064}", 0);
    let upload = json!({"format": 1, "kind": "upload", "digest": digest, "size": 1 << 20});
    control.send_to(1, [Record::new(format!("chunk/{digest}/0"), "half")]);
    control.send_to(
        0,
        [
            Record::new(format!("upload/{digest}"), upload.to_string()),
            Record::new("noise", "\u{0}\u{1b}[2J"),
            Record::new("elsewhere", good.to_string()),
            forged(newer, 2),
            forged(huge, 3),
        ],
    );
    let causes = [
        "not a JSON object",
        "key should be",
        "format 2",
        "too large",
    ];
    host.wait_until("the tenant to be told", || {
        let log = pipeline.attempt("logs").assert_success();
        causes.iter().all(|cause| log.stdout.contains(cause))
    });
    assert_flows(&pipeline, &host);
    assert!(host.stop().logs("swapping").is_empty());

    let host = fleet.serve();
    assert_eq!(pipeline.on(&host)["version"], 1);
    assert_eq!(pipeline.deploy()["version"], 2);
}

#[test]
fn an_unknown_tenant_or_pipeline_is_named() {
    let (fleet, mut pipeline, host) = one_host(1);
    let attempt = |tenant, args| Run::start(&mut fleet.client(tenant, args)).wait();
    for args in [
        ["history", "absent"],
        ["pause", "absent"],
        ["logs", "absent"],
    ]
    .iter()
    {
        attempt(&pipeline.tenant, &args[..]).assert_error(&["has no pipeline `absent`"]);
    }
    pipeline.deploy();
    (pipeline.attempt("rollback")).assert_error(&["no earlier version"]);
    host.stop();
    let unserved = Run::start(&mut pipeline.client("deploy"));
    pipeline.tenant = wasmill_e2e::unique("nobody");
    (pipeline.attempt("deploy")).assert_error(&["unknown tenant", &pipeline.tenant]);
    assert!(!fleet.control(&pipeline.tenant).exists());
    unserved.wait().assert_error(&["no host serves"]);
}

#[test]
fn a_pipeline_past_the_quota_is_refused_by_deploy_and_by_the_host() {
    let mut fleet = Fleet::new();
    let tenant = fleet.add_tenant();
    fleet.grant(&tenant, "quotas.pipelines", 1);
    let (first, second) = (
        fleet.pipeline(&tenant, "z", 1),
        fleet.pipeline(&tenant, "a", 1),
    );
    let host = fleet.serve();
    first.deploy();
    second
        .attempt("deploy")
        .assert_error(&["quota of 1 pipeline"]);

    let mut version = version_records(&fleet, &tenant).remove(0);
    version["pipeline"] = "a".into();
    fleet.control(&tenant).send_to(0, [forged(version, 1)]);
    host.wait_until("the refusal", || {
        first.ask("list")[0]["reason"]
            .to_string()
            .contains("quota of 1")
    });
    assert!(second.on(&host).is_null());
    assert_eq!(first.deploy()["version"], 2);
    assert_flows(&first, &host);
}

#[test]
fn a_bad_host_file_is_refused_at_the_start_and_on_a_reload() {
    let (mut fleet, pipeline, host) = one_host(1);
    pipeline.deploy();
    fleet.grant(&pipeline.tenant, "topcs", ["a"]);
    let exit = Run::start(&mut fleet.command()).wait();
    exit.assert_error(&["host.toml", "line", "topcs"]);
    assert!(!fleet.reload(&host));
    assert_flows(&pipeline, &host);
}

#[test]
fn a_control_topic_whose_records_would_expire_is_not_served() {
    let mut fleet = Fleet::new();
    let tenant = fleet.add_tenant();
    let control = fleet.control(&tenant);
    (fleet.kafka).create_topic(&control.name, 2, &[("cleanup.policy", "compact,delete")]);
    let host = Run::start(&mut fleet.command());
    let reason = host.wait_for_log("cannot serve the tenant yet")["reason"].take();
    assert!(reason.to_string().contains("compact alone"), "{reason}");
    control.configure(&[("cleanup.policy", "compact")]);
    host.wait_until("the host to be ready", || host.get("/readyz").0 == 200);
}

#[test]
fn a_stored_manifest_names_no_file_on_the_machine_of_whoever_operates_it() {
    let (fleet, pipeline, host) = one_host(1);
    pipeline.deploy();
    // So that nobody marks the version bad.
    host.stop();
    let mut version = version_records(&fleet, &pipeline.tenant).remove(0);
    version["release"]["manifest"] = format!(
        "input.topics = ['{}']\nkafka.security.protocol = 'ssl'\nkafka.ssl.truststore.location = 'absent'",
        pipeline.output.name
    )
    .into();
    (fleet.control(&pipeline.tenant)).send_to(0, [forged(version, 2)]);
    let mut command = fleet.client(&pipeline.tenant, &["offsets", "show", "p", "--json"]);
    let exit = Run::start(&mut command).wait().assert_success();
    // Only the forged version reads this topic.
    assert!(exit.stdout.contains(&pipeline.output.name));
}
