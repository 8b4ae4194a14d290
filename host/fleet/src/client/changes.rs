//! The changes that a tenant can make. Each is one control record, so none is ever half made.

use anyhow::{Context, Result, ensure};
use wasmill_core::Offset;
use wasmill_kafka::Appender;

use super::outcome::{Goal, Receipt};
use crate::records::{self, Control, HEARTBEAT, Paused, Release, Version};
use crate::{Client, Draft, Timeline, chunks};

impl Client {
    /// Holds the manifest against the grants that each host publishes.
    pub async fn check(&mut self, draft: &Draft) -> Result<()> {
        self.check_stored(&draft.manifest.name, &draft.stored).await
    }

    /// Stores a component that the caller knows to be a handler, and then the version.
    pub async fn deploy(&mut self, draft: &Draft, component: &[u8]) -> Result<Receipt> {
        self.check(draft).await?;
        let (digest, pipelines) = (wasmill_sandbox::digest(component), self.catalog.pipelines());
        let in_use = (pipelines.values().flat_map(Timeline::good))
            .filter_map(|entry| Some(&entry.release()?.component))
            .find(|stored| stored.digest == digest);
        // If a version with it has failed, the stored copy may be why.
        let mut reports = self.hosts().flat_map(|report| report.pipelines.values());
        let suspect = reports.any(|standing| standing.failure.is_some());
        drop(reports);
        let component = match in_use.filter(|_| !suspect) {
            Some(stored) => stored.clone(),
            None => chunks::upload(&self.appender, &self.tenant, component).await?,
        };
        let release = Release {
            manifest: draft.stored.clone(),
            component,
        };
        self.add_version(&draft.manifest.name, Some(release), None)
            .await
    }

    /// Makes a new version of an older one: by default, of the last good one before the current.
    pub async fn roll_back(&mut self, pipeline: &str, to: Option<u64>) -> Result<Receipt> {
        let timeline = self.living(pipeline)?;
        let entry = match to {
            Some(number) => timeline.find(number).with_context(|| {
                format!("`{pipeline}` has no version {number}; `wasmill history` shows those kept")
            })?,
            None => (timeline.good().nth(1))
                .with_context(|| format!("`{pipeline}` has no earlier version that is good"))?,
        };
        let release = entry.release().context("that version is a deletion")?;
        self.check_stored(pipeline, &release.manifest).await?;
        self.add_version(pipeline, Some(release.clone()), Some(entry.version.number))
            .await
    }

    /// The group's offsets stay, and so do its state and its dead letters.
    pub async fn delete(&mut self, pipeline: &str) -> Result<Receipt> {
        self.living(pipeline)?;
        self.add_version(pipeline, None, None).await
    }

    pub async fn set_paused(&mut self, pipeline: &str, paused: bool) -> Result<Receipt> {
        let record = Control::Paused(Paused {
            pipeline: pipeline.into(),
            since: self.living(pipeline)?.newest().since,
        });
        let offset = self.write(&record, paused).await?;
        Ok(Receipt {
            pipeline: pipeline.into(),
            offset,
            goal: if paused { Goal::Pause } else { Goal::Resume },
        })
    }

    fn living(&self, pipeline: &str) -> Result<Timeline> {
        let timeline = self.timeline(pipeline)?;
        ensure!(
            !timeline.is_deleted(),
            "`{pipeline}` has been deleted; `wasmill deploy` creates it again"
        );
        Ok(timeline)
    }

    async fn check_stored(&mut self, pipeline: &str, stored: &str) -> Result<()> {
        let first_host = async {
            while self.hosts.live().next().is_none() {
                self.hosts.hear().await;
            }
        };
        let heard = tokio::time::timeout(2 * HEARTBEAT, first_host).await;
        let tenant = &self.tenant;
        ensure!(
            heard.is_ok(),
            "no host serves the tenant `{tenant}`: ask the operator whether `wasmill serve` runs, and has it in host.toml"
        );
        let pipelines = self.catalog.pipelines();
        let others = (pipelines.iter())
            .filter(|(name, timeline)| *name != pipeline && timeline.current().is_some())
            .count();
        let is_new = pipelines
            .get(pipeline)
            .is_none_or(|t| t.current().is_none());
        for report in self.hosts() {
            let grants = &report.grants;
            let context = || format!("the host {} would refuse `{pipeline}`", report.host);
            (grants.admit(tenant, pipeline, stored)).with_context(context)?;
            ensure!(
                !is_new || others < grants.pipelines,
                "{}: {}",
                context(),
                grants.too_many_pipelines()
            );
        }
        Ok(())
    }

    /// The number follows what this client has read, so of two that start together only one wins.
    async fn add_version(
        &mut self,
        pipeline: &str,
        release: Option<Release>,
        copy_of: Option<u64>,
    ) -> Result<Receipt> {
        let timeline = self.catalog.pipelines().remove(pipeline);
        let number = timeline.as_ref().map_or(1, |t| t.newest().number + 1);
        let continued = timeline.filter(|t| !t.is_deleted() && release.is_some());
        let goal = match release {
            Some(_) => Goal::Run(number),
            None => Goal::Delete(number),
        };
        let version = Version {
            pipeline: pipeline.into(),
            number,
            id: format!("{:016x}", fastrand::u64(..)),
            since: continued.map_or(number, |t| t.newest().since),
            release,
            copy_of,
        };
        let offset = self.write(&Control::Version(version.clone()), true).await?;
        let timeline = self.timeline(pipeline)?;
        ensure!(
            (timeline.find(number)).is_some_and(|entry| *entry.version == version),
            "another change to `{pipeline}` came first and is version {number}, so this one was not made; see `wasmill history`, and try again"
        );
        Ok(Receipt {
            pipeline: pipeline.into(),
            offset,
            goal,
        })
    }

    /// Writes the record or its tombstone, and reads it back.
    async fn write(&mut self, record: &Control, present: bool) -> Result<Offset> {
        let (key, value) = (record.key(), present.then(|| records::encode(record)));
        if let Some(value) = &value {
            Control::decode(key.as_bytes(), value).context("hosts would refuse the record")?;
        }
        // Only a key's last record counts, so a second copy would put it behind a rival's.
        let control = self.tenant.control();
        let appender = Appender::idempotent(&self.settings, &control.topic)?;
        let appended = appender.append(&control, &key, value.as_deref());
        let offset = appended.offset().await?;
        self.read_through(offset).await?;
        Ok(offset)
    }
}
