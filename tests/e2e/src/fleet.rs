//! A host's file, its tenants, and pipelines that are deployed rather than run.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::process::Command;
use std::{fs, thread};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Exit, Kafka, Pipeline, Run, Signal, Topic, unique, wasmill};

pub struct Fleet {
    pub kafka: Kafka,
    settings: BTreeMap<String, Value>,
    tenants: Vec<String>,
    dir: TempDir,
}

impl Default for Fleet {
    fn default() -> Self {
        Self::new()
    }
}

impl Fleet {
    /// On the shared broker.
    pub fn new() -> Self {
        Self::on(&Kafka::shared())
    }

    pub fn on(kafka: &Kafka) -> Self {
        Self {
            kafka: kafka.clone(),
            settings: [("kafka.bootstrap.servers".into(), kafka.bootstrap().into())].into(),
            tenants: Vec::new(),
            dir: TempDir::new().unwrap(),
        }
    }

    /// Adds a tenant with a name of its own, who may use the topics that start with it.
    pub fn add_tenant(&mut self) -> String {
        let tenant = unique("tenant");
        self.tenants.push(tenant.clone());
        self.grant(&tenant, "topics", [format!("{tenant}.*")]);
        tenant
    }

    /// Sets a key of the host's file, such as `versions.keep`.
    pub fn set(&mut self, path: &str, value: impl Into<Value>) -> &mut Self {
        self.settings.insert(path.into(), value.into());
        self
    }

    /// Sets a key of a tenant's table, such as `quotas.memory`.
    pub fn grant(&mut self, tenant: &str, path: &str, value: impl Into<Value>) -> &mut Self {
        self.set(&format!("tenants.{tenant}.{path}"), value)
    }

    /// Takes out every key that starts so.
    pub fn unset(&mut self, start: &str) -> &mut Self {
        self.settings.retain(|path, _| !path.starts_with(start));
        self
    }

    /// The folder of the host's file.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn control(&self, tenant: &str) -> Topic {
        self.kafka.topic(&format!("wasmill.{tenant}.control"))
    }

    pub fn status(&self, tenant: &str) -> Topic {
        self.kafka.topic(&format!("wasmill.{tenant}.status"))
    }

    /// `wasmill serve` on the settings as they are now.
    pub fn command(&self) -> Command {
        self.save();
        let mut command = wasmill();
        command.arg("serve").arg(self.dir().join("host.toml"));
        // Each host has an empty disk.
        command.env("WASMILL_STATE_DIR", self.dir().join(unique("state")));
        command.args(["--log-format", "json", "--listen", "127.0.0.1:0"]);
        command
    }

    /// Starts a host, and waits until it is ready.
    pub fn serve(&self) -> Run {
        let host = Run::start(&mut self.command());
        host.wait_until("the host to be ready", || host.get("/readyz").0 == 200);
        host
    }

    /// Has a host read the settings as they are now, and returns whether it took them.
    pub fn reload(&self, host: &Run) -> bool {
        let answers = || ["configuration applied", "configuration refused"].map(|m| host.logs(m));
        let before = answers();
        self.save();
        host.signal(Signal::Hup);
        host.wait_until("the host to read its file", || answers() != before);
        answers()[0] != before[0]
    }

    /// One of a tenant's commands, such as `list`.
    pub fn client(&self, tenant: &str, args: &[&str]) -> Command {
        let mut command = wasmill();
        command.args(args).args(["--tenant", tenant]);
        command.args(["--brokers", self.kafka.bootstrap()]);
        command
    }

    /// A pipeline with topics of its own, which has yet to be deployed.
    pub fn pipeline(&self, tenant: &str, name: &str, partitions: i32) -> Deployed {
        let qualified = format!("{tenant}.{name}");
        let create =
            |role| (self.kafka).create_topic(&format!("{qualified}.{role}"), partitions, &[]);
        let mut pipeline = Pipeline::between(&qualified, create("in"), create("out"));
        pipeline.set("name", name);
        Deployed {
            pipeline,
            tenant: tenant.into(),
            own_name: name.into(),
        }
    }

    fn save(&self) {
        let lines = self.settings.iter();
        let text: String = lines
            .map(|(path, value)| format!("{path} = {value}\n"))
            .collect();
        // Another host may be reading the file.
        let draft = self.dir().join(unique("host"));
        fs::write(&draft, text).unwrap();
        fs::rename(draft, self.dir().join("host.toml")).unwrap();
    }
}

impl Drop for Fleet {
    /// Keeps the shared broker small.
    fn drop(&mut self) {
        if !thread::panicking() && self.kafka.bootstrap() == wasmill_cluster::shared::BOOTSTRAP {
            for tenant in &self.tenants {
                self.control(tenant).delete();
                self.status(tenant).delete();
            }
        }
    }
}

/// A [`Pipeline`] of a tenant's. Its `name` is the one that hosts and brokers know it by.
pub struct Deployed {
    pipeline: Pipeline,
    pub tenant: String,
    /// The one that its tenant knows it by.
    pub own_name: String,
}

impl Deployed {
    /// One of the tenant's commands, on a manifest of the settings as they are now.
    pub fn client(&self, verb: &str) -> Command {
        let mut command = wasmill();
        command.arg(verb).arg(self.manifest_file());
        command.args(["--tenant", &self.tenant]);
        command
    }

    /// Runs a command, however that ends.
    pub fn attempt(&self, verb: &str) -> Exit {
        Run::start(&mut self.client(verb)).wait()
    }

    /// Runs a command that must succeed, and returns its JSON.
    #[track_caller]
    pub fn ask(&self, verb: &str) -> Value {
        let exit = Run::start(self.client(verb).arg("--json")).wait();
        serde_json::from_str(&exit.assert_success().stdout).unwrap()
    }

    #[track_caller]
    pub fn deploy(&self) -> Value {
        self.ask("deploy")
    }

    /// Its part of a host's `/status`, or null.
    pub fn on(&self, host: &Run) -> Value {
        host.status()["tenants"][&self.tenant]["pipelines"][&self.own_name].take()
    }
}

impl Deref for Deployed {
    type Target = Pipeline;

    fn deref(&self) -> &Pipeline {
        &self.pipeline
    }
}

impl DerefMut for Deployed {
    fn deref_mut(&mut self) -> &mut Pipeline {
        &mut self.pipeline
    }
}
