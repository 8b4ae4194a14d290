//! Turns a version into a handler and a pipeline, on the operator's terms.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Error, Result, anyhow, ensure};
use cap_std::ambient_authority;
use cap_std::fs::Dir;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use wasmill_kafka::{Denied, Refusal};
use wasmill_runtime::{Host, Manifest, Outlook, Pipeline, Until, remove_cached_state};
use wasmill_sandbox::{Component, Grants, Handler, HostFailure, Settings, Tenant};

use super::link::Link;
use crate::chunks;
use crate::config::Terms;
use crate::records::{Committed, Stored, Version};

/// Each start opens several clients, and a host that starts has every pipeline to start.
const STARTS_AT_ONCE: usize = 8;

/// All that running a version takes. Equal plans need no swap.
#[derive(Clone, PartialEq)]
pub struct Plan {
    pub version: Arc<Version>,
    pub manifest: Manifest,
    component: Stored,
    secrets: BTreeMap<String, String>,
    /// The tenant's directory, if the manifest uses it.
    dir: Option<PathBuf>,
}

pub enum Setback {
    /// The version cannot run as it is.
    Unfit(Error),
    /// The cluster or this host has failed, which says nothing of the version.
    Passing(Error),
}

impl Setback {
    /// Loading runs the version's own code, so what is not known to be the host's fault is its own.
    fn of_loading(error: Error) -> Self {
        match error.is::<HostFailure>() {
            true => Self::Passing(error),
            false => Self::Unfit(error),
        }
    }

    /// A version that names what the login may not use is as unfit as one that lacks a grant.
    pub fn of_start(error: Error) -> Self {
        match error.is::<Denied>() {
            true => Self::Unfit(error),
            false => Self::of_end(error),
        }
    }

    /// All manner of things can end a pipeline, so only what is known to be its own fault is.
    pub fn of_end(error: Error) -> Self {
        match error.is::<Refusal>() {
            true => Self::Unfit(error),
            false => Self::Passing(error),
        }
    }
}

/// What the pipelines of one tenant share on a host.
pub struct Workshop {
    pub link: Arc<Link>,
    pub tenant: Tenant,
    host: Host,
    /// By digest. Each was in this tenant's own topic, so naming a digest gets it no other's code.
    compiled: Mutex<BTreeMap<String, Component>>,
    /// One download at a time bounds the memory that they take.
    downloading: tokio::sync::Mutex<()>,
    starting: Semaphore,
}

impl Workshop {
    pub fn new(link: Arc<Link>, host: Host, tenant: Tenant) -> Self {
        Self {
            link,
            tenant,
            host,
            compiled: Mutex::default(),
            downloading: Default::default(),
            starting: Semaphore::new(STARTS_AT_ONCE),
        }
    }

    pub fn plan(&self, version: &Arc<Version>, terms: &Terms) -> Result<Plan> {
        let release = version.release.as_ref().context("it is a deletion")?;
        let (tenant, pipeline) = (&self.link.tenant, &version.pipeline);
        let admitted = terms.grants.admit(tenant, pipeline, &release.manifest)?;
        let mut manifest = admitted.manifest;
        let tuning = std::mem::replace(&mut manifest.kafka, terms.kafka.clone());
        manifest
            .kafka
            .0
            .extend(wasmill_kafka::properties::respell(tuning.0)?);
        wasmill_kafka::Settings::new(manifest.kafka.0.clone())?;
        manifest.allow.http_ca = terms.http_ca.clone();
        manifest.registry = terms.registry.clone();
        manifest.schemas.forbids_json_schema = !terms.json_schema;
        ensure!(
            !manifest.schemas.is_used() || manifest.registry.urls(&manifest.kafka).is_some(),
            "[schemas] is not granted: the tenant has no schema registry"
        );
        let mut secrets = terms.secrets.clone();
        secrets.retain(|name, _| admitted.secrets.contains(name));
        Ok(Plan {
            version: version.clone(),
            component: release.component.clone(),
            secrets,
            dir: (terms.dir.clone()).filter(|_| !manifest.allow.dirs.is_empty()),
            manifest,
        })
    }

