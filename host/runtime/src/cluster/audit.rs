//! Finds what would fail or lose records: missing permissions, and unsafe topics.

use std::collections::BTreeMap;
use std::thread;

use anyhow::{Result, bail};
use serde::Serialize;
use tokio::runtime::Handle;
use tracing::{info, warn};
use wasmill_core::{OnFailure, Partition};
use wasmill_kafka::{Admin, Cluster, Refusal, Rights, Settings, Subscription, TopicAdmin};

use super::input_partitions;
use crate::manifest::{Manifest, Start, Timestamps};

/// The most topics that a finding names.
const NAMED: usize = 5;

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub severity: Severity,
    /// What was checked, as a word that stays the same.
    pub check: &'static str,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// The pipeline does not start.
    Error,
    Warning,
    Note,
}

/// Whose login is at hand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Login {
    Pipelines,
    /// Such as a deployer's. Its permissions say nothing of the pipeline's.
    Another,
}

impl Finding {
    pub fn new(severity: Severity, check: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            severity,
            check,
            message,
        }
    }
}

/// Logs the findings, and fails on those that are errors.
pub(crate) fn heed(findings: Vec<Finding>) -> Result<()> {
    let mut errors = Vec::new();
    for finding in findings {
        let (check, message) = (finding.check, finding.message);
        match finding.severity {
            Severity::Error => errors.push(message),
            Severity::Warning => warn!(check, "{message}"),
            Severity::Note => info!(check, "{message}"),
        }
    }
    match errors.is_empty() {
        true => Ok(()),
        false => bail!(Refusal(errors.join("\n"))),
    }
}

/// Blocks. A question that the broker does not answer gives no finding.
pub(crate) fn audit(
    manifest: &Manifest,
    settings: &Settings,
    (admin, cluster): (&Admin, &Cluster),
    login: Login,
) -> Result<Vec<Finding>> {
    let mut audit = Audit::new(manifest, admin, cluster)?;
    let all = [&audit.inputs[..], &audit.written].concat();
    if all.is_empty() {
        return Ok(Vec::new());
    }
    let topics = TopicAdmin::new(settings, cluster)?;
    thread::scope(|scope| {
        let own = login == Login::Pipelines;
        let group = own.then(|| scope.spawn(|| admin.group(manifest.group())));
        audit.settings = Handle::current()
            .block_on(topics.settings_of(&all))
            .unwrap_or_default();
        if let Some(group) = group {
            audit.check_topic_rights(&admin.rights(cluster, &all).unwrap_or_default());
            if let Ok(Ok(group)) = group.join()
                && group.is_none_or(|group| group.rights.is_some_and(|rights| !rights.read))
            {
                let message = format!(
                    "this login may not join the group `{}`: allow it Read on the group",
                    manifest.group()
                );
                (audit.findings).push(Finding::new(Severity::Error, "permissions", message));
            }
        }
    });
    audit.check_durability(&all);
    audit.check_routes()?;
    audit.check_retention()?;
    Ok(audit.findings)
}

struct Audit<'a> {
    manifest: &'a Manifest,
    admin: &'a Admin,
    cluster: &'a Cluster,
    /// These three hold only topics that exist.
    inputs: Vec<String>,
    written: Vec<String>,
    changelogs: Vec<String>,
    settings: BTreeMap<String, BTreeMap<String, String>>,
    findings: Vec<Finding>,
}

