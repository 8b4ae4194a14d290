//! Bad files, what a component says of itself, and the compile cache.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use wasmill_sandbox::{Engine, EngineConfig, Handler, MAX_COMPONENT_BYTES, World};

use crate::support::*;

#[test]
fn each_kind_of_bad_file_is_refused_with_its_cause_and_a_remedy() {
    let dir = tempfile::tempdir().unwrap();
    let file = |name: &str, bytes: &[u8]| {
        fs::write(dir.path().join(name), bytes).unwrap();
        dir.path().join(name)
    };
    let huge = File::create(dir.path().join("huge")).unwrap();
    huge.set_len(MAX_COMPONENT_BYTES + 1).unwrap();
    let whole = fs::read(guest_path("forward")).unwrap();
    let engine = engine(1 << 30);
    #[rustfmt::skip]
    let cases = [
        (dir.path().join("absent"), "No such file", "check the path"),
        (dir.path().to_owned(), "not a file", "give a .wasm"),
        (dir.path().join("huge"), "limit of 128 MiB", "build it optimised"),
        (file("empty", b""), "not a WebAssembly component", "wasmill build"),
        (file("text", b"name = 'orders'"), "not a WebAssembly component", "wasmill build"),
        (file("core", b"\0asm\x01\0\0\0"), "core module", "wasm32-wasip2"),
        (file("cut", &whole[..whole.len() / 2]), "damaged", "build it again"),
        (file("bare", b"\0asm\x0d\0\x01\0"), "wrong world", "wasmill SDK"),
        (guest_path("mistyped"), "`handle` is of the wrong type", "build it for"),
        (guest_path("unlinkable"), "example:database/queries", "remove the import"),
    ];
    for (path, cause, remedy) in cases {
        let error = format!("{:#}", engine.load(&path).unwrap_err());
        for words in [path.to_str().unwrap(), cause, remedy] {
            assert!(error.contains(words), "{words:?} is not in: {error}");
        }
    }
}

#[test]
fn a_component_tells_its_world_size_and_needs() {
    assert_eq!(component("plain").world(), World::Handler);
    assert_eq!(component("puppet").world(), World::PullHandler);
    assert!(component("batch-puppet").is_batch());
    assert!(component("forward").grants_needed().is_empty());

    let probe = component("probe");
    let needs = ["allow.http", "allow.dirs", "secrets"];
    assert_eq!(probe.grants_needed(), needs);
    assert_eq!(probe.size(), guest_path("probe").metadata().unwrap().len());
    assert!((probe.imports().iter()).any(|name| name == "wasmill:handler/pull@0.1.0"));
    assert_eq!(probe.digest().strip_prefix("sha256:").unwrap().len(), 64);
    assert_ne!(probe.digest(), component("plain").digest());
}

/// Loads and runs a guest as a new process would, and returns the cache's entries.
async fn start_with(cache: &Path) -> Vec<PathBuf> {
    let config = EngineConfig {
        cache_dir: Some(cache.to_owned()),
        ..EngineConfig::default()
    };
    let component = Engine::new(config).unwrap().load(&guest_path("forward"));
    let handler = Handler::new(component.unwrap(), settings()).await.unwrap();
    assert_eq!(ask(&handler, "hello").await, "hello");
    let entries = fs::read_dir(cache.join("compiled")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[tokio::test]
async fn a_cache_entry_is_private_and_reused_until_it_is_damaged() {
    let dir = tempfile::tempdir().unwrap();
    let [entry] = &start_with(dir.path()).await[..] else {
        panic!("expected one entry");
    };
    // Holding it open keeps its inode number from being given to a replacement.
    let first = File::open(entry).unwrap();
    let is_first = || entry.metadata().unwrap().ino() == first.metadata().unwrap().ino();
    assert_eq!(entry.metadata().unwrap().mode() & 0o077, 0);

    start_with(dir.path()).await;
    assert!(is_first(), "the entry was written again");

    let mut bytes = fs::read(entry).unwrap();
    bytes[20_000] ^= 1;
    fs::write(entry, bytes).unwrap();
    start_with(dir.path()).await;
    assert!(!is_first(), "the damaged entry was used");
}

#[tokio::test]
async fn a_cache_folder_that_others_can_write_to_is_not_used() {
    let dir = tempfile::tempdir().unwrap();
    let shared = dir.path().join("compiled");
    fs::create_dir(&shared).unwrap();
    fs::set_permissions(&shared, Permissions::from_mode(0o777)).unwrap();
    assert!(start_with(dir.path()).await.is_empty());
}

#[test]
fn the_cache_keeps_within_its_size_and_takes_no_entry_for_another_components() {
    let dir = tempfile::tempdir().unwrap();
    let load = |guest| {
        let cache = (Some(dir.path().to_owned()), 1);
        let engine = engine_with(|config| (config.cache_dir, config.cache_bytes) = cache);
        let world = engine.load(&guest_path(guest)).unwrap().world();
        let entries = fs::read_dir(dir.path().join("compiled")).unwrap();
        let [entry] = &entries.map(Result::unwrap).collect::<Vec<_>>()[..] else {
            panic!("expected only the newest entry");
        };
        (world, entry.path())
    };
    let (_, plain) = load("plain");
    let (_, forward) = load("forward");
    fs::rename(forward, plain).unwrap();
    assert_eq!(load("plain").0, World::Handler);
}