    pub async fn load(&self, plan: &Plan) -> Result<Handler, Setback> {
        let component = self.component(&plan.component).await?;
        let settings = plan.manifest.handler_settings().map_err(Setback::Unfit)?;
        let settings = Settings {
            tenant: Some(self.tenant.clone()),
            secrets: plan.secrets.clone(),
            grants: confine(plan)?,
            ..settings
        };
        (Handler::new(component, settings).await).map_err(Setback::of_loading)
    }

    /// Checks that the pipeline could start. For a new group, returns the backlog.
    pub async fn outlook(
        &self,
        plan: &Plan,
        committed: &BTreeSet<Committed>,
    ) -> Result<Option<u64>, Setback> {
        let _turn = self.starting.acquire().await;
        let outlook = Outlook::take(&plan.manifest).await;
        let outlook = outlook.map_err(Setback::Passing)?.map_err(Setback::Unfit)?;
        let group = plan.manifest.group();
        let mut marks = committed.iter().filter(|mark| mark.group == group);
        match marks.find(|mark| outlook.uncommitted.contains(&mark.topic)) {
            None => Ok(outlook.backlog),
            Some(Committed { topic, .. }) => Err(Setback::Unfit(anyhow!(
                "the commits of the group `{group}` on `{topic}` have expired or were deleted, so where to go on from is unknown. Commit offsets for the group, or delete the pipeline and deploy it again to begin at [input] start"
            ))),
        }
    }

    /// The pipeline is paused.
    pub async fn start(&self, plan: &Plan, handler: Handler) -> Result<Pipeline> {
        let _turn = self.starting.acquire().await;
        let manifest = Manifest {
            hosted: true,
            ..plan.manifest.clone()
        };
        self.host.start(&manifest, handler, Until::Stopped).await
    }

    pub fn remove_cached_state(&self, pipeline: &str) {
        let qualified = self.link.tenant.qualify(pipeline);
        spawn_blocking(move || remove_cached_state(|name| name == qualified));
    }

    pub fn keep_only(&self, digests: &BTreeSet<&str>) {
        (self.compiled()).retain(|digest, _| digests.contains(digest.as_str()));
    }

    async fn component(&self, stored: &Stored) -> Result<Component, Setback> {
        let known = || self.compiled().get(&stored.digest).cloned();
        if let Some(component) = known() {
            return Ok(component);
        }
        let _turn = self.downloading.lock().await;
        if let Some(component) = known() {
            return Ok(component);
        }
        let bytes = chunks::download(&self.link.settings, &self.link.tenant, stored).await;
        let bytes = bytes.map_err(Setback::Passing)?.map_err(Setback::Unfit)?;
        let component = self.host.compile(&self.tenant, bytes).await;
        let component =
            (component.context("cannot load the component")).map_err(Setback::of_loading)?;
        (self.compiled()).insert(stored.digest.clone(), component.clone());
        Ok(component)
    }

    fn compiled(&self) -> MutexGuard<'_, BTreeMap<String, Component>> {
        self.compiled.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Opens each directory beneath the tenant's, where no symbolic link can lead out. The handler
/// keeps the open directories, so a link that is put in the place of one later changes nothing.
fn confine(plan: &Plan) -> Result<Grants, Setback> {
    let mut grants = plan.manifest.allow.clone();
    let Some(root) = &plan.dir else {
        return Ok(grants);
    };
    let root = Dir::open_ambient_dir(root, ambient_authority())
        .context("cannot open the tenant's directory")
        .map_err(Setback::Passing)?;
    for (name, path) in std::mem::take(&mut grants.dirs) {
        let context = || format!("cannot open {path:?} within the tenant's directory");
        let dir = root
            .open_dir(&path)
            .with_context(context)
            .map_err(Setback::Unfit)?;
        grants.add_open_dir(name, OwnedFd::from(dir));
    }
    Ok(grants)
}
