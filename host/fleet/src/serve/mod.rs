//! A host of the fleet: one service for each tenant, and within it one supervisor for each pipeline.
//! Each level only ever tells the next what is wished, and never waits for it.

mod link;
mod logs;
mod overview;
mod running;
mod service;
mod supervisor;
mod sweep;
mod view;
mod workshop;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_blocking};
use tracing::{Instrument, info_span};
use wasmill_kafka::{Settings, check_name};
use wasmill_runtime::manifest::Properties;
use wasmill_runtime::{Host, remove_cached_state};

use crate::config::Terms;
use crate::{HostConfig, TenantName};
pub use logs::Logs;
pub use overview::Overview;
use overview::Post;
use service::Charter;

pub struct Server {
    name: String,
    host: Host,
    logs: Logs,
    overview: Overview,
    kafka: Properties,
    /// Dropping a sender ends the tenant's service.
    terms: BTreeMap<TenantName, watch::Sender<Arc<Terms>>>,
    /// Each tenant's last service, which may have ended.
    services: BTreeMap<TenantName, JoinHandle<()>>,
}

impl Server {
    /// Serves nobody until it is configured. Its name must be no other host's, and by default is
    /// the machine's with a random ending.
    pub fn new(name: Option<String>, host: Host, logs: Logs) -> Result<Self> {
        if let Some(name) = &name {
            check_name("host", name, 100)?;
        }
        let name = name.unwrap_or_else(|| {
            let machine = hostname::get().unwrap_or("host".into());
            format!("{}-{:06x}", machine.display(), fastrand::u32(..1 << 24))
        });
        Ok(Self {
            overview: Overview::new(&name),
            name,
            host,
            logs,
            kafka: Properties::default(),
            terms: BTreeMap::new(),
            services: BTreeMap::new(),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn overview(&self) -> Overview {
        self.overview.clone()
    }

    /// Starts, changes and ends tenants' services. A tenant whose terms are the same notices nothing.
    pub fn configure(&mut self, config: HostConfig) -> Result<()> {
        let settings = Settings::new(config.kafka.0.clone())?;
        let same_login = std::mem::replace(&mut self.kafka, config.kafka) == self.kafka;
        (self.terms).retain(|tenant, _| same_login && config.tenants.contains_key(tenant));
        self.clear_disk(config.tenants.keys().cloned().collect());
        for (tenant, terms) in config.tenants {
            match self.terms.get(&tenant) {
                Some(sender) if *sender.borrow() == terms => {}
                Some(sender) => drop(sender.send_replace(terms)),
                None => self.start(tenant, terms, settings.clone()),
            }
        }
        Ok(())
    }

    /// Drains and commits every pipeline, all at once.
    pub async fn stop(mut self) {
        self.terms.clear();
        for service in self.services.into_values() {
            _ = service.await;
        }
    }

    /// Removes the cached state of all other tenants: of those that are leaving, once they have.
    fn clear_disk(&mut self, served: BTreeSet<TenantName>) {
        let prefixes: Vec<_> = served.iter().map(|tenant| tenant.qualify("")).collect();
        spawn_blocking(move || {
            remove_cached_state(|name| !prefixes.iter().any(|own| name.starts_with(own.as_str())));
        });
        for (tenant, mut service) in std::mem::take(&mut self.services) {
            if !served.contains(&tenant) {
                let (leaving, prefix) = (service, tenant.qualify(""));
                service = tokio::spawn(async move {
                    _ = leaving.await;
                    let clear = move || remove_cached_state(|name| name.starts_with(&prefix));
                    _ = spawn_blocking(clear).await;
                });
            }
            self.services.insert(tenant, service);
        }
    }

    fn start(&mut self, tenant: TenantName, terms: Arc<Terms>, settings: Settings) {
        let post = Post::new(self.host.engine().tenant(tenant.as_str(), terms.quota()));
        self.overview.posts().insert(tenant.clone(), post.clone());
        let charter = Charter {
            tenant: tenant.clone(),
            host_name: self.name.clone(),
            settings,
            host: self.host.clone(),
            logs: self.logs.clone(),
            post: post.clone(),
        };
        let (sender, terms) = watch::channel(terms);
        let (predecessor, overview) = (self.services.remove(&tenant), self.overview());
        let service = async move {
            if let Some(predecessor) = predecessor {
                _ = predecessor.await;
            }
            service::serve(charter, terms).await;
            (overview.posts()).retain(|_, other| !Arc::ptr_eq(other, &post));
        };
        let span = info_span!("tenant", tenant = tenant.as_str());
        let service = tokio::spawn(service.instrument(span));
        self.services.insert(tenant.clone(), service);
        self.terms.insert(tenant, sender);
    }
}
