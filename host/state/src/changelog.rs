//! A pipeline's changelog topics: their names, creating them, and whether they can be trusted.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use tokio::runtime::Handle;
use tracing::info;
use wasmill_core::{Partition, TopicId};
use wasmill_kafka::{Admin, Denied, Refusal, Settings, TopicAdmin, TopicShape};

use crate::lock;

/// An entry's head, a record's framing and a batch's header, with room to spare.
const FRAMING: u64 = 256;

/// One topic for each input topic, with as many partitions. Its methods wait for the broker.
pub struct Changelogs {
    pub(crate) settings: Settings,
    pub(crate) admin: Arc<Admin>,
    pub(crate) group: String,
    prefix: String,
    /// The largest batch that they must take.
    message_bytes: u64,
    /// By input topic.
    verified: Mutex<BTreeMap<String, Layout>>,
    executor: Handle,
}

/// A changelog that is fit for its input.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub shape: TopicShape,
    /// How long the broker keeps a tombstone for those who have yet to read it.
    pub tombstones_last: Duration,
}

impl Changelogs {
    /// The producer's batches must be no larger.
    pub const BATCH_BYTES: usize = 1_000_000;

    /// `key_bytes` is the quota on one key's state. Must be called within a tokio runtime.
    pub fn new(
        settings: Settings,
        admin: Arc<Admin>,
        group: &str,
        prefix: &str,
        key_bytes: u64,
    ) -> Self {
        Self {
            settings,
            admin,
            group: group.into(),
            prefix: prefix.into(),
            message_bytes: (key_bytes + FRAMING).max(Self::BATCH_BYTES as u64),
            verified: Mutex::default(),
            executor: Handle::current(),
        }
    }

    pub fn topic(&self, input: &str) -> String {
        format!("{}.{input}", self.prefix)
    }

    /// Creates the input's changelog unless it exists, and checks it. An error that is no
    /// [`Refusal`] may pass.
    pub fn prepare(&self, input: &str) -> Result<()> {
        self.layout(input).map(drop)
    }

    /// Refuses if a topic that was prepared has changed since.
    pub fn check_again(&self) -> Result<()> {
        let verified = lock(&self.verified).clone();
        let names = (verified.keys()).flat_map(|input| [input.clone(), self.topic(input)]);
        let names: Vec<_> = names.collect();
        let shapes = self.admin.shapes(names.iter().map(String::as_str))?;
        for (input, layout) in &verified {
            if let Some((shape, changelog)) = shapes.get(input).zip(shapes.get(&self.topic(input)))
            {
                self.compare(input, *shape, *changelog, layout.shape.id)?;
            }
        }
        Ok(())
    }

    /// For a group that has no commit: refuses if any of these inputs has state already.
    pub fn check_unused(&self, inputs: &[Partition]) -> Result<()> {
        let logs: Vec<_> = inputs.iter().map(|input| self.partition(input)).collect();
        let extents = self.admin.extents(&logs)?;
        for (input, log) in inputs.iter().zip(&logs) {
            let extent = extents.get(log);
            let extent =
                extent.with_context(|| format!("the cluster gives no answer for {log}"))?;
            ensure!(extent.is_empty(), self.uncommitted(input));
        }
        Ok(())
    }

    pub(crate) fn partition(&self, input: &Partition) -> Partition {
        Partition::new(self.topic(&input.topic), input.index)
    }

    pub(crate) fn uncommitted(&self, input: &Partition) -> Refusal {
        let topic = self.topic(&input.topic);
        Refusal(format!(
            "the group has no commit for {input}, but `{topic}` holds state for it, so records could be applied twice. Set the group's offsets, or delete `{topic}` to start with no state"
        ))
    }

