//! What a manifest's topics and group are like on the cluster, and setting them up.

pub mod admins;
pub mod audit;
pub mod outlook;
pub mod preflight;
pub mod stored_state;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use wasmill_core::{Offset, Partition};
use wasmill_kafka::{Admin, Cluster, Denied, Refusal, Subscription};

use crate::manifest::{Manifest, Start};

/// How long a cluster that answers may take to have a coordinator and leaders, as just after it
/// or its topics were created.
const PATIENCE: Duration = Duration::from_secs(30);

pub fn check_topics(
    manifest: &Manifest,
    subscription: &Subscription,
    cluster: &Cluster,
) -> Result<()> {
    let mut absent = Vec::new();
    for (role, topics) in [
        ("input", subscription.names()),
        ("output", &manifest.output.topics),
    ] {
        let unseen = topics
            .iter()
            .filter(|topic| !cluster.topics.contains_key(*topic));
        absent.extend(unseen.map(|topic| format!(
            "the {role} topic `{topic}` does not exist, or this login may not see it: create it, or correct [{role}] topics"
        )));
    }
    ensure!(absent.is_empty(), Refusal(absent.join("\n")));
    Ok(())
}

pub fn input_partitions(subscription: &Subscription, cluster: &Cluster) -> Vec<Partition> {
    let inputs = (cluster.topics.iter()).filter(|(topic, _)| subscription.includes(topic));
    let partitions = inputs.flat_map(|(topic, partitions)| {
        let name: Arc<str> = topic.as_str().into();
        (partitions.iter()).map(move |partition| Partition::new(name.clone(), partition.index))
    });
    partitions.collect()
}

/// Where a group with no commit would begin now.
pub fn start_offsets(
    admin: &Admin,
    partitions: &[Partition],
    start: Start,
) -> Result<BTreeMap<Partition, Offset>> {
    // The ends come first: what is written after them is never skipped.
    let logs = complete(admin.logs(partitions)?, partitions)?;
    let mut offsets: BTreeMap<_, Offset> = logs
        .into_iter()
        .map(|(p, log)| match start {
            Start::Earliest => (p, log.offsets.start),
            Start::Latest | Start::At(_) => (p, log.offsets.end),
        })
        .collect();
    if let Start::At(time) = start {
        let found = complete(
            admin.offsets(partitions, time.as_millisecond().max(0))?,
            partitions,
        )?;
        offsets.extend(found.into_iter().filter(|(_, offset)| *offset >= 0));
    }
    Ok(offsets)
}

pub fn complete<T>(
    answers: BTreeMap<Partition, T>,
    asked: &[Partition],
) -> Result<BTreeMap<Partition, T>> {
    match asked
        .iter()
        .find(|partition| !answers.contains_key(partition))
    {
        Some(partition) => anyhow::bail!("the cluster gives no answer for {partition}"),
        None => Ok(answers),
    }
}

pub fn patiently<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt() {
            Err(error) if error.is::<Denied>() => return Err(error),
            Err(error) if Instant::now() < deadline && !error.is::<Refusal>() => {
                std::thread::sleep(Duration::from_millis(200))
            }
            result => return result,
        }
    }
}
