//! The commands for a handler's author, which need no Kafka.

mod building;
mod cases;
mod dev;
mod inspect;
mod state;
mod update;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use wasmill_e2e::{Exit, Run, guest, wasmill};

/// No variable that it names is set, and nothing needs to listen at its origin.
const MANIFEST: &str = r#"
name = "trial"
component = "handler.wasm"
input.topics = ["in"]
output.topics = ["out", "other"]
limits.timeout = "5s"
config.colour = "red"
secrets.token = { env = "UNSET_TOKEN" }
allow.http = ["http://127.0.0.1:1"]
kafka."bootstrap.servers" = "${UNSET_BROKERS}"
"#;

/// A folder with a manifest, a component and cases.
struct Project(TempDir);

impl Project {
    fn new(component: &str, cases: &str) -> Self {
        let project = Self(TempDir::new().unwrap());
        project.save("wasmill.toml", MANIFEST);
        project.save("cases.jsonl", cases);
        project.use_guest(component);
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// By renaming, so that a watcher sees one change.
    fn save(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(".saving"), content).unwrap();
        fs::rename(self.path(".saving"), self.path(name)).unwrap();
    }

    fn use_guest(&self, name: &str) {
        self.save("handler.wasm", fs::read(guest(name)).unwrap());
    }

    fn cases(&self) -> String {
        fs::read_to_string(self.path("cases.jsonl")).unwrap()
    }

    fn start(&self, args: &[&str]) -> Run {
        Run::start(wasmill().args(args).current_dir(self.0.path()))
    }

    fn test(&self) -> Exit {
        self.start(&["test"]).wait()
    }
}
