//! The metrics as Prometheus sees them, and the files that name them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use wasmill_cluster::programs::promtool;
use wasmill_cluster::tools::output;
use wasmill_e2e::{Fleet, Pipeline, Run, http_get, now_ms, numbered, obeying};

use super::{await_stuck, stuck_on};

fn shipped(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../examples/deploy")
        .join(path)
}

/// What promtool objects to in `text`, given as the file `$1` of this command line.
fn objection(command_line: &str, text: &str) -> Option<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let mut shell = Command::new("sh");
    shell
        .args(["-c", &format!(r#""$0" {command_line}"#)])
        .arg(promtool().unwrap());
    output(shell.arg(file.path()))
        .err()
        .map(|error| error.to_string())
}

const CHECK_METRICS: &str = r#"check metrics < "$1""#;
const CHECK_RULES: &str = r#"check rules "$1""#;

fn scrape(run: &Run) -> String {
    http_get(run.address(), "/metrics", &[("host", run.address())])
        .unwrap()
        .1
}

/// The metrics, and the values of labels, that `queries` name and `scraped` lacks.
fn unknown_names<'a>(queries: &'a str, scraped: &str) -> Vec<&'a str> {
    let words = queries.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let names = words.filter(|word| word.starts_with("wasmill_") || word.starts_with("process_"));
    let is_scraped = |name: &str| {
        ['{', ' ']
            .iter()
            .any(|next| scraped.contains(&format!("\n{name}{next}")))
    };
    let mut unknown: Vec<_> = names.filter(|name| !is_scraped(name)).collect();
    for selector in queries
        .split('{')
        .skip(1)
        .filter_map(|rest| rest.split('}').next())
    {
        for (label, values) in selector
            .split(',')
            .filter_map(|matcher| matcher.split_once('='))
        {
            let values = values.trim_matches(['~', '"']).split('|');
            let is_scraped =
                |value: &str| scraped.contains(&format!("{}=\"{value}\"", label.trim()));
            let is_ours = ["reason", "outcome", "result"].contains(&label.trim());
            unknown.extend(values.filter(|value| is_ours && !is_scraped(value)));
        }
    }
    unknown
}

fn dashboard_queries() -> Vec<String> {
    let text = fs::read_to_string(shipped("monitoring/dashboard.json")).unwrap();
    let dashboard: serde_json::Value = serde_json::from_str(&text).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels.flat_map(|panel| panel["targets"].as_array().unwrap());
    targets
        .map(|target| target["expr"].as_str().unwrap().into())
        .collect()
}

#[test]
fn promtool_accepts_a_hosts_metrics_and_they_have_all_that_the_shipped_files_name() {
    let mut fleet = Fleet::new();
    let tenant = fleet.add_tenant();
    let pipelines = ["one", "two"].map(|name| fleet.pipeline(&tenant, name, 1));
    let host = fleet.serve();
    for pipeline in &pipelines {
        pipeline.input.send(numbered(0..10, 2));
        pipeline.deploy();
    }
    host.wait_until("the records", || host.done() == 20);
    let scraped = scrape(&host);
    assert_eq!(objection(CHECK_METRICS, &scraped), None);
    assert!(objection(CHECK_METRICS, &scraped.replace("_total", "")).is_some());

    let files = ["monitoring/alerts.yaml", "kubernetes/scaling.yaml"];
    let files = files.map(|file| fs::read_to_string(shipped(file)).unwrap());
    for queries in files.iter().chain(&dashboard_queries()) {
        assert_eq!(unknown_names(queries, &scraped), [""; 0], "{queries}");
    }
    let planted = r#"wasmill_lag + wasmill_waiting_partitions{reason=~"hold|nap"}"#;
    assert_eq!(unknown_names(planted, &scraped), ["wasmill_lag", "nap"]);
}

#[test]
fn the_alerts_fire_when_they_should_and_the_dashboards_queries_parse() {
    let mut test = Command::new(promtool().unwrap());
    output(
        test.args(["test", "rules"])
            .arg(shipped("monitoring/alerts.test.yaml")),
    )
    .unwrap();

    let as_rules = |queries: &[String]| {
        let rule = |(n, query): (usize, &String)| serde_json::json!({"record": format!("panel{n}"), "expr": query.replace("$__rate_interval", "1m")});
        let rules: Vec<_> = queries.iter().enumerate().map(rule).collect();
        serde_json::json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string()
    };
    assert_eq!(
        objection(CHECK_RULES, &as_rules(&dashboard_queries())),
        None
    );
    assert!(objection(CHECK_RULES, &as_rules(&["sum(".into()])).is_some());
}

#[test]
fn the_metrics_of_a_stuck_pipeline_give_its_true_backlog_and_the_reason() {
    let pipeline = stuck_on("alice");
    let run = pipeline.start();
    await_stuck(&run);
    let expected = [
        ("wasmill_backlog", 2),
        ("wasmill_waiting_partitions", 1),
        (r#"wasmill_waiting_partitions{reason="blocked-key"}"#, 1),
    ];
    assert_eq!(expected.map(|(name, _)| (name, run.metric(name))), expected);
    let age = || run.metric("wasmill_oldest_unfinished_age_seconds");
    run.wait_until("the record to age", || (1..600).contains(&age()));
    let scraped = scrape(&run);
    assert_eq!(objection(CHECK_METRICS, &scraped), None);
    assert!(!scraped.contains("alice"));
}

#[test]
fn latencies_count_every_record_of_a_trickle_in_its_bucket() {
    let pipeline = Pipeline::new(1);
    let old = |n, order| obeying(n, "k", order).at(now_ms() - 20 * 60_000);
    pipeline.input.send([
        old(0, ""),
        obeying(1, "k", ""),
        old(2, "sleep=300"),
        old(3, "skip"),
    ]);
    let run = pipeline.start();
    run.wait_until("the records", || run.done() == 4);
    let scraped = scrape(&run);
    let up_to = |name: &str, bound: &str| -> u64 {
        let (name, bound) = (
            format!("wasmill_{name}_seconds_bucket"),
            format!("le={bound:?}"),
        );
        let line = scraped
            .lines()
            .find(|line| line.starts_with(&name) && line.contains(&bound));
        line.unwrap().rsplit(' ').next().unwrap().parse().unwrap()
    };
    let end_to_end = ["600.0", "3600.0", "+Inf"].map(|bound| up_to("end_to_end_latency", bound));
    assert_eq!(end_to_end, [1, 4, 4]);
    assert_eq!(up_to("call_duration", "+Inf"), 4);
    assert!(up_to("call_duration", "0.25") < 4);
}