    pub(crate) fn layout(&self, input: &str) -> Result<Layout> {
        let topic = self.topic(input);
        wasmill_kafka::check_name("changelog topic", &topic, 249)
            .map_err(|error| Refusal(format!("{error}; set [state] changelog-prefix")))?;
        let known = lock(&self.verified).get(input).copied();
        let shapes = self.admin.shapes([input, &topic])?;
        let missing = |name| format!("the topic `{name}` is missing, or this login may not see it");
        let shape = *shapes.get(input).with_context(|| missing(input))?;
        let changelog = shapes.get(&topic).copied();
        if changelog.is_none() && known.is_none() {
            self.create(&topic, shape.partitions)?;
        }
        let changelog = changelog.with_context(|| missing(&topic))?;
        let id = known.map_or(changelog.id, |known| known.shape.id);
        self.compare(input, shape, changelog, id)?;
        let layout = Layout {
            shape: changelog,
            tombstones_last: match known {
                Some(known) => known.tombstones_last,
                None => self.check_settings(&topic)?,
            },
        };
        lock(&self.verified).insert(input.into(), layout);
        Ok(layout)
    }

    fn compare(&self, input: &str, shape: TopicShape, log: TopicShape, id: TopicId) -> Result<()> {
        let topic = self.topic(input);
        ensure!(
            !log.id.contradicts(id),
            Refusal(format!(
                "the changelog `{topic}` was deleted and made again while the pipeline ran; start the pipeline again to go on with what it holds now"
            ))
        );
        ensure!(
            shape.partitions == log.partitions,
            self.repartitioned(input, shape.partitions, log.partitions)
        );
        Ok(())
    }

    pub(crate) fn repartitioned(&self, input: &str, now: usize, then: usize) -> Refusal {
        let topic = self.topic(input);
        Refusal(format!(
            "the partition count of `{input}` is {now}, but its state in `{topic}` is for {then}, so keys would be parted from their state. Delete `{topic}` to start with no state, or read a topic of {then} partition(s)"
        ))
    }

    fn create(&self, topic: &str, partitions: usize) -> Result<()> {
        let message_bytes = self.message_bytes.to_string();
        let settings = [
            ("cleanup.policy", "compact"),
            // The newest segment is never compacted, and every restore must read it.
            ("segment.bytes", "67108864"),
            // Or a value that has expired could stay in a quiet topic for good.
            ("max.compaction.lag.ms", "86400000"),
            ("max.message.bytes", &message_bytes),
        ];
        let created =
            self.with_admin(async |admin| admin.create(topic, partitions as i32, &settings).await)?;
        created.map_err(|error| {
            let is_final = error.is::<Denied>() || error.is::<Refusal>();
            match is_final {
                true => Error::new(Refusal(format!(
                    "the changelog is absent; create it with {partitions} partition(s) and cleanup.policy=compact: {error:#}"
                ))),
                false => error,
            }
        })?;
        info!(topic, "changelog created");
        Ok(())
    }

    /// Returns how long tombstones last.
    fn check_settings(&self, topic: &str) -> Result<Duration> {
        let settings = self.with_admin(async |admin| admin.settings(topic).await)??;
        if settings.is_empty() {
            let rights = self.admin.rights(&self.admin.cluster()?, &[topic.into()])?;
            ensure!(
                rights.get(topic).is_none_or(|may| may.see_settings),
                Refusal(format!(
                    "this login may not see the settings of the changelog `{topic}`: allow it DescribeConfigs"
                ))
            );
        }
        let get = |name: &str| {
            settings.get(name).with_context(|| {
                format!("the broker does not show {name} of `{topic}`; let this login describe the topic's configuration")
            })
        };
        let policy = get("cleanup.policy")?;
        ensure!(
            policy == "compact",
            Refusal(format!(
                "the changelog `{topic}` has cleanup.policy={policy}, so Kafka would delete state; set it to compact"
            ))
        );
        let (limit, needed) = (
            get("max.message.bytes")?.parse::<u64>()?,
            self.message_bytes,
        );
        ensure!(
            limit >= needed,
            Refusal(format!(
                "the changelog `{topic}` has max.message.bytes={limit}; raise it to {needed}"
            ))
        );
        Ok(Duration::from_millis(get("delete.retention.ms")?.parse()?))
    }

    fn with_admin<T>(&self, ask: impl AsyncFnOnce(&TopicAdmin) -> T) -> Result<T> {
        let admin = TopicAdmin::new(&self.settings, &self.admin.cluster()?)?;
        Ok(self.executor.block_on(ask(&admin)))
    }
}
