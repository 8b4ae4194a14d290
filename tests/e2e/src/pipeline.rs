//! A manifest and the topics that it names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{fs, thread};

use serde_json::Value;
use tempfile::TempDir;
use wasmill_guarantees::Commit;

use crate::history::Sighting;
use crate::run::target_dir;
use crate::{Exit, Kafka, Run, StoredCommit, Topic, unique, wasmill};

/// A component that `cargo xtask guests` built.
pub fn guest(name: &str) -> PathBuf {
    let path = target_dir().join(format!("guests/{name}.wasm"));
    assert!(
        path.exists(),
        "{} is missing; run `cargo xtask guests`",
        path.display()
    );
    path
}

/// A pipeline that runs the puppet from `input` to `output`, under names of its own.
pub struct Pipeline {
    /// Also the group's name, and the start of each topic's.
    pub name: String,
    pub kafka: Kafka,
    pub input: Topic,
    pub output: Topic,
    /// Left for wasmill to create.
    pub dead_letters: Topic,
    settings: BTreeMap<String, Value>,
    extra_topics: Vec<Topic>,
    extra_inputs: Vec<Topic>,
    pub(crate) sightings: Mutex<Vec<Sighting>>,
    dir: TempDir,
}

impl Pipeline {
    /// On the shared broker.
    pub fn new(partitions: i32) -> Self {
        Self::on(&Kafka::shared(), partitions, &[])
    }

    /// With these settings on both the input and the output topic.
    pub fn on(kafka: &Kafka, partitions: i32, topic_settings: &[(&str, &str)]) -> Self {
        let name = unique("test");
        let create =
            |role| kafka.create_topic(&format!("{name}.{role}"), partitions, topic_settings);
        let (input, output) = (create("in"), create("out"));
        Self::between(&name, input, output)
    }

    /// On topics that exist.
    pub fn between(name: &str, input: Topic, output: Topic) -> Self {
        let kafka = input.kafka.clone();
        let settings = [
            ("name", name.into()),
            ("component", guest("puppet").to_str().into()),
            ("input.topics", [input.name.as_str()].into()),
            ("output.topics", [output.name.as_str()].into()),
            ("kafka.bootstrap.servers", kafka.bootstrap().into()),
        ];
        Self {
            name: name.into(),
            dead_letters: kafka.topic(&format!("{name}.dead-letters")),
            settings: settings.map(|(path, value)| (path.into(), value)).into(),
            extra_topics: Vec::new(),
            extra_inputs: Vec::new(),
            sightings: Mutex::default(),
            dir: TempDir::new().unwrap(),
            kafka,
            input,
            output,
        }
    }

    /// Sets a key of the manifest, such as `retry.attempts` or `kafka.group.protocol`.
    pub fn set(&mut self, path: &str, value: impl Into<Value>) -> &mut Self {
        self.settings.insert(path.into(), value.into());
        self
    }

    pub fn unset(&mut self, path: &str) -> &mut Self {
        self.settings.remove(path);
        self
    }

    pub fn get(&self, path: &str) -> Option<&Value> {
        self.settings.get(path)
    }

    pub fn use_guest(&mut self, name: &str) -> &mut Self {
        self.set("component", guest(name).to_str())
    }

    pub fn use_transactions(&mut self) -> &mut Self {
        self.set("processing.guarantee", "exactly-once")
    }

    pub fn is_exactly_once(&self) -> bool {
        self.get("processing.guarantee")
            .is_some_and(|guarantee| guarantee == "exactly-once")
    }

    /// Lets a restart take over from a killed member within seconds.
    pub fn expire_members_quickly(&mut self) -> &mut Self {
        self.set("kafka.session.timeout.ms", "4000")
            .set("kafka.heartbeat.interval.ms", "200")
    }

    /// Creates the topic `NAME.SUFFIX`, which is deleted with the others.
    pub fn add_topic(&mut self, suffix: &str, partitions: i32, settings: &[(&str, &str)]) -> Topic {
        let name = format!("{}.{suffix}", self.name);
        let topic = self.kafka.create_topic(&name, partitions, settings);
        self.extra_topics.push(topic.clone());
        topic
    }

