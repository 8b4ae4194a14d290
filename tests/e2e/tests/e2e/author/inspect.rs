//! `wasmill inspect`.

use std::fs;

use serde_json::{Value, json};
use wasmill_e2e::guest;

use super::Project;

#[test]
fn it_shows_the_world_the_imports_the_size_the_digest_and_the_grants() {
    let project = Project::new("probe", "");
    let inspect = |args: &[&str]| project.start(args).wait().assert_success().stdout.clone();
    let facts =
        || serde_json::from_str::<Value>(&inspect(&["inspect", "handler.wasm", "--json"])).unwrap();
    let probe = facts();
    assert_eq!(probe["world"], "pull-handler");
    assert_eq!(probe["size"], fs::metadata(guest("probe")).unwrap().len());
    assert_eq!(
        probe["grants"],
        json!(["allow.http", "allow.dirs", "secrets"])
    );
    let text = inspect(&["inspect", "handler.wasm"]);
    for part in [
        "pull-handler",
        "wasmill:handler/secrets@",
        "allow.http",
        probe["digest"].as_str().unwrap(),
    ] {
        assert!(text.contains(part), "{text} lacks {part}");
    }

    project.use_guest("batch-puppet");
    let batch = facts();
    assert_eq!(
        (&batch["world"], &batch["grants"]),
        (&json!("batch-handler"), &json!([]))
    );
    assert_ne!(batch["digest"], probe["digest"]);
    assert_ne!(batch["imports"], probe["imports"]);
}

#[test]
fn a_file_that_is_no_component_is_named() {
    let exit = Project::new("probe", "")
        .start(&["inspect", "wasmill.toml"])
        .wait();
    exit.assert_error(&["wasmill.toml", "not a WebAssembly component"]);
}
