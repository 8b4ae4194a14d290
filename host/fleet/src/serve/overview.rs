//! What `--listen` shows of a whole host.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use tokio::task::JoinSet;
use wasmill_runtime::{Metrics, Pipeline, Status, Subject};
use wasmill_sandbox::Tenant;

use super::view::{Board, View};
use crate::TenantName;
use crate::records::{Failure, Phase};

#[derive(Clone)]
pub struct Overview {
    host: String,
    posts: Arc<Mutex<BTreeMap<TenantName, Arc<Post>>>>,
}

/// What one tenant's service shows.
pub struct Post {
    pub tenant: Tenant,
    pub board: Arc<Board>,
    service: Mutex<Service>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Service {
    Starting,
    /// Why the tenant's control topic has never been read.
    Unreachable(String),
    Serving,
}

impl Post {
    pub fn new(tenant: Tenant) -> Arc<Self> {
        Arc::new(Self {
            tenant,
            board: Arc::default(),
            service: Mutex::new(Service::Starting),
        })
    }

    /// Returns whether that is news.
    pub fn set(&self, service: Service) -> bool {
        std::mem::replace(&mut *lock(&self.service), service.clone()) != service
    }
}

#[derive(Serialize)]
pub struct HostStatus {
    host: String,
    tenants: BTreeMap<String, TenantStatus>,
}

#[derive(Serialize)]
struct TenantStatus {
    /// Why the tenant is not served.
    failure: Option<String>,
    pipelines: BTreeMap<String, PipelineStatus>,
}

#[derive(Serialize)]
struct PipelineStatus {
    state: Phase,
    version: Option<u64>,
    failure: Option<Failure>,
    restarts: u64,
    /// What `wasmill run` would show.
    status: Option<Status>,
}

impl Overview {
    pub(super) fn new(host: &str) -> Self {
        Self {
            host: host.into(),
            posts: Arc::default(),
        }
    }

    pub(super) fn posts(&self) -> MutexGuard<'_, BTreeMap<TenantName, Arc<Post>>> {
        lock(&self.posts)
    }
}

impl Subject for Overview {
    type Status = HostStatus;

    /// Asks all pipelines at once, so that one which does not answer delays no other.
    async fn status(&self) -> Result<HostStatus> {
        let (mut tenants, mut asking) = (BTreeMap::new(), JoinSet::new());
        for (tenant, post) in self.posts().iter() {
            let failure = match &*lock(&post.service) {
                Service::Unreachable(reason) => Some(reason.clone()),
                Service::Starting | Service::Serving => None,
            };
            let pipelines = BTreeMap::new();
            tenants.insert(tenant.to_string(), TenantStatus { failure, pipelines });
            for (name, view) in post.board.views().clone() {
                let tenant = tenant.to_string();
                asking.spawn(async move { (tenant, name, describe(view).await) });
            }
        }
        for (tenant, name, status) in asking.join_all().await {
            let tenant = tenants.get_mut(&tenant).expect("it was put there");
            tenant.pipelines.insert(name, status);
        }
        let host = self.host.clone();
        Ok(HostStatus { host, tenants })
    }

    fn withhold_contents(status: &mut HostStatus) {
        for pipeline in status
            .tenants
            .values_mut()
            .flat_map(|t| t.pipelines.values_mut())
        {
            pipeline
                .status
                .iter_mut()
                .for_each(Status::withhold_contents);
            // It may quote what the handler said of a record.
            if let Some(failure) = &mut pipeline.failure {
                failure.reason = "withheld".into();
            }
        }
    }

    async fn metrics(&self) -> Result<Metrics> {
        let mut metrics = Metrics::default();
        for (tenant, TenantStatus { pipelines, .. }) in self.status().await?.tenants {
            for (name, pipeline) in pipelines {
                let qualified = format!("{tenant}.{name}");
                let labels = [("tenant", &*tenant), ("pipeline", &*qualified)];
                let version = pipeline.version.unwrap_or(0);
                metrics.gauge("version", "The version that runs, or 0", &labels, version);
                let (help, failed) = ("1 while the wanted version fails", pipeline.failure);
                metrics.gauge("failed", help, &labels, failed.is_some().into());
                let help = "Times that the pipeline ended unasked";
                metrics.counter("restarts", help, &labels, pipeline.restarts as f64);
                if let Some(status) = &pipeline.status {
                    metrics.add_pipeline(status, &labels[..1]);
                }
            }
        }
        for (tenant, post) in self.posts().iter() {
            let (labels, usage) = ([("tenant", tenant.as_str())], post.tenant.usage());
            let (help, seconds) = ("CPU time of the tenant's calls", usage.cpu.as_secs_f64());
            metrics.counter("tenant_cpu_seconds", help, &labels, seconds);
            let serving = *lock(&post.service) == Service::Serving;
            for (name, help, value) in [
                ("tenant_memory_bytes", "Guest memory", usage.memory),
                ("tenant_calls", "Calls running now", usage.calls as u64),
                (
                    "tenant_served",
                    "1 once its control topic is read",
                    serving.into(),
                ),
            ] {
                metrics.gauge(name, help, &labels, value);
            }
        }
        Ok(metrics)
    }

    fn pipeline(&self, name: &str) -> Option<Pipeline> {
        let (tenant, name) = name.split_once('.')?;
        let post = self
            .posts()
            .get(&tenant.parse::<TenantName>().ok()?)?
            .clone();
        post.board.views().get(name)?.pipeline.clone()
    }

    /// A pipeline that stalls or fails restarts alone, so none is a reason to restart the host.
    async fn check_health(&self) -> Result<()> {
        Ok(())
    }

    /// A pipeline or a tenant that has failed does not count, or it could keep every host unready.
    async fn check_readiness(&self) -> Result<()> {
        let posts = self.posts();
        let mut served = posts.is_empty();
        for (tenant, post) in posts.iter() {
            match *lock(&post.service) {
                Service::Starting => bail!("the control topic of {tenant} has not been read"),
                Service::Unreachable(_) => continue,
                Service::Serving => served = true,
            }
            for (name, View { standing, .. }) in post.board.views().iter() {
                ensure!(
                    standing.state != Phase::Starting || standing.failure.is_some(),
                    "{} has not yet compiled and joined its group",
                    tenant.qualify(name)
                );
            }
        }
        ensure!(served, "no tenant's control topic can be read");
        Ok(())
    }
}

async fn describe(view: View) -> PipelineStatus {
    let status = match &view.pipeline {
        Some(pipeline) => pipeline.status().await.ok(),
        None => None,
    };
    PipelineStatus {
        state: view.standing.state,
        version: view.standing.version,
        failure: view.standing.failure,
        restarts: view.restarts,
        status,
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