    /// As [`add_topic`](Self::add_topic), for one that the subscription takes in.
    pub fn add_input(&mut self, suffix: &str, partitions: i32) -> Topic {
        let topic = self.add_topic(suffix, partitions, &[]);
        self.extra_inputs.push(topic.clone());
        topic
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Topic> {
        [&self.input].into_iter().chain(&self.extra_inputs)
    }

    /// Every input's partitions, in the order in which commits and histories number them.
    pub fn input_partitions(&self) -> Vec<(&Topic, i32)> {
        self.inputs()
            .flat_map(|topic| (0..topic.partitions()).map(move |index| (topic, index)))
            .collect()
    }

    /// Puts a guest in the pipeline's own component file, which a member loads again on SIGHUP.
    pub fn install_guest(&mut self, name: &str) -> &mut Self {
        let file = self.dir().join("handler.wasm");
        fs::copy(guest(name), &file).unwrap();
        self.set("component", file.to_str())
    }

    /// The folder of the manifest, for files that it refers to.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Grants state and runs the counter. Returns the changelog, which is left for wasmill to create.
    pub fn use_counter(&mut self) -> Topic {
        self.use_guest("counter").set("allow.state", true);
        let changelog = self.changelog_of(&self.input);
        self.extra_topics.push(changelog.clone());
        changelog
    }

    pub fn changelog_of(&self, input: &Topic) -> Topic {
        (self.kafka).topic(&format!("{}.state.{}", self.name, input.name))
    }

    /// Where its members cache state.
    pub fn state_dir(&self) -> PathBuf {
        self.dir().join("state")
    }

    pub fn manifest_text(&self) -> String {
        let mut tables: BTreeMap<&str, String> = BTreeMap::new();
        for (path, value) in &self.settings {
            let (table, key) = path.split_once('.').unwrap_or(("", path));
            *tables.entry(table).or_default() += &format!("{key:?} = {}\n", toml(value));
        }
        let top = tables.remove("").unwrap_or_default();
        tables.iter().fold(top, |text, (table, keys)| {
            format!("{text}\n[{table}]\n{keys}")
        })
    }

    /// A manifest of the settings as they are now.
    pub fn manifest_file(&self) -> PathBuf {
        // A file for each run, as an earlier one may not have read its own yet.
        let manifest = self.dir().join(unique("wasmill")).with_extension("toml");
        fs::write(&manifest, self.manifest_text()).unwrap();
        manifest
    }

    /// `wasmill run` on the settings as they are now.
    pub fn command(&self) -> Command {
        let mut command = wasmill();
        command
            .arg("run")
            .arg(self.manifest_file())
            .args(["--log-format", "json"])
            .env("WASMILL_STATE_DIR", self.state_dir());
        command
    }

    /// Starts a member that runs until it is stopped.
    pub fn start(&self) -> Run {
        Run::start(self.command().args(["--listen", "127.0.0.1:0"]))
    }

    /// Runs with `--until-end`, however that ends.
    pub fn try_to_end(&self) -> Exit {
        Run::start(self.command().arg("--until-end")).wait()
    }

    #[track_caller]
    pub fn run_to_end(&self) -> Exit {
        self.try_to_end().assert_success()
    }

    pub fn committed(&self, partition: i32) -> Option<StoredCommit> {
        self.kafka
            .committed(&self.name, &self.input.name, partition)
    }

    pub fn committed_offset(&self, partition: i32) -> Option<i64> {
        self.committed(partition).map(|commit| commit.offset)
    }

    /// Plants a commit. No member may be running.
    pub fn commit(&self, partition: i32, commit: &StoredCommit) {
        self.kafka
            .commit(&self.name, &self.input.name, partition, commit);
    }

    /// What each partition's commit claims, for those that have one.
    pub fn commits(&self) -> Vec<Commit> {
        let claims = |(number, (topic, index)): (i32, (&Topic, i32))| {
            Some(
                self.kafka
                    .committed(&self.name, &topic.name, index)?
                    .claims(number),
            )
        };
        (0..)
            .zip(self.input_partitions())
            .filter_map(claims)
            .collect()
    }

    /// Whether every partition is committed up to its end.
    pub fn caught_up(&self) -> bool {
        self.input_partitions().into_iter().all(|(topic, index)| {
            let commit = self.kafka.committed(&self.name, &topic.name, index);
            commit.map_or(0, |commit| commit.offset) >= topic.offsets(index).end
        })
    }
}

/// JSON's strings and numbers are TOML too.
fn toml(value: &Value) -> String {
    let member = |(key, value): (&String, _)| format!("{key:?} = {}", toml(value));
    match value {
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(toml)).join(",")),
        Value::Object(all) => format!("{{{}}}", Vec::from_iter(all.iter().map(member)).join(", ")),
        other => other.to_string(),
    }
}

impl Drop for Pipeline {
    /// Keeps the shared broker small. A private cluster goes as a whole, and may be down by now.
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!(
                "The topics are kept. The manifest was:\n{}",
                self.manifest_text()
            );
        } else if self.kafka.bootstrap() == wasmill_cluster::shared::BOOTSTRAP {
            let own = [&self.input, &self.output, &self.dead_letters];
            own.into_iter()
                .chain(&self.extra_topics)
                .for_each(Topic::delete);
        }
    }
}
