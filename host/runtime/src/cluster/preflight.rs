//! What is checked and set up on the cluster before a pipeline joins its group.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::task::spawn_blocking;
use tracing::{info, warn};
use wasmill_core::{DEPARTURE_DEADLINE, Log, OnFailure, Partition};
use wasmill_kafka::{Admin, Cluster, Refusal, Settings, Subscription, TopicAdmin};
use wasmill_state::Changelogs;

use super::admins::{Admins, SharedAdmins};
use super::audit::{Login, audit, heed};
use super::{check_topics, complete, input_partitions, patiently, start_offsets, stored_state};
use crate::manifest::{Manifest, Start};
use crate::outputs::{Routes, dead_letter};
use crate::{Tenant, Until};

pub struct Checked {
    pub settings: Settings,
    pub subscription: Subscription,
    pub admins: Arc<Admins>,
    pub routes: Routes,
    pub bounds: Option<Bounds>,
    pub state: Option<wasmill_state::Config>,
}

/// The work of a bounded job.
pub struct Bounds {
    pub logs: BTreeMap<Partition, Log>,
    /// The offsets from the group's commits to the ends. Some may hold no record.
    pub backlog: u64,
}

pub async fn check(
    manifest: &Manifest,
    until: Until,
    tenant: Option<&Tenant>,
    shared: &SharedAdmins,
) -> Result<Checked> {
    let mut settings = Settings::new(manifest.kafka.0.clone())?;
    if tenant.is_some() {
        settings.quieten();
    }
    let subscription = manifest.subscription()?;
    // The drain is a limit, not a wait, so a short one for the group is no reason to refuse.
    if manifest.processing.drain + DEPARTURE_DEADLINE > settings.rebalance_timeout() {
        warn!(
            "the group may move on before a drain ends: lower [processing] drain, or raise max.poll.interval.ms"
        );
    }
    (manifest.check_transaction_timeout(&settings))
        .map_err(|error| Refusal(format!("{error:#}")))?;
    let admin = Arc::new(Admin::new(&settings, manifest.group())?);
    let cluster = Arc::new(blocking(&admin, Admin::cluster).await?);
    check_topics(manifest, &subscription, &cluster)?;
    let inputs: Vec<String> = cluster
        .topics
        .keys()
        .filter(|topic| subscription.includes(topic))
        .cloned()
        .collect();
    if inputs.is_empty() {
        ensure!(
            until == Until::Stopped,
            "no topic matches the input patterns: correct [input] topics"
        );
        warn!("no topic matches the input patterns yet");
    }
    let (own, login, seen) = (manifest.clone(), settings.clone(), cluster.clone());
    // The embedded broker has no permissions or settings to ask about.
    let findings = blocking(&admin, move |admin| match own.feigns_transactions {
        true => Ok(Vec::new()),
        false => audit(&own, &login, (admin, &seen), Login::Pipelines),
    });
    let (findings, routes) = tokio::join!(findings, routes(manifest, &settings, &cluster, &inputs));
    heed(findings?)?;
    let routes = routes?;
    let login = (tenant.map(|tenant| tenant.name().into()), settings.clone());
    let admins = Arc::new(shared.join(login, manifest.group(), admin.clone()));
    let state = stored_state::prepare(manifest, &settings, &admins.cluster, &inputs).await?;
    let changelogs = state.as_ref().map(|state| state.changelogs.clone());
    if !manifest.feigns_transactions {
        // The audit saw only the topics that existed.
        let letters = (manifest.retry.on_failure == OnFailure::DeadLetter)
            .then(|| (manifest.dead_letter_topic(), false));
        let logs = (changelogs.iter())
            .flat_map(|logs| inputs.iter().map(|input| (logs.topic(input), true)));
        let mut created = Vec::from_iter(letters.into_iter().chain(logs));
        created.retain(|(topic, _)| !cluster.topics.contains_key(topic));
        let seen = cluster.clone();
        blocking(&admin, move |admin| {
            let require = |(topic, is_read): (String, bool)| admin.require(&seen, &topic, is_read);
            Ok(created.into_iter().try_for_each(require)?)
        })
        .await?;
    }

    let partitions = input_partitions(&subscription, &cluster);
    let start = manifest.input.start;
    let bounds = blocking(&admin, move |admin| {
        patiently(|| commit_start(admin, &partitions, start, changelogs.as_deref()))
            .context("cannot commit the group's starting point")?;
        (until == Until::End)
            .then(|| patiently(|| bounds(admin, &partitions)))
            .transpose()
    });
    let bounds = bounds.await?;
    Ok(Checked {
        settings,
        subscription,
        admins,
        routes,
        bounds,
        state,
    })
}

