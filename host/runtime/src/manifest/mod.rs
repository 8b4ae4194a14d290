//! `wasmill.toml`: everything about one pipeline. `docs/configuration.md` describes each key.

mod changes;
mod json_schema;
mod kafka;
mod parse;
mod schemas;
mod state;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;
use wasmill_core::{BadMap, Batching, Config, OnFailure};
use wasmill_kafka::{Settings, Subscription, check_name};
use wasmill_sandbox::Grants;

pub use json_schema::{Size, json_schema};
pub use parse::{escape, parse};
pub use schemas::Registry;
pub use state::State;
pub use values::{Attempts, HoldAfter, Properties, Secret, Start};
pub use wasmill_core::Guarantee;
pub use wasmill_io::read_text;
pub use wasmill_schema::Schemas;

const MAX_MEBIBYTES: u64 = 1;
/// A broker hangs up on an id of over 32,767 bytes, and transactional ids are made from the group's.
const MAX_GROUP_BYTES: usize = 1000;
/// Under exactly-once, readers see nothing until it is committed.
const TRANSACTION_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// The pipeline, in logs and metrics, and by default its consumer group.
    pub name: String,
    /// The handler's `.wasm` file.
    pub component: PathBuf,
    /// What the pipeline reads.
    pub input: Input,
    /// What it writes.
    #[serde(default)]
    pub output: Output,
    /// Order, parallelism and commits.
    #[serde(default)]
    pub processing: Processing,
    /// What follows a failed call.
    #[serde(default)]
    pub retry: Retry,
    /// What the handler may use.
    #[serde(default)]
    pub limits: Limits,
    /// Settings that the handler reads.
    #[serde(default)]
    pub config: Properties,
    /// Secrets that the handler reads, by name.
    #[serde(default)]
    pub secrets: BTreeMap<String, Secret>,
    #[serde(default)]
    pub allow: Grants,
    /// How granted state is kept.
    #[serde(default)]
    pub state: State,
    #[serde(default)]
    pub schemas: Schemas,
    #[serde(default)]
    pub registry: Registry,
    /// librdkafka's properties, over those in the file that `properties-file` names.
    #[serde(default)]
    pub kafka: Properties,
    /// Set for the embedded broker, which would drop the commits in a transaction. Exactly-once
    /// then takes the same steps, with plain writes and commits.
    #[serde(skip)]
    pub feigns_transactions: bool,
    /// Set by a fleet's host. The pipeline then starts paused, and ends if it finds that a commit
    /// has expired.
    #[serde(skip)]
    pub hosted: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Input {
    /// Names, and regular expressions that start with `^`.
    pub topics: Vec<String>,
    /// The consumer group. By default the pipeline's name.
    pub group: Option<String>,
    #[serde(default)]
    pub start: Start,
    /// What follows commit metadata that cannot be believed. By default "discard", or "no-repeats"
    /// under exactly-once.
    pub bad_map: Option<BadMap>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Output {
    /// All that the handler may write to. The first is its default.
    pub topics: Vec<String>,
    /// By default `NAME.dead-letters`. It is created if absent.
    pub dead_letters: Option<String>,
    /// Whether an output has its input's timestamp, or the time that it is written. By default the former.
    pub timestamps: Option<Timestamps>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Timestamps {
    #[default]
    Inherit,
    Now,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Processing {
    /// What runs one at a time, in offset order.
    pub ordering: Ordering,
    /// The most calls in flight.
    pub concurrency: NonZeroUsize,
    /// By default "at-least-once", or "exactly-once" if state is granted.
    pub guarantee: Option<Guarantee>,
    /// By default "1s", or "100ms" under exactly-once.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub commit_interval: Option<Duration>,
    /// How long a revoke, stop, pause or swap waits for running calls.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub drain: Duration,
    /// How long records may wait unfetched, for no known cause, before the watchdog acts.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub stall_timeout: Duration,
    /// The budget for fetched, unfinished records.
    #[schemars(with = "Size")]
    pub buffer: ByteSize,
    /// The broker's `offset.metadata.max.bytes`. With 0, no offset maps are committed.
    pub offset_map_limit: u16,
    /// The most records in a batch.
    pub batch_records: NonZeroUsize,
    /// The most bytes in a batch.
    #[schemars(with = "Size")]
    pub batch_bytes: ByteSize,
    /// How long a smaller batch waits for more records.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub batch_wait: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Ordering {
    #[default]
    Key,
    Partition,
    None,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Retry {
    /// Calls for each record, or "unlimited".
    pub attempts: Attempts,
    /// The wait after a first failure. It doubles with each further one.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub backoff: Duration,
    /// The longest wait between attempts.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub max_backoff: Duration,
    pub on_failure: OnFailure,
    /// How many records failing in a row are taken for an outage, or "never".
    pub hold_after: HoldAfter,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Limits {
    /// For each call, by the wall clock.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub timeout: Duration,
    /// For each instance.
    #[schemars(with = "Size")]
    pub memory: ByteSize,
    /// All the outputs of one call.
    #[schemars(with = "Size")]
    pub output: ByteSize,
    /// The handler's log, each second.
    #[schemars(with = "Size")]
    pub log: ByteSize,
    /// One value of a key's state.
    #[schemars(with = "Size")]
    pub state_value: ByteSize,
    /// A key with all its names and values.
    #[schemars(with = "Size")]
    pub state_key: ByteSize,
    /// All the state that the pipeline has in one process.
    #[schemars(with = "Size")]
    pub state_total: ByteSize,
}

impl Default for Processing {
    fn default() -> Self {
        let (config, batching) = (Config::default(), Batching::default());
        let count = |count| NonZeroUsize::new(count).expect("the default is not zero");
        Self {
            ordering: Ordering::default(),
            concurrency: count(config.concurrency),
            guarantee: None,
            commit_interval: None,
            drain: config.drain,
            stall_timeout: config.stall_timeout,
            buffer: ByteSize(config.input_budget as u64),
            offset_map_limit: config.map_limit as u16,
            batch_records: count(batching.records),
            batch_bytes: ByteSize(batching.bytes as u64),
            batch_wait: batching.wait,
        }
    }
}

impl Default for Retry {
    fn default() -> Self {
        let retry = wasmill_core::Retry::default();
        Self {
            attempts: Attempts(retry.attempts.and_then(NonZeroU32::new)),
            backoff: retry.backoff,
            max_backoff: retry.max_backoff,
            on_failure: retry.on_failure,
            hold_after: HoldAfter(retry.hold_after.and_then(NonZeroU32::new)),
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        let limits = wasmill_sandbox::Limits::default();
        Self {
            timeout: limits.timeout,
            memory: ByteSize(limits.memory),
            output: ByteSize(limits.output_bytes),
            log: ByteSize(limits.log_bytes_per_second),
            state_value: ByteSize(limits.state_value_bytes),
            state_key: ByteSize(limits.state_key_bytes),
            state_total: ByteSize(limits.state_total_bytes),
        }
    }
}

impl Manifest {
    /// Reads a manifest, with `${VAR}` filled in and its paths made relative to its folder.
    pub fn load(path: &Path) -> Result<Self> {
        Self::load_without(path, &[])
    }

    /// As [`Manifest::load`], but with `[kafka]` and `[registry]` left empty, so their
    /// variables need not be set.
    pub fn load_offline(path: &Path) -> Result<Self> {
        Self::load_without(path, &["kafka", "registry"])
    }

    fn load_without(path: &Path, ignored: &[&str]) -> Result<Self> {
        let text = read_text("the manifest", path, MAX_MEBIBYTES)?;
        let context = || format!("the manifest {} is not valid", path.display());
        let mut manifest: Self =
            parse::parse(&text, ignored, |name| std::env::var(name).ok()).with_context(context)?;
        manifest.validate().with_context(context)?;
        let folder = path.parent().unwrap_or(Path::new(""));
        manifest.component = folder.join(&manifest.component);
        manifest.allow.rebase(folder);
        manifest.registry.rebase(folder);
        manifest.schemas.folder = manifest.schemas.is_used().then(|| folder.into());
        manifest.read_schema_files()?;
        let table = std::mem::take(&mut manifest.kafka);
        manifest.overlay_kafka(table, folder)?;
        for secret in manifest.secrets.values_mut() {
            if let Secret::File(file) = secret {
                *file = folder.join(&file);
            }
        }
        Ok(manifest)
    }

    /// Checks what needs neither the component nor the broker.
    pub fn validate(&self) -> Result<()> {
        let Self {
            processing,
            retry,
            limits,
            ..
        } = self;
        check_name("pipeline", &self.name, 200)?;
        ensure!(
            !self.group().is_empty(),
            "[input] group is empty: name one, or leave the key out"
        );
        ensure!(
            self.group().len() <= MAX_GROUP_BYTES,
            "[input] group is longer than the limit of {MAX_GROUP_BYTES} bytes"
        );
        ensure!(
            !self.input.topics.is_empty(),
            "[input] topics is empty: name a topic to read"
        );
        let millisecond = Duration::from_millis(1);
        for (key, value, least) in [
            (
                "[processing] commit-interval",
                self.commit_interval(),
                millisecond,
            ),
            ("[processing] drain", processing.drain, Duration::ZERO),
            (
                "[processing] stall-timeout",
                processing.stall_timeout,
                Duration::from_secs(1),
            ),
            (
                "[processing] batch-wait",
                processing.batch_wait,
                Duration::ZERO,
            ),
            ("[retry] backoff", retry.backoff, millisecond),
            ("[retry] max-backoff", retry.max_backoff, millisecond),
            ("[limits] timeout", limits.timeout, millisecond),
        ] {
            let allowed = least..=Duration::from_secs(24 * 60 * 60);
            ensure!(
                allowed.contains(&value),
                "{key} must be between {least:?} and 24h"
            );
        }
        ensure!(
            (ByteSize::kib(64)..=ByteSize::tib(1)).contains(&processing.buffer),
            "[processing] buffer must be between 64KiB and 1TiB"
        );
        ensure!(
            processing.offset_map_limit <= i16::MAX as u16,
            "[processing] offset-map-limit must be at most 32767, which is all that Kafka can store"
        );
        self.validate_state()?;
        self.validate_schemas()?;
        self.subscription().map(drop)
    }

    pub fn group(&self) -> &str {
        self.input.group.as_deref().unwrap_or(&self.name)
    }

    pub fn guarantee(&self) -> Guarantee {
        let default = match self.allow.state {
            true => Guarantee::ExactlyOnce,
            false => Guarantee::default(),
        };
        self.processing.guarantee.unwrap_or(default)
    }

    pub fn bad_map(&self) -> BadMap {
        self.input.bad_map.unwrap_or(match self.guarantee() {
            Guarantee::AtLeastOnce => BadMap::Discard,
            Guarantee::ExactlyOnce => BadMap::NoRepeats,
        })
    }

    pub fn commit_interval(&self) -> Duration {
        let default = match self.guarantee() {
            Guarantee::AtLeastOnce => Config::default().commit_interval,
            Guarantee::ExactlyOnce => TRANSACTION_INTERVAL,
        };
        self.processing.commit_interval.unwrap_or(default)
    }

    pub(crate) fn uses_transactions(&self) -> bool {
        self.guarantee() == Guarantee::ExactlyOnce && !self.feigns_transactions
    }

    pub(crate) fn check_transaction_timeout(&self, settings: &Settings) -> Result<()> {
        let timeout = settings.transaction_timeout();
        ensure!(
            !self.uses_transactions() || 2 * self.commit_interval() <= timeout,
            "[processing] commit-interval is more than half of the transaction timeout, {timeout:?}, so the broker could abort every transaction: lower it, or raise \"transaction.timeout.ms\" under [kafka]"
        );
        Ok(())
    }

    /// Where a replay of dead letters notes what it has run.
    pub fn receipt_topic(&self) -> String {
        format!("{}.replayed", self.name)
    }

    pub fn dead_letter_topic(&self) -> String {
        let default = || format!("{}.dead-letters", self.name);
        self.output.dead_letters.clone().unwrap_or_else(default)
    }

    /// What the sandbox needs, with the secrets read.
    pub fn handler_settings(&self) -> Result<wasmill_sandbox::Settings> {
        let resolve = |(name, secret): (&String, &Secret)| {
            let value = secret
                .resolve()
                .with_context(|| format!("cannot read the secret `{name}`"))?;
            Ok((name.clone(), value))
        };
        Ok(wasmill_sandbox::Settings {
            pipeline: self.name.clone(),
            group: self.group().to_owned(),
            output_topics: self.output.topics.clone(),
            limits: wasmill_sandbox::Limits {
                timeout: self.limits.timeout,
                memory: self.limits.memory.0,
                output_bytes: self.limits.output.0,
                log_bytes_per_second: self.limits.log.0,
                state_value_bytes: self.limits.state_value.0,
                state_key_bytes: self.limits.state_key.0,
                state_total_bytes: self.limits.state_total.0,
                ..Default::default()
            },
            config: self.config.0.clone(),
            secrets: self.secrets.iter().map(resolve).collect::<Result<_>>()?,
            grants: self.allow.clone(),
            codec: self.codec()?,
            ..Default::default()
        })
    }

    pub(crate) fn subscription(&self) -> Result<Subscription> {
        let written = self
            .output
            .topics
            .iter()
            .cloned()
            .chain([self.dead_letter_topic(), self.receipt_topic()]);
        let subscription = Subscription::new(&self.input.topics, written.collect())?;
        Ok(subscription.without_changelogs(self.changelog_prefix()))
    }

    pub(crate) fn batching(&self) -> Batching {
        Batching {
            records: self.processing.batch_records.get(),
            bytes: self.processing.batch_bytes.0 as usize,
            wait: self.processing.batch_wait,
        }
    }

    pub(crate) fn core_config(&self, cores: usize, batches: bool) -> Config {
        let Self {
            processing, retry, ..
        } = self;
        let output_share = match self.guarantee() {
            Guarantee::AtLeastOnce => 8,
            // Outputs pile up while a transaction commits.
            Guarantee::ExactlyOnce => 4,
        };
        Config {
            guarantee: self.guarantee(),
            stateful: self.allow.state,
            concurrency: processing.concurrency.get(),
            // One run on each core, and one ready for when that ends.
            parallelism: 2 * cores,
            batching: batches.then(|| self.batching()),
            retry: wasmill_core::Retry {
                attempts: retry.attempts.0.map(NonZeroU32::get),
                backoff: retry.backoff,
                max_backoff: retry.max_backoff,
                on_failure: retry.on_failure,
                hold_after: retry.hold_after.0.map(NonZeroU32::get),
            },
            input_budget: processing.buffer.0 as usize,
            output_budget: processing.buffer.0 as usize / output_share,
            commit_interval: self.commit_interval(),
            drain: processing.drain,
            map_limit: processing.offset_map_limit.into(),
            bad_map: self.bad_map(),
            stall_timeout: processing.stall_timeout,
            survey_interval: Config::default().survey_interval,
        }
    }
}
