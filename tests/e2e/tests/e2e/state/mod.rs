//! Per-key state, as the `counter` guest uses it.

mod counting;
mod refusals;
mod restoring;

use std::fs;
use std::ops::{Deref, DerefMut};

use wasmill_e2e::{Exit, Pipeline, Run, Topic, miscounts, wasmill};

const COMPACT: &[(&str, &str)] = &[("cleanup.policy", "compact")];

struct Counter {
    pipeline: Pipeline,
    changelog: Topic,
}

impl Counter {
    fn new(partitions: i32) -> Self {
        let mut pipeline = Pipeline::new(partitions);
        let changelog = pipeline.use_counter();
        Self {
            pipeline,
            changelog,
        }
    }

    /// Creates the changelog before wasmill can.
    fn create_changelog(&self, partitions: i32, settings: &[(&str, &str)]) {
        (self.kafka).create_topic(&self.changelog.name, partitions, settings);
    }

    fn miscounts(&self) -> Vec<String> {
        miscounts(&self.input, &self.output, &self.changelog)
    }

    #[track_caller]
    fn assert_exact(&self) {
        assert_eq!(self.miscounts(), [""; 0]);
    }

    fn get(&self, args: &[&str]) -> Exit {
        fs::write(self.dir().join("wasmill.toml"), self.manifest_text()).unwrap();
        let mut command = wasmill();
        command.args(["state", "get"]).args(args);
        Run::start(command.current_dir(self.dir())).wait()
    }
}

impl Deref for Counter {
    type Target = Pipeline;

    fn deref(&self) -> &Pipeline {
        &self.pipeline
    }
}

impl DerefMut for Counter {
    fn deref_mut(&mut self) -> &mut Pipeline {
        &mut self.pipeline
    }
}
