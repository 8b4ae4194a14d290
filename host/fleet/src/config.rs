//! `host.toml`: the operator's file. `docs/fleet.md` describes each key.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;
use wasmill_kafka::properties::is_for_registry;
use wasmill_kafka::{Settings, check_name};
use wasmill_runtime::manifest::{self, Properties, Registry, Secret, Size};
use wasmill_runtime::read_text;
use wasmill_sandbox::{Origin, Quota};

use crate::TenantName;
use crate::grants::Grants;

const DEFAULT_POOL: &str = "default";

/// What one host is to do.
pub struct HostConfig {
    /// For the control and status topics.
    pub(crate) kafka: Properties,
    /// Those in the host's pool.
    pub(crate) tenants: BTreeMap<TenantName, Arc<Terms>>,
}

/// All that the operator has said about one tenant. It holds secrets, so it has no `Debug`.
#[derive(PartialEq)]
pub(crate) struct Terms {
    pub pool: String,
    pub upkeep: Upkeep,
    pub grants: Grants,
    pub quotas: Quotas,
    /// For the tenant's pipelines.
    pub kafka: Properties,
    pub secrets: BTreeMap<String, String>,
    pub dir: Option<PathBuf>,
    pub http_ca: Option<PathBuf>,
    pub registry: Registry,
    pub json_schema: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct File {
    /// The pool that this host is in. By default "default".
    pool: Option<String>,
    /// How long deployed versions are kept and tried.
    #[serde(default)]
    versions: Upkeep,
    /// librdkafka's properties, for the control and status topics.
    kafka: Properties,
    /// Each tenant has only what its table grants.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Tenant>")]
    tenants: BTreeMap<TenantName, Tenant>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Upkeep {
    /// How many versions of each pipeline are kept, besides the one that runs.
    pub keep: NonZeroUsize,
    /// How long a component stays once no kept version uses it.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub keep_unused: Duration,
    /// How long a swapped-in version is on trial, at least.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub trial: Duration,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Tenant {
    /// The pools whose hosts serve it. By default only "default".
    pools: Option<Vec<String>>,
    /// Topics to read and write. `*` stands for any text.
    topics: Vec<String>,
    /// Topics to read.
    read: Vec<String>,
    /// Topics to write.
    write: Vec<String>,
    /// The origins that its handlers may be granted.
    #[schemars(with = "Vec<String>")]
    http: Vec<Origin>,
    /// A PEM file of certificate authorities to trust for them.
    http_ca: Option<PathBuf>,
    /// A directory, within which its manifests may name others to read.
    dir: Option<PathBuf>,
    /// Whether its pipelines may keep state.
    state: bool,
    /// A pipeline gets those that it names.
    secrets: BTreeMap<String, Secret>,
    /// Properties for its pipelines, over the host's.
    kafka: Properties,
    /// Its pipelines' Schema Registry.
    registry: Registry,
    /// Whether its pipelines may use JSON Schema, which can take any time to check.
    json_schema: bool,
    /// Each holds on each host.
    quotas: Quotas,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Quotas {
    /// Its share of the cores while others want them too.
    cpu_weight: NonZeroU32,
    /// Guest memory of all its pipelines. By default an equal part of the host's.
    #[schemars(with = "Size")]
    memory: Option<ByteSize>,
    /// Calls in flight of all its pipelines.
    calls: NonZeroUsize,
    /// How many it may have.
    pipelines: usize,
    /// Its log, each second.
    #[schemars(with = "Size")]
    pub log: ByteSize,
    /// The host's memory for the buffers and state caches of all its pipelines, in equal parts.
    #[schemars(with = "Size")]
    buffer: ByteSize,
    /// The state of all its pipelines.
    #[schemars(with = "Size")]
    disk: ByteSize,
    /// Each pipeline's drain.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    drain: Duration,
}

impl Default for Upkeep {
    fn default() -> Self {
        Self {
            keep: const { NonZeroUsize::new(10).unwrap() },
            keep_unused: Duration::from_secs(600),
            trial: Duration::from_secs(600),
        }
    }
}

impl Default for Quotas {
    fn default() -> Self {
        Self {
            cpu_weight: Quota::default().weight,
            memory: None,
            calls: const { NonZeroUsize::new(1024).unwrap() },
            pipelines: 256,
            log: ByteSize::kib(256),
            buffer: ByteSize::mib(512),
            disk: ByteSize::gib(10),
            drain: Duration::from_secs(10),
        }
    }
}

impl HostConfig {
    /// Describes the file to editors.
    pub fn json_schema() -> serde_json::Value {
        manifest::json_schema::<File>("A wasmill host's file")
    }

    /// `pool` overrides the file's. Tenants with no quota of memory get equal parts of the budget.
    pub fn load(path: &Path, pool: Option<&str>, memory_budget: u64) -> Result<Self> {
        let text = read_text("the host's file", path, 4)?;
        let folder = path.parent().unwrap_or(Path::new(""));
        Self::parse(&text, folder, pool, memory_budget)
            .with_context(|| format!("the host's file {} is not valid", path.display()))
    }

    fn parse(text: &str, folder: &Path, pool: Option<&str>, memory_budget: u64) -> Result<Self> {
        let mut file: File = manifest::parse(text, &[], |name| std::env::var(name).ok())?;
        let table = std::mem::take(&mut file.kafka);
        file.kafka.overlay(table, folder)?;
        Settings::new(file.kafka.0.clone())?;
        let longest = Duration::from_secs(30 * 24 * 60 * 60);
        ensure!(
            file.versions.trial.max(file.versions.keep_unused) <= longest,
            "[versions] trial and keep-unused must be at most 30 days"
        );
        let pool = pool.or(file.pool.as_deref()).unwrap_or(DEFAULT_POOL);
        check_name("pool", pool, 64)?;
        file.tenants.retain(|_, tenant| match &tenant.pools {
            Some(pools) => pools.iter().any(|other| other == pool),
            None => pool == DEFAULT_POOL,
        });
        if file.tenants.is_empty() {
            tracing::warn!(pool, "no tenant is in this pool");
        }
        let share = memory_budget / file.tenants.len().max(1) as u64;
        let mut tenants = BTreeMap::new();
        for (name, tenant) in &file.tenants {
            let terms = tenant.terms(&file, folder, pool, share);
            let terms = terms.with_context(|| format!("[tenants.{name}]"))?;
            tenants.insert(name.clone(), Arc::new(terms));
        }
        Ok(Self {
            kafka: file.kafka,
            tenants,
        })
    }
}

impl Tenant {
    fn terms(&self, file: &File, folder: &Path, pool: &str, share: u64) -> Result<Terms> {
        for glob in [&self.topics, &self.read, &self.write]
            .into_iter()
            .flatten()
        {
            check_name("topic", &glob.replace('*', "x"), 249)
                .with_context(|| format!("{glob:?} is not a topic's name with `*` for any text"))?;
        }
        let quotas = self.quotas;
        ensure!(
            quotas.buffer >= ByteSize::mib(1),
            "the quota `buffer` must be at least 1MiB"
        );
        let mut kafka = file.kafka.clone();
        // The host's login to a registry could read every tenant's schemas.
        kafka.0.retain(|name, _| !is_for_registry(name));
        kafka.overlay(self.kafka.clone(), folder)?;
        Settings::new(kafka.0.clone())?;
        let mut registry = self.registry.clone();
        registry.rebase(folder);
        registry.client(&kafka)?;
        let resolve = |(name, secret): (&String, &Secret)| {
            let secret = match secret {
                Secret::File(path) => &Secret::File(folder.join(path)),
                other => other,
            };
            let context = || format!("cannot read the secret `{name}`");
            Ok((name.clone(), secret.resolve().with_context(context)?))
        };
        let existing = |path: &PathBuf| {
            let path = folder.join(path);
            (path.canonicalize()).with_context(|| format!("cannot find {}", path.display()))
        };
        Ok(Terms {
            pool: pool.into(),
            upkeep: file.versions,
            grants: Grants {
                read: [&self.topics[..], &self.read].concat(),
                write: [&self.topics[..], &self.write].concat(),
                http: self.http.iter().map(Origin::to_string).collect(),
                secrets: self.secrets.keys().cloned().collect(),
                dirs: self.dir.is_some(),
                state: self.state,
                pipelines: quotas.pipelines,
                memory: quotas.memory.map_or(share, |memory| memory.0),
                buffer: quotas.buffer.0,
                disk: quotas.disk.0,
                drain_ms: quotas.drain.as_millis().try_into()?,
            },
            quotas,
            registry,
            json_schema: self.json_schema,
            kafka,
            secrets: self.secrets.iter().map(resolve).collect::<Result<_>>()?,
            dir: self.dir.as_ref().map(existing).transpose()?,
            http_ca: self.http_ca.as_ref().map(existing).transpose()?,
        })
    }
}

impl Terms {
    pub fn quota(&self) -> Quota {
        Quota {
            weight: self.quotas.cpu_weight,
            memory: Some(self.grants.memory),
            calls: Some(self.quotas.calls),
            log_bytes_per_second: Some(self.quotas.log.0),
            buffer: Some(self.grants.buffer),
            state: Some(self.grants.disk),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(tenants: &str, pool: Option<&str>) -> Result<HostConfig> {
        let text = format!("\u{feff}[kafka]\r\nbootstrap.servers = '127.0.0.1:1'\r\n\r\n{tenants}");
        HostConfig::parse(&text, Path::new(""), pool, 900)
    }

    #[test]
    fn a_host_serves_the_tenants_of_its_pool_and_divides_its_memory_among_them() {
        let file =
            "[tenants.a]\n[tenants.b]\npools = ['default', 'eu']\n[tenants.c]\npools = ['us']";
        let served = |pool| {
            let tenants = parse(file, pool).unwrap().tenants.into_iter();
            Vec::from_iter(tenants.map(|(name, terms)| format!("{name} {}", terms.grants.memory)))
        };
        assert_eq!(served(None), ["a 450", "b 450"]);
        assert_eq!(served(Some("eu")), ["b 900"]);
    }

    #[test]
    fn a_mistake_is_named_and_no_secret_is_quoted() {
        for (tenants, cause) in [
            ("[tenants.'a.b']", "cannot name a tenant"),
            ("[tenants.wasmill]", "reserved"),
            ("[tenants.a]\ntopic = []", "line 5: unknown field `topic`"),
            ("[tenants.a]\ntopics = ['^a']", "is not a topic's name"),
            ("[tenants.a]\nsecrets.t = 'hunter2'", "never its value"),
            ("[tenants.a]\nsecrets.t.file = 'absent'", "secret `t`"),
            ("[tenants.a]\ndir = 'absent'", "cannot find absent"),
            (
                "[tenants.a.kafka]\nsasl.pasword = 'hunter2'",
                "sasl.pasword",
            ),
            ("[tenants.a.quotas]\ncpu-weight = 0", "`cpu-weight`"),
        ] {
            let error = format!("{:#}", parse(tenants, None).err().unwrap());
            assert!(error.contains(cause), "{tenants}: {error}");
            assert!(!error.contains("hunter2"));
        }
    }
}
