//! What an operator allows a tenant. `deploy` checks it for a quick answer, and hosts enforce it.

pub mod properties;
#[cfg(test)]
mod tests;
mod topics;

use std::collections::BTreeSet;
use std::path::{Component, Path};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use wasmill_runtime::Manifest;

use crate::TenantName;
use crate::stored::Parsed;

/// Hosts publish this, so it holds no secret and no path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grants {
    /// Globs.
    pub read: Vec<String>,
    pub write: Vec<String>,
    /// Origins, in their one written form.
    pub http: BTreeSet<String>,
    /// Names.
    pub secrets: BTreeSet<String>,
    pub dirs: bool,
    pub state: bool,
    pub pipelines: usize,
    /// Bytes of guest memory for all of the tenant's pipelines on a host.
    pub memory: u64,
    /// Bytes of a host's memory for all of their buffers.
    pub buffer: u64,
    /// Bytes of all their state on a host.
    pub disk: u64,
    pub drain_ms: u64,
}

/// A stored manifest that is within a tenant's grants.
#[derive(Clone, PartialEq)]
pub struct Admitted {
    /// Its names are in the tenant's namespace. It has no login or secrets yet, and its directories
    /// are relative to the tenant's.
    pub manifest: Manifest,
    pub secrets: Vec<String>,
}

impl Grants {
    pub fn admit(&self, tenant: &TenantName, pipeline: &str, stored: &str) -> Result<Admitted> {
        let mut parsed = Parsed::new(&tenant.qualify(pipeline), stored)?;
        self.fit(&mut parsed)?;
        let Parsed {
            mut manifest,
            secrets,
            ..
        } = parsed;
        if let Some(group) = manifest.input.group.as_mut().filter(|g| !g.is_empty()) {
            wasmill_kafka::check_name("group", group, 150)?;
            *group = tenant.qualify(group);
        }
        manifest.validate()?;

        for topic in &manifest.input.topics {
            topics::check(topic, &self.read, "read")?;
        }
        // The default for dead letters lies in the tenant's namespace, and needs no grant.
        for topic in (manifest.output.topics.iter()).chain(&manifest.output.dead_letters) {
            topics::check(topic, &self.write, "write")?;
        }
        self.check_state(&manifest)?;
        for subject in (manifest.schemas).registered_subjects(&manifest.output.topics) {
            let topic = subject
                .strip_suffix("-key")
                .or(subject.strip_suffix("-value"));
            let topic = topic.unwrap_or(&subject);
            (wasmill_kafka::check_name("topic", topic, 249))
                .and_then(|()| topics::check(topic, &self.write, "write"))
                .with_context(|| format!("the subject `{subject}` cannot be registered"))?;
        }
        for (name, value) in &manifest.kafka.0 {
            properties::check(name, value)?;
        }
        for origin in &manifest.allow.http {
            check_member("the origin", &origin.to_string(), &self.http)?;
        }
        for name in &secrets {
            check_member("the secret", name, &self.secrets)?;
        }
        for path in manifest.allow.dirs.values() {
            self.check_dir(path)?;
        }
        Ok(Admitted { manifest, secrets })
    }

    /// Refuses a limit that is written higher than its quota, and lowers a default that is.
    fn fit(&self, parsed: &mut Parsed) -> Result<()> {
        let Parsed { manifest, keys, .. } = parsed;
        let is_set = |key: &str| keys.contains(key);
        let (limits, processing) = (&mut manifest.limits, &mut manifest.processing);
        let cache = Some(&mut manifest.state.cache).filter(|_| manifest.allow.state);
        let cache = cache.map(|cache| ("[state] cache", cache, self.buffer));
        let sizes = [
            ("[limits] state-total", &mut limits.state_total, self.disk),
            ("[limits] memory", &mut limits.memory, self.memory),
            ("[limits] output", &mut limits.output, self.buffer / 8),
            ("[processing] buffer", &mut processing.buffer, self.buffer),
        ];
        for (key, value, quota) in sizes.into_iter().chain(cache) {
            let quota = ByteSize(quota);
            ensure!(
                *value <= quota || !is_set(key),
                "{key} is {value}, over the tenant's quota of {quota}"
            );
            *value = quota.min(*value);
        }
        let (key, quota) = ("[processing] drain", Duration::from_millis(self.drain_ms));
        ensure!(
            processing.drain <= quota || !is_set(key),
            "{key} is over the tenant's quota of {quota:?}"
        );
        processing.drain = quota.min(processing.drain);
        Ok(())
    }

    /// The default for changelogs follows the group into the tenant's namespace, and needs no grant.
    fn check_state(&self, manifest: &Manifest) -> Result<()> {
        ensure!(
            self.state || !manifest.allow.state,
            "[allow] state is not granted to the tenant"
        );
        let Some(prefix) = &manifest.state.changelog_prefix else {
            return Ok(());
        };
        let changelogs = format!("^{}\\.", regex_syntax::escape(prefix));
        topics::check(&changelogs, &self.write, "write").context("[state] changelog-prefix")
    }

    /// Symbolic links are the host's to judge, when it opens the path.
    fn check_dir(&self, path: &Path) -> Result<()> {
        ensure!(
            self.dirs,
            "[allow] dirs is not granted: the tenant has no directory"
        );
        let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        ensure!(
            path.components().all(descends),
            "the directory {path:?} is not granted: give a path within the tenant's directory, such as \"./lookup\""
        );
        Ok(())
    }

    pub fn too_many_pipelines(&self) -> String {
        let quota = self.pipelines;
        format!("the tenant's quota of {quota} pipeline(s) is used up: delete one")
    }
}

fn check_member(what: &str, name: &str, granted: &BTreeSet<String>) -> Result<()> {
    let list = || match granted.is_empty() {
        true => "none".into(),
        false => Vec::from_iter(granted.iter().map(String::as_str)).join(", "),
    };
    ensure!(
        granted.contains(name),
        "{what} `{name}` is not granted: the tenant has {}",
        list()
    );
    Ok(())
}