impl<'a> Audit<'a> {
    fn new(manifest: &'a Manifest, admin: &'a Admin, cluster: &'a Cluster) -> Result<Self> {
        let subscription = manifest.subscription()?;
        let existing = |wanted: &dyn Fn(&String) -> bool| -> Vec<String> {
            cluster
                .topics
                .keys()
                .filter(|t| wanted(t))
                .cloned()
                .collect()
        };
        let inputs = existing(&|topic| subscription.includes(topic));
        let prefix = manifest.changelog_prefix().map(|prefix| prefix + ".");
        let changelogs = existing(&|topic| {
            let input = prefix
                .as_ref()
                .and_then(|prefix| topic.strip_prefix(prefix.as_str()));
            input.is_some_and(|input| subscription.includes(input))
        });
        let dead_letters =
            (manifest.retry.on_failure != OnFailure::Stop).then(|| manifest.dead_letter_topic());
        let written = existing(&|topic| {
            manifest.output.topics.contains(topic)
                || dead_letters.as_ref() == Some(topic)
                || changelogs.contains(topic)
        });
        Ok(Self {
            manifest,
            admin,
            cluster,
            inputs,
            written,
            changelogs,
            settings: BTreeMap::new(),
            findings: Vec::new(),
        })
    }

    fn check_topic_rights(&mut self, rights: &BTreeMap<String, Rights>) {
        let read = [&self.inputs[..], &self.changelogs].concat();
        let unread = pick(&read, |t| rights.get(t).is_some_and(|may| !may.read));
        let unwritten = pick(&self.written, |t| {
            rights.get(t).is_some_and(|may| !may.write)
        });
        let problem = "this login may not read {}: allow it Read";
        self.name(Severity::Error, "permissions", problem, &unread);
        let problem = "this login may not write to {}: allow it Write";
        self.name(Severity::Error, "permissions", problem, &unwritten);
    }

    fn check_durability(&mut self, all: &[String]) {
        let replicas = |topic: &str| self.cluster.topics[topic].iter().map(|p| p.replicas).min();
        let single = pick(all, |topic| replicas(topic) == Some(1));
        let lax = pick(&self.written, |topic| {
            replicas(topic) > Some(1) && self.is(topic, "min.insync.replicas", "1")
        });
        let unclean = pick(all, |t| {
            self.is(t, "unclean.leader.election.enable", "true")
        });
        let hidden = pick(all, |topic| !self.settings.contains_key(topic));
        let problem =
            "there is only one replica of {}, so one failed disk loses records: use three";
        self.name(Severity::Warning, "replicas", problem, &single);
        let problem = "too few in-sync replicas are required for {}, so a write that was acknowledged can be on one broker alone: set min.insync.replicas to 2, with three replicas";
        self.name(Severity::Warning, "min-in-sync", problem, &lax);
        let problem = "unclean leader election is on for {}, which can drop acknowledged records: set unclean.leader.election.enable to false";
        self.name(Severity::Warning, "unclean-election", problem, &unclean);
        let problem = "the settings of {} were not checked: allow this login DescribeConfigs";
        self.name(Severity::Note, "settings", problem, &hidden);
    }

    fn check_routes(&mut self) -> Result<()> {
        let dead_letters = self.manifest.dead_letter_topic();
        let compacted = pick(&self.written, |topic| {
            topic == dead_letters && self.has_policy(topic, "compact")
        });
        let problem = "the dead-letter topic {} is compacted, so a key's letters would erase each other, and one with no key is refused: set its cleanup.policy to delete";
        self.name(
            Severity::Error,
            "compacted-dead-letters",
            problem,
            &compacted,
        );
        // One that is named outright has been refused with the manifest.
        let everything = Subscription::new(&self.manifest.input.topics, Vec::new())?;
        let looping = pick(&self.manifest.output.topics, |t| everything.includes(t));
        let problem = "an input pattern matches the pipeline's own output {}, which is left unread so that it cannot feed itself";
        self.name(Severity::Note, "loop", problem, &looping);
        Ok(())
    }

