//! The manifest's `[state]` table, and what granting state asks of the rest.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;
use wasmill_kafka::check_name;

use super::{Guarantee, Manifest, Ordering, Size};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct State {
    /// Accepts that a key has separate state in each input topic.
    pub per_topic: bool,
    /// Starts the name of each changelog. By default `GROUP.state`.
    pub changelog_prefix: Option<String>,
    /// Memory for hot keys.
    #[schemars(with = "Size")]
    pub cache: ByteSize,
    /// Where the files that cache state go. By default `$WASMILL_STATE_DIR`, or `state` in the
    /// cache folder. It is for the host to choose, so it is no key of the manifest.
    #[serde(skip)]
    pub dir: Option<PathBuf>,
}

impl Default for State {
    fn default() -> Self {
        Self {
            per_topic: false,
            changelog_prefix: None,
            cache: ByteSize::mib(64),
            dir: None,
        }
    }
}

impl Manifest {
    /// If state is granted: an input topic's changelog is this, a dot, and the topic's name. The
    /// default follows the group, because state is right only beside that group's commits.
    pub fn changelog_prefix(&self) -> Option<String> {
        let default = || format!("{}.state", self.group());
        let own = self.state.changelog_prefix.clone();
        self.allow.state.then(|| own.unwrap_or_else(default))
    }

    pub(super) fn validate_state(&self) -> Result<()> {
        let Some(prefix) = self.changelog_prefix() else {
            let dir = self.state.dir.clone();
            ensure!(
                self.state
                    == State {
                        dir,
                        ..State::default()
                    },
                "[state] has no effect unless state is granted: set `state = true` under [allow]"
            );
            return Ok(());
        };
        ensure!(
            self.guarantee() == Guarantee::ExactlyOnce,
            "state needs \"exactly-once\": under \"at-least-once\" a record that runs again would change state twice. Leave [processing] guarantee out"
        );
        ensure!(
            self.processing.ordering != Ordering::None,
            "state needs an ordering: under \"none\" two records of one key would run at once and lose an update. Set [processing] ordering to \"key\" or \"partition\""
        );
        ensure!(
            self.state.per_topic
                || matches!(&self.input.topics[..], [topic] if !topic.starts_with('^')),
            "state belongs to one input topic, so a key's records in several topics would not share it. Read one topic by name, or accept that with `per-topic = true` under [state]"
        );
        check_name("changelog", &prefix, 247)
            .map_err(|error| anyhow::anyhow!("{error}; set [state] changelog-prefix"))?;
        let own = |topic: &&String| topic.starts_with(&format!("{prefix}."));
        let dead_letters = [self.dead_letter_topic()];
        if let Some(topic) = self.output.topics.iter().chain(&dead_letters).find(own) {
            anyhow::bail!(
                "topics that start with `{prefix}.` hold the pipeline's state, so it cannot write to `{topic}`: choose another, or set [state] changelog-prefix"
            );
        }
        ensure!(
            self.limits.state_key <= ByteSize::mib(4),
            "[limits] state-key must be at most 4MiB"
        );
        ensure!(
            (ByteSize::mib(1)..=ByteSize::gib(64)).contains(&self.state.cache),
            "[state] cache must be between 1MiB and 64GiB"
        );
        Ok(())
    }
}
