//! The JSON Schemas by which editors complete and check the two TOML files.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use wasmill_cluster::tools::output;
use wasmill_e2e::wasmill;
use wasmill_manual::{files, pages, root};

const LEAST: &str = "name = 'a'\ncomponent = 'a.wasm'\ninput.topics = ['a']\n";

fn committed(file: &str) -> PathBuf {
    root().join(format!("docs/json-schema/{file}.json"))
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

/// What an editor would object to.
fn judge(schema: &Path, toml: &str) -> Result<(), String> {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    let schema = serde_json::from_str(&read(schema)).unwrap();
    compiler.add_resource("urn:file", schema).unwrap();
    let schema = compiler.compile("urn:file", &mut schemas).unwrap();
    let document: serde_json::Value = toml::from_str(toml).unwrap();
    (schemas.validate(&document, schema)).map_err(|error| format!("{error:#}"))
}

#[test]
fn the_committed_schemas_are_those_of_the_types_that_read_the_files() {
    for file in ["manifest", "host"] {
        let printed = output(wasmill().args(["json-schema", file])).unwrap();
        assert!(
            printed == read(committed(file)),
            "run `wasmill json-schema {file} > docs/json-schema/{file}.json`"
        );
        assert!(
            !printed.contains("[`"),
            "a key's doc comment is its help in editors, so it cannot link to Rust items"
        );
    }
}

#[test]
fn a_new_project_names_a_schema_that_it_has_and_meets() {
    let dir = TempDir::new().unwrap();
    output(wasmill().arg("new").arg(dir.path()).args(["--lang", "c"])).unwrap();
    let manifest = read(dir.path().join("wasmill.toml"));
    let first_line = manifest.lines().next().unwrap();
    let schema = (dir.path()).join(first_line.strip_prefix("#:schema ").unwrap());
    assert!(read(&schema) == read(committed("manifest")));
    judge(&schema, &manifest).unwrap();
}

#[test]
fn the_repositorys_manifests_and_the_manuals_host_files_meet_their_schemas() {
    let manifests = (files().into_iter())
        .filter(|path| path.ends_with("wasmill.toml"))
        .map(|path| read(root().join(path)));
    let host_files = (pages().into_iter().flat_map(|page| page.blocks))
        .filter(|block| block.language == "toml")
        .map(|block| block.text)
        .filter(|text| text.contains("[kafka]") && text.contains("[tenants."));
    for (file, texts) in [
        ("manifest", Vec::from_iter(manifests)),
        ("host", Vec::from_iter(host_files)),
    ] {
        assert!(!texts.is_empty());
        for text in texts {
            assert_eq!(judge(&committed(file), &text), Ok(()), "{text}");
        }
    }
}

#[test]
fn an_editor_takes_every_form_of_a_value_and_marks_mistakes() {
    let judge_line = |line| judge(&committed("manifest"), &format!("{LEAST}{line}"));
    for line in [
        "input.start = '2027-01-01T00:00:00Z'",
        "input.bad-map = 'no-repeats'",
        "processing.guarantee = '${GUARANTEE}'",
        "processing.ordering = 'none'",
        "retry = { attempts = 'unlimited', hold-after = 5, on-failure = 'block-key' }",
        "limits = { memory = 1048576, output = '1MiB', timeout = '5s' }",
        "secrets.token.file = 'token'",
        "kafka = { linger.ms = 5, 'check.crcs' = true }",
    ] {
        assert_eq!(judge_line(line), Ok(()), "{line}");
    }
    for (line, place) in [
        ("retries = 3", "retries"),
        ("input.start = 'first'", "/input/start"),
        ("processing.guarantee = 'once'", "/processing/guarantee"),
        ("processing.concurrency = 0", "/processing/concurrency"),
        ("retry.attempts = 'never'", "/retry/attempts"),
        ("limits.timeout = 5", "/limits/timeout"),
        ("secrets.token = 'in place'", "/secrets/token"),
        ("state.dir = 'for the host alone'", "dir"),
    ] {
        let error = judge_line(line).unwrap_err();
        assert!(error.contains(place), "{line}: {error}");
    }
    let error = judge(&committed("host"), "[kafka]\n[tenants.a]\ntopic = []").unwrap_err();
    assert!(error.contains("/tenants/a"), "{error}");
}