    /// An output inherits its input's timestamp, and retention goes by that.
    fn check_retention(&mut self) -> Result<()> {
        if self.manifest.output.timestamps == Some(Timestamps::Now) {
            return Ok(());
        }
        let partitions = input_partitions(&self.manifest.subscription()?, self.cluster);
        let mut has_older = BTreeMap::new();
        let expiring = pick(&self.manifest.output.topics, |topic| {
            self.retention(topic).is_some_and(|ms| {
                let ask = || self.has_older(&partitions, ms).unwrap_or(false);
                self.is(topic, "message.timestamp.type", "CreateTime")
                    && *has_older.entry(ms).or_insert_with(ask)
            })
        });
        // A pipeline that is merely behind must be able to start again, and an input that keeps no
        // more than its output has only stragglers that old.
        let is_new = || {
            let commits = self.admin.commits(&partitions);
            commits.is_ok_and(|commits| commits.values().all(Option::is_none))
        };
        let kept = |topic: &String| self.retention(topic);
        let longest = self.inputs.iter().filter_map(kept).max();
        let is_backfill = expiring.iter().any(|topic| kept(topic) < longest) && is_new();
        let severity = match is_backfill && self.manifest.output.timestamps.is_none() {
            true => Severity::Error,
            false => Severity::Warning,
        };
        let problem = "the input has unprocessed records that are older than the retention.ms of {}, so Kafka could remove their outputs at once: raise the retention, or set `timestamps` under [output] to \"now\", or to \"inherit\" to accept that";
        self.name(severity, "retention", problem, &expiring);
        Ok(())
    }

    /// In milliseconds, if the broker has told. One that never deletes has the most there are.
    fn retention(&self, topic: &str) -> Option<i64> {
        let ms = self.setting(topic, "retention.ms")?.parse::<i64>().ok()?;
        let deletes = ms >= 0 && self.has_policy(topic, "delete");
        Some(if deletes { ms } else { i64::MAX })
    }

    /// Whether a record of that age lies at or past a commit.
    fn has_older(&self, partitions: &[Partition], age_ms: i64) -> Result<bool> {
        let cutoff = wasmill_record::timestamp().saturating_sub(age_ms);
        if cutoff <= 0 || partitions.is_empty() {
            return Ok(false);
        }
        let logs = self.admin.logs(partitions)?;
        let mut younger = self.admin.offsets(partitions, cutoff)?;
        younger.retain(|partition, first| {
            logs.get(partition).is_some_and(|log| {
                if *first < 0 {
                    *first = log.offsets.end;
                }
                *first > log.offsets.start
            })
        });
        if younger.is_empty() {
            return Ok(false);
        }
        let commits = self.admin.commits(partitions)?;
        if commits.values().all(Option::is_none) {
            return Ok(match self.manifest.input.start {
                Start::Earliest => true,
                Start::Latest => false,
                Start::At(time) => time.as_millisecond() < cutoff,
            });
        }
        Ok(younger.iter().any(|(partition, first)| {
            let commit = commits.get(partition).and_then(Option::as_ref);
            commit.is_none_or(|commit| commit.position.offset < *first)
        }))
    }

    fn setting(&self, topic: &str, name: &str) -> Option<&str> {
        self.settings.get(topic)?.get(name).map(String::as_str)
    }

    fn is(&self, topic: &str, name: &str, value: &str) -> bool {
        self.setting(topic, name) == Some(value)
    }

    fn has_policy(&self, topic: &str, word: &str) -> bool {
        (self.setting(topic, "cleanup.policy")).is_some_and(|policy| policy.contains(word))
    }

    /// Adds one finding for these topics, if there are any. They take the place of `{}`.
    fn name(&mut self, severity: Severity, check: &'static str, problem: &str, topics: &[String]) {
        let named: Vec<_> = topics
            .iter()
            .take(NAMED)
            .map(|t| format!("`{t}`"))
            .collect();
        let list = match topics.len() {
            0 => return,
            1..=NAMED => named.join(", "),
            count => format!("{} and {} more", named.join(", "), count - NAMED),
        };
        (self.findings).push(Finding::new(severity, check, problem.replace("{}", &list)));
    }
}

fn pick(topics: &[String], mut test: impl FnMut(&str) -> bool) -> Vec<String> {
    topics.iter().filter(|topic| test(topic)).cloned().collect()
}