/// Learns the limits of every topic that is written, and creates the one for dead letters.
async fn routes(
    manifest: &Manifest,
    settings: &Settings,
    cluster: &Cluster,
    inputs: &[String],
) -> Result<Routes> {
    let admin = TopicAdmin::new(settings, cluster)?;
    let on_failure = manifest.retry.on_failure;
    let mut written = manifest.output.topics.clone();
    let dead_letters = (on_failure != OnFailure::Stop).then(|| manifest.dead_letter_topic());
    let mut takes_dead_letters = dead_letters.is_some();
    written.extend(dead_letters.clone());
    let mut limits = admin.limits(&[inputs, &written].concat()).await;
    if let Some(topic) = dead_letters.filter(|topic| !cluster.topics.contains_key(topic)) {
        let largest = inputs.iter().map(|input| limits[input].max_bytes).max();
        let mut created = limits[&topic];
        created.max_bytes = dead_letter::room_for(largest.unwrap_or(created.max_bytes));
        match admin.create_dead_letters(&topic, created.max_bytes).await {
            Ok(()) => info!(topic, "dead-letter topic created"),
            // Only an operator's order would write to it.
            Err(error) if on_failure == OnFailure::BlockKey => {
                warn!("no blocked key can be sent to the dead letters: {error:#}");
                takes_dead_letters = false;
            }
            Err(error) => return Err(error),
        }
        limits.insert(topic, created);
    }
    Ok(Routes::new(manifest, &limits, takes_dead_letters))
}

/// Resolves `latest` or a time to offsets, and commits them for every partition before any record
/// runs. From then on, a partition with no commit is one that was added later, and starts at its
/// beginning. As this happens before joining, it can never overwrite a member's progress.
fn commit_start(
    admin: &Admin,
    partitions: &[Partition],
    start: Start,
    changelogs: Option<&Changelogs>,
) -> Result<()> {
    if start == Start::Earliest || partitions.is_empty() {
        return Ok(());
    }
    // Asked first, as a member that is starting too commits before it writes state.
    let unused = changelogs.map_or(Ok(()), |logs| logs.check_unused(partitions));
    if complete(admin.commits(partitions)?, partitions)?
        .values()
        .any(Option::is_some)
    {
        return Ok(());
    }
    unused?;
    admin.commit_first(&start_offsets(admin, partitions, start)?)
}

fn bounds(admin: &Admin, partitions: &[Partition]) -> Result<Bounds> {
    let logs = complete(admin.logs(partitions)?, partitions)?;
    let commits = complete(admin.commits(partitions)?, partitions)?;
    let backlog = logs.iter().map(|(partition, log)| {
        let committed = commits[partition]
            .as_ref()
            .map_or(0, |commit| commit.position.offset);
        (log.offsets.end - committed.max(log.offsets.start)).max(0) as u64
    });
    let backlog = backlog.sum();
    Ok(Bounds { logs, backlog })
}

async fn blocking<T: Send + 'static>(
    admin: &Arc<Admin>,
    ask: impl FnOnce(&Admin) -> Result<T> + Send + 'static,
) -> Result<T> {
    let admin = admin.clone();
    spawn_blocking(move || ask(&admin)).await?
}
