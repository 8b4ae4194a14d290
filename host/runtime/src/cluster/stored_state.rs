//! Finds a manifest's state: its changelogs, and the folder that caches them.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tokio::task::spawn_blocking;
use tracing::{info, warn};
use wasmill_kafka::{Admin, Settings};
use wasmill_record::Values;
use wasmill_sandbox::EngineConfig;
use wasmill_state::{Changelogs, Config, Folder};

use super::patiently;
use crate::Manifest;

/// Sets a fleet's pipelines apart, so that a host removes no other's files.
const HOSTED: &str = "tenants";

/// A key's committed, unexpired values in each partition of an input topic that has any. The topic
/// may be left out if the manifest names only one.
pub async fn look_up_state(
    manifest: &Manifest,
    topic: Option<&str>,
    partition: Option<i32>,
    key: &[u8],
) -> Result<BTreeMap<i32, Values>> {
    let settings = Settings::new(manifest.kafka.0.clone())?;
    let admin = Arc::new(Admin::new(&settings, manifest.group())?);
    let changelogs = changelogs(manifest, &settings, &admin)
        .context("the pipeline has no state: its manifest lacks `state = true` under [allow]")?;
    let topic = match (topic, &manifest.input.topics[..]) {
        (Some(topic), _) => topic.to_owned(),
        (None, [only]) if !only.starts_with('^') => only.clone(),
        _ => bail!("the pipeline has state for each of several topics: name one"),
    };
    ensure!(
        manifest.subscription()?.includes(&topic),
        "the pipeline does not read {topic:?}"
    );
    let key = key.to_vec();
    spawn_blocking(move || wasmill_state::look_up(&changelogs, &topic, partition, &key)).await?
}

/// If state is granted: creates and checks the changelog of each input, and takes a folder.
pub(crate) async fn prepare(
    manifest: &Manifest,
    settings: &Settings,
    admin: &Arc<Admin>,
    inputs: &[String],
) -> Result<Option<Config>> {
    let Some(changelogs) = changelogs(manifest, settings, admin) else {
        return Ok(None);
    };
    let (changelogs, inputs) = (Arc::new(changelogs), inputs.to_vec());
    let checked = changelogs.clone();
    let check = move |input: &String| patiently(|| checked.prepare(input));
    spawn_blocking(move || inputs.iter().try_for_each(check)).await??;
    let folder = folder(manifest)?;
    info!(path = %folder.path().display(), "state is cached here");
    Ok(Some(Config {
        changelogs,
        folder,
        cache_bytes: manifest.state.cache.0 as usize,
    }))
}

fn changelogs(manifest: &Manifest, settings: &Settings, admin: &Arc<Admin>) -> Option<Changelogs> {
    Some(Changelogs::new(
        settings.clone(),
        admin.clone(),
        manifest.group(),
        &manifest.changelog_prefix()?,
        manifest.limits.state_key.0,
    ))
}

/// Removes the cached state of each hosted pipeline that `is_gone` names, unless it is in use. Blocks.
pub fn remove_cached_state(is_gone: impl Fn(&str) -> bool) {
    if let Some(root) = chosen_root().or_else(default_root) {
        Folder::clear(&root.join(HOSTED), is_gone);
    }
}

fn chosen_root() -> Option<PathBuf> {
    let set = env::var_os("WASMILL_STATE_DIR").filter(|dir| !dir.is_empty());
    set.map(PathBuf::from)
}

fn default_root() -> Option<PathBuf> {
    Some(EngineConfig::default().cache_dir?.join("state"))
}

fn folder(manifest: &Manifest) -> Result<Folder> {
    let within = |root: PathBuf| match manifest.hosted {
        true => root.join(HOSTED),
        false => root,
    };
    if let Some(chosen) = manifest.state.dir.clone().or_else(chosen_root).map(within) {
        return Folder::take(Some(&chosen), &manifest.name).context("cannot cache state");
    }
    Folder::take(default_root().map(within).as_deref(), &manifest.name).or_else(|error| {
        warn!("{error:#}; set WASMILL_STATE_DIR, or each start will restore all state");
        Folder::take(None, &manifest.name)
    })
}
